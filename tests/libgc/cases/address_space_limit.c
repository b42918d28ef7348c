/* Under a 256 MiB address-space limit the collector starts, can hold 128 MiB,
 * returns NULL at exhaustion, and works again once the data is dropped. */
#include "cells.h"

#include <sys/resource.h>
#include <unistd.h>

enum { MIB = 1 << 20, SIZE = 60000, SLOTS = 256 * MIB / SIZE };

static void *volatile held[SLOTS];

static int fill_up(void) {
    int n = 0;
    while (n < SLOTS && (held[n] = GC_MALLOC(SIZE))) n++;
    if (n == SLOTS) FAIL("exhaustion was never reported");
    for (int i = 0; i < n; i++) held[i] = NULL;
    return (long)n * SIZE / MIB;
}

int main(int argc, char **argv) {
    if (argc == 1) { /* start again, so the limit applies from load time */
        struct rlimit limit = {256 * MIB, 256 * MIB};
        if (setrlimit(RLIMIT_AS, &limit) == 0) execlp(argv[0], argv[0], "limited", NULL);
        FAIL("cannot restart under the limit");
    }
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    for (int pass = 1; pass <= 2; pass++) {
        int mib = fill_up();
        if (mib < 128) FAIL("pass %d: out of memory with only %d MiB live", pass, mib);
        GC_gcollect();
    }
    return 0;
}
