/* The public functions for heaps, threads, kinds and collecting. */
#include "api/api.h"
#include "api/options.h"

loam_heap *loam_heap_create(const char *options) {
    struct config config;
    options_default(&config);
    return options_apply(&config, options) ? heap_create(&config) : NULL;
}

void loam_heap_destroy(loam_heap *heap) {
    if (heap && is_outside_callbacks(heap, __func__)) heap_destroy(heap);
}

const char *loam_error(void) {
    return last_error();
}

void loam_on_exhaustion(loam_heap *heap, loam_exhaustion_fn *hook, void *data) {
    if (!is_outside_callbacks(heap, __func__)) return;
    world_lock(&heap->world, NULL);
    heap->on_exhaustion = hook;
    heap->exhaustion_data = data;
    world_unlock(&heap->world);
}

/* ---- Threads ---- */

loam_thread *loam_attach(loam_heap *heap) {
    loam_thread *self = world_self(&heap->world);
    if (self || !is_outside_callbacks(heap, __func__)) return self;
    self = world_attach(&heap->world, heap);
    if (self && heap->collector->attach) {
        world_lock(&heap->world, NULL);
        heap->collector->attach(heap);
        world_unlock(&heap->world);
    }
    return self;
}

void loam_detach(loam_thread *self) {
    if (self && heap_admits(self, __func__)) world_detach(self);
}

void loam_poll_slow_(loam_thread *self) {
    thread_yield(self);
}

static bool is_callers(loam_thread *self, const char *call) {
    return world_self(self->world) == self || heap_admits(self, call);
}

void *loam_blocking(loam_thread *self, void *(*fn)(void *), void *arg) {
    return is_callers(self, __func__) ? thread_call_parked(self, fn, arg) : NULL;
}

void *loam_unblocked(loam_thread *self, void *(*fn)(void *), void *arg) {
    return is_callers(self, __func__) ? thread_call_running(self, fn, arg) : NULL;
}

/* ---- Kinds ---- */

static loam_kind add_kind(loam_heap *heap, const char *name, unsigned flags,
                          const loam_layout *layout, loam_trace_fn *trace, void *data) {
    if (!is_outside_callbacks(heap, "making a kind")) return 0;
    if (flags & ~(unsigned)PUBLIC_KIND_FLAGS) {
        set_error("cannot make kind '%s': unknown flags %#x", name ? name : "",
                  flags & ~(unsigned)PUBLIC_KIND_FLAGS);
        return 0;
    }
    struct kind *kind = kind_new(name, flags, layout, trace, data);
    world_lock(&heap->world, NULL);
    loam_kind id = space_add_kind(&heap->space, kind);
    world_unlock(&heap->world);
    return id;
}

loam_kind loam_kind_new(loam_heap *heap, const char *name, unsigned flags,
                        const loam_layout *layout) {
    return add_kind(heap, name, flags, layout, NULL, NULL);
}

loam_kind loam_kind_new_traced(loam_heap *heap, const char *name, unsigned flags,
                               loam_trace_fn *trace, void *data) {
    if (trace) return add_kind(heap, name, flags, NULL, trace, data);
    set_error("cannot make kind '%s': it has no callback", name ? name : "");
    return 0;
}

void loam_trace(loam_tracer *tracer, void *slot) {
    tracer->visit(tracer, slot, (loam_word_ *)slot + 1);
}

void loam_trace_range(loam_tracer *tracer, void *start, size_t size) {
    if (size) tracer_visit(tracer, start, (char *)start + size);
}

/* ---- Collecting ---- */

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

static uintptr_t step(loam_thread *self, uint64_t nanoseconds) {
    const struct collector *collector = self->heap->collector;
    uint64_t now = os_now(), deadline = now + min_size(nanoseconds, NEVER - 1 - now);
    bool more = collector->step != NULL;
    for (bool first = true; more && (first || os_now() < deadline); first = false) {
        if (!lock_for(self, "loam_step", self)) return false;
        more = collector->step(self->heap, self, deadline);
        world_unlock(self->world);
    }
    finalize_if_automatic(self);
    return more;
}

bool loam_step(loam_thread *self, uint64_t nanoseconds) {
    return CALL_WIPED(step, self, nanoseconds);
}
