/* startup: what it costs to start a collector, allocate one object and exit. */
#include "mem.h"

int main(void) {
    mem *m = mem_start();
    uint64_t *object = mem_new_bytes(m, sizeof *object);
    *object = HASH_INIT;
    print_checksum(*object);
    mem_free(object);
    return 0;
}
