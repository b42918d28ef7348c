/* buffers: pointer-free buffers of 4 KiB to 1 MiB, each filled once, with four kinds of lifetime.
 */
#include "mem.h"

typedef struct buffer {
    size_t size;
    unsigned char bytes[];
} buffer;
typedef struct table {
    size_t size;
    buffer *slots[];
} table;

static uint64_t drop(buffer *b) {
    if (!b) return 0;
    uint64_t sum = b->size + b->bytes[0] + b->bytes[b->size - 1];
    mem_free(b);
    return sum;
}

int main(void) {
    size_t sizes[] = {8, scaled(100), scaled(400)};
    mem *m = mem_start();
    mem_kind tables = MEM_ARRAY_KIND(table, slots);
    table *kept[3];
    for (int i = 0; i < 3; i++) {
        kept[i] = mem_new(m, tables, sizeof(table) + sizes[i] * sizeof(buffer *));
        kept[i]->size = sizes[i];
        for (size_t slot = 0; slot < sizes[i]; slot++) kept[i]->slots[slot] = NULL;
    }

    random_state = 4;
    uint64_t sum = 0;
    for (size_t i = scaled(120000); i; i--) {
        uint64_t r = random_next();
        size_t size = (size_t)4096 << r % 8;
        size += (r >> 8) % size;
        buffer *b = mem_new_bytes(m, sizeof *b + size);
        b->size = size;
        memset(b->bytes, (int)(i & 0xff), size);

        r = random_next();
        unsigned percent = r % 100;
        if (percent >= 60) {
            table *t = kept[(percent >= 88) + (percent >= 98)];
            size_t slot = (r >> 16) % t->size;
            buffer *old = t->slots[slot];
            MEM_STORE(m, t, slots[slot], b);
            b = old;
        }
        sum = sum * 31 + drop(b);
    }
    print_checksum(sum);
    return 0;
}
