/* Cell sizes: every multiple of a granule up to 256 bytes, then eight to each doubling up to
 * 32 KiB. A larger object gets whole pages. So at most an eighth is lost above 128 bytes. */
#pragma once

#include <loam/loam.h>

enum {
    GRANULE = LOAM_GRANULE_,
    PAGE = 4096, /* the heap's unit, whatever the system's page size is */
    LARGE = 0,   /* the class of an object with a block to itself */
    CLASS_COUNT = 73,
    SMALL_MAX = 32768,
};

struct size_class {
    uint32_t size;
    uint32_t inverse;     /* offset * inverse >> 32 is offset / size within a block; 0 for LARGE */
    uint64_t starts;      /* the granules at which cells start, in a bitmap word that starts one */
    uint32_t run_size;    /* how much to zero at a time */
    uint32_t block_pages; /* in a full-size block */
};

extern __attribute__((visibility("hidden"))) struct size_class size_classes[CLASS_COUNT];

void size_classes_init(void);

/* `size` is from 1 to SMALL_MAX. */
static inline unsigned size_class_of(size_t size) {
    if (size <= LOAM_INLINE_MAX_) return (unsigned)(size + GRANULE - 1) / GRANULE;
    unsigned log = 63 - (unsigned)__builtin_clzll(size - 1);
    return 17 + (log - 8) * 8 + ((unsigned)(size - 1) >> (log - 3) & 7);
}

/* The smallest class whose cells fit `size` and are all aligned, or LARGE. */
unsigned size_class_aligned(size_t size, size_t alignment);
