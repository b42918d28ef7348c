/* The public function that describes the fast paths to a compiler. */
#include "api/api.h"

#include <loam/compiler.h>

#define IN_THREAD(field) .field = offsetof(struct loam_fast_, field)

void loam_get_fast_paths(loam_heap *heap, loam_fast_paths *paths, size_t size) {
    const loam_fast_paths all = {
        .stores = heap->world.diverted  ? LOAM_STORES_CALL
                  : heap->world.barrier ? LOAM_STORES_LOG
                                        : LOAM_STORES_PLAINLY,
        .polls = !heap->config.signals,
        .granule = LOAM_GRANULE_,
        .largest_inline = LOAM_INLINE_MAX_,
        .runs_per_kind = LOAM_RUNS_PER_KIND_,
        .thread = {IN_THREAD(runs), IN_THREAD(run_count), IN_THREAD(heap_start),
                   IN_THREAD(barrier_granules), IN_THREAD(unlogged), IN_THREAD(locals),
                   IN_THREAD(diverted), IN_THREAD(stop_wanted)},
        .run = {sizeof(run), offsetof(run, next), offsetof(run, end)},
        .local = {sizeof(struct loam_local_), offsetof(struct loam_local_, outer),
                  offsetof(struct loam_local_, slot), offsetof(struct loam_local_, thread)},
        .allocate = loam_alloc_slow_,
        .store = loam_store_slow_,
        .log = loam_log_slow_,
        .poll = loam_poll_slow_,
    };
    memset(paths, 0, size);
    memcpy(paths, &all, min_size(size, sizeof all));
}
