/* The two ends of a collection: stopping the world, with a crew if one will pay, and telling what
 * was done. */
#include "collect/phases.h"

/* Marking fewer cells than this is over too soon to repay atomic marking, or starting a thread. */
enum { WORK_FOR_A_HELPER = 30000 };

/* A first collection has no earlier one to go by, and this much holds far more work than that. */
#define BYTES_FOR_A_CREW (64 * MIB)

bool collection_init(loam_heap *heap) {
    struct collection *c = &heap->collection;
    c->heap = heap;
    c->weak = (struct weak_pass){.marker = &c->marker,
                                 .attachments = &heap->attachments,
                                 .roots = &heap->roots,
                                 .observers = &heap->observers};
    return marker_init(&c->marker, &heap->space, MARKER_OF_STOP);
}

void collection_destroy(struct collection *c) {
    crew_destroy(&c->crew);
    marker_destroy(&c->marker);
    weak_destroy(&c->weak);
    vec_free(&c->ranges);
}

/* Helpers that have to end with the collection are started again for each, so each of them needs
 * enough work of its own. */
static unsigned helpers_wanted(const loam_heap *heap) {
    uint64_t shares = heap->collection.result.work / WORK_FOR_A_HELPER;
    if (!heap->inspector.stats.collections && heap->space.used_bytes > BYTES_FOR_A_CREW)
        return MAX_MARKERS;
    if (heap_may_keep_threads(heap)) return shares ? MAX_MARKERS : 0;
    return (unsigned)min_size(shares / 2, MAX_MARKERS);
}

static void release_helpers(loam_heap *heap) {
    if (!heap_may_keep_threads(heap)) crew_dismiss(&heap->collection.crew);
}

bool collection_stop_world(struct collection *c, const struct request *request, uint64_t start) {
    loam_heap *heap = c->heap;
    observers_notify(&heap->observers, PHASE_START, NULL);
    crew_start(&c->crew, &heap->space, helpers_wanted(heap));
    watches_begin(&heap->roots.watches, request->is_minor);
    if (!roots_stop_world(&heap->roots)) {
        release_helpers(heap);
        observers_notify(&heap->observers, PHASE_CANCELLED, NULL);
        return false;
    }
    c->request = request;
    c->result =
        (struct result){.outcome = DONE, .start = start, .old_bytes_before = heap->space.old_bytes};
    c->marker.work = 0;
    if (!cycle_is_tracing(&heap->cycle)) attachments_rehome(&heap->attachments);
    if (LOAM_CHECKS > 1) check_heap(heap);
    observers_notify(&heap->observers, PHASE_STOPPED, NULL);
    return true;
}

void collection_restart_world(struct collection *c) {
    loam_heap *heap = c->heap;
    c->result.work = c->marker.work;
    if (LOAM_CHECKS > 1) check_heap(heap);
    observers_notify(&heap->observers, PHASE_SWEPT, NULL);
    world_restart(&heap->world);
    release_helpers(heap);
    observers_notify(&heap->observers, PHASE_END, NULL);
}

void collection_report(struct collection *c) {
    const char *name = c->result.outcome == PROMOTED_TO_FULL       ? "full"
                       : c->result.outcome == EVACUATION_POSTPONED ? "minor"
                                                                   : c->request->name;
    RULE(14, !c->heap->world.stopped); /* reports use stdio, and the program's callback may */
    c->request = NULL;
    fibers_free_dead(&c->heap->world.fibers);
    pressure_after_collection(c->heap, c->scope == WHOLE_HEAP ? DEMAND_FULL : DEMAND_MINOR);
    inspector_note_stop(&c->heap->inspector, name, c->scope == WHOLE_HEAP, &c->result);
}
