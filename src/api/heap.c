/* The public functions for heaps and threads. */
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
