/* A size that is impossible, or that wraps when rounded up, makes every
 * allocator return NULL. A failed GC_realloc() leaves the old object intact. */
#include "cells.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

static void refuse(size_t size) {
    void *p;
    if (GC_malloc(size)) FAIL("GC_malloc(%#zx) succeeded", size);
    if (GC_malloc_atomic(size)) FAIL("GC_malloc_atomic(%#zx) succeeded", size);
    if (GC_malloc_uncollectable(size)) FAIL("GC_malloc_uncollectable(%#zx) succeeded", size);
    if (GC_malloc_ignore_off_page(size)) FAIL("GC_malloc_ignore_off_page(%#zx) succeeded", size);
    for (size_t align = 16; align <= 4096; align *= 4) {
        if (GC_memalign(align, size)) FAIL("GC_memalign(%zu, %#zx) succeeded", align, size);
        if (GC_posix_memalign(&p, align, size) != ENOMEM)
            FAIL("GC_posix_memalign(%zu, %#zx) did not report ENOMEM", align, size);
    }
    if (GC_expand_hp(size)) FAIL("GC_expand_hp(%#zx) succeeded", size);
    char *old = GC_strdup("still here");
    if (GC_realloc(old, size)) FAIL("GC_realloc(%#zx) succeeded", size);
    if (strcmp(old, "still here") != 0) FAIL("failed GC_realloc(%#zx) changed the object", size);
}

int main(void) {
    static const size_t below[] = {0, 1, 7, 15, 16, 63, 1023, 3000, 4095, 4096, 65535, 1 << 21};
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    for (size_t i = 0; i < sizeof below / sizeof *below; i++) {
        refuse(SIZE_MAX - below[i]);
        refuse(SIZE_MAX / 2 - below[i]);
    }
    refuse((size_t)1 << 60);
    if (!GC_malloc(1 << 20)) FAIL("an ordinary request failed afterwards");
    return 0;
}
