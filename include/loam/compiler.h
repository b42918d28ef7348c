/* What a compiler needs to emit Loam's fast paths itself. docs/compilers.md has the sequences. */
#ifndef LOAM_COMPILER_H
#define LOAM_COMPILER_H

#include <loam/loam.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a store into a LOAM_BARRIERED object has to do. */
enum {
    LOAM_STORES_PLAINLY, /* nothing more */
    LOAM_STORES_LOG,     /* test the slot's unlogged bit, and call `log` if that is set */
    LOAM_STORES_CALL,    /* call `store` instead, even to initialise */
};

/* Offsets and sizes are in bytes. Later releases add fields only at the end. */
typedef struct loam_fast_paths {
    /* These two are the heap's own, and never change while it lasts. Code that is compiled for any
     * heap tests `diverted` and `barrier_granules`, and always polls. */
    uint32_t stores; /* one of those above */
    uint32_t polls;  /* 1 if a loop that does not allocate has to poll */

    uint32_t granule, largest_inline, runs_per_kind;
    struct {
        uint32_t runs, run_count;                        /* a pointer and a size_t */
        uint32_t heap_start, barrier_granules, unlogged; /* uintptr_t, size_t, uint64_t * */
        uint32_t locals;                                 /* a pointer to the innermost */
        uint32_t diverted, stop_wanted;                  /* each a uint32_t */
    } thread;
    struct {
        uint32_t size, next, end;
    } run;
    struct {
        uint32_t size, outer, slot, thread;
    } local;

    /* The slow paths, with C's calling convention. The first and last are collection points. */
    void *(*allocate)(loam_thread *self, loam_kind kind, size_t size);
    void (*store)(loam_thread *self, void *slot, const void *value);
    void (*log)(loam_thread *self, void *slot);
    void (*poll)(loam_thread *self);
} loam_fast_paths;

/* `size` is sizeof *paths. */
LOAM_API void loam_get_fast_paths(loam_heap *heap, loam_fast_paths *paths, size_t size);

#ifdef __cplusplus
}
#endif

#endif
