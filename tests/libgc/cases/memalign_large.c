/* GC_posix_memalign() honours every power-of-two alignment up to 2 MiB,
 * and the block it returns is scanned for pointers. */
#include "cells.h"

#include <stdint.h>

int main(void) {
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    for (size_t align = sizeof(void *); align <= 2 << 20; align *= 2) {
        void *p = NULL;
        int error = GC_posix_memalign(&p, align, N * sizeof(void *));
        if (error) FAIL("alignment %zu refused with error %d", align, error);
        if ((uintptr_t)p % align) FAIL("%p is not aligned to %zu", p, align);
        fill(p, N);
        churn();
        if (lost(p, N)) FAIL("a block aligned to %zu was not scanned", align);
    }
    return 0;
}
