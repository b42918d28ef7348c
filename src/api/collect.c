/* The public functions that ask for collections, hold them off, and tune them. */
#include "api/api.h"
#include "api/options.h"

#define EXTERNAL_BATCH (64 * KIB) /* a thread takes the lock no more often than for two blocks */

static void collect(loam_thread *self, loam_collection what) {
    if (!lock_for(self, "loam_collect", self)) return;
    self->heap->collector->collect(self->heap, self,
                                   what == LOAM_MINOR     ? DEMAND_MINOR
                                   : what == LOAM_RELEASE ? DEMAND_RELEASE
                                                          : DEMAND_FULL);
    world_unlock(self->world);
    finalize_if_automatic(self);
}

void loam_collect(loam_thread *self, loam_collection what) {
    CALL_WIPED(collect, self, what);
}

/* ---- Steps ---- */

/* Each is called with the lock held, and returns whether there is more to do. */
typedef bool step_fn(loam_heap *heap, loam_thread *self, uint64_t deadline);

static bool step_collector(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    return heap->collector->step && heap->collector->step(heap, self, deadline);
}

static bool step_when_idle(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    if (heap->disabled || !quiet_has_work(heap) ||
        (!heap_marks_in_cycles(heap) && os_now() + heap->quiet.cost > deadline))
        return step_collector(heap, self, deadline);
    quiet_work(heap, self, deadline);
    return true;
}

/* The collector's own thread may end the cycle between two calls, and the next still has to say so.
 */
static bool step_in_full(loam_heap *heap, loam_thread *self, uint64_t deadline) {
    uint64_t ended = heap->inspector.stats.full_collections;
    if (!heap->awaited_full) {
        heap->awaited_full = ended + 1;
        heap->collector->collect(heap, self, DEMAND_TRACE);
    } else if (ended < heap->awaited_full) {
        step_collector(heap, self, deadline);
    }
    if (!cycle_is_collecting(&heap->cycle) ||
        heap->inspector.stats.full_collections >= heap->awaited_full)
        heap->awaited_full = 0;
    return heap->awaited_full != 0;
}

static uintptr_t take_steps(loam_thread *self, step_fn *step, uint64_t nanoseconds,
                            const char *call) {
    uint64_t now = os_now(), deadline = now + min_size(nanoseconds, NEVER - 1 - now);
    bool more;
    do {
        if (!lock_for(self, call, self)) return step != step_when_idle;
        more = step(self->heap, self, deadline);
        world_unlock(self->world);
    } while (more && os_now() < deadline);
    finalize_if_automatic(self);
    return more;
}

bool loam_step(loam_thread *self, uint64_t nanoseconds) {
    return CALL_WIPED(take_steps, self, step_when_idle, nanoseconds, __func__);
}

bool loam_collect_step(loam_thread *self, uint64_t nanoseconds) {
    return !CALL_WIPED(take_steps, self, step_in_full, nanoseconds, __func__);
}

/* ---- Control ---- */

bool loam_disable(loam_thread *self) {
    if (!lock_for(self, __func__, NULL)) return false;
    self->heap->disabled++;
    world_unlock(self->world);
    return true;
}

bool loam_enable(loam_thread *self) {
    if (!lock_for(self, __func__, NULL)) return false;
    bool was_disabled = self->heap->disabled != 0;
    self->heap->disabled -= was_disabled;
    world_unlock(self->world);
    return was_disabled || heap_misuse(self->heap, "%s: no loam_disable() is in force", __func__);
}

bool loam_set_options(loam_thread *self, const char *options) {
    loam_heap *heap = self->heap;
    if (!lock_for(self, __func__, NULL)) return false;
    struct config before = heap->config;
    bool valid = options_retune(&heap->config, options, heap->space.reserved);
    if (valid) heap_retune(heap, &before);
    world_unlock(self->world);
    return valid;
}

void loam_report_external(loam_thread *self, ptrdiff_t bytes) {
    ptrdiff_t sum;
    if (!heap_admits(self, __func__)) return;
    if (__builtin_add_overflow(self->external, bytes, &sum)) sum = bytes;
    self->external = sum;
    if ((size_t)sum + EXTERNAL_BATCH < 2 * EXTERNAL_BATCH) return;
    world_lock(self->world, NULL);
    pressure_note_external(self->heap, self, sum);
    self->external = 0;
    world_unlock(self->world);
}
