/* The public functions for watching a heap. */
#include "api/api.h"

void loam_get_stats(loam_heap *heap, loam_stats *stats, size_t size) {
    loam_stats all;
    bool in_callback = world_is_locked_by_caller(&heap->world);
    if (!in_callback) world_lock(&heap->world, NULL);
    inspector_read_stats(&heap->inspector, &all);
    if (!in_callback) world_unlock(&heap->world);
    memset(stats, 0, size);
    memcpy(stats, &all, min_size(size, sizeof all));
}

void loam_on_event(loam_heap *heap, loam_event_fn *callback, void *data) {
    if (!is_outside_callbacks(heap, __func__)) return;
    world_lock(&heap->world, NULL);
    heap->inspector.on_event = callback;
    heap->inspector.event_data = data;
    world_unlock(&heap->world);
}

void loam_on_fault(loam_heap *heap, loam_fault_fn *hook, void *data) {
    if (!is_outside_callbacks(heap, __func__)) return;
    world_lock(&heap->world, NULL);
    heap->inspector.on_fault = hook;
    heap->inspector.fault_data = data;
    world_unlock(&heap->world);
}
