/* Statistics, and the events that a program can listen to. */
#include "inspect/inspector.h"
#include "inspect/timeline.h"
#include "runtime/heap.h"

void inspector_init(struct inspector *inspector, loam_heap *heap, const char *collector) {
    inspector->heap = heap;
    inspector->stats.collector = collector;
    if (!heap->config.verify) return;
    inspector->verifier.notice = verifier_notice;
    SLIST_INSERT_HEAD(&heap->observers, &inspector->verifier, link);
}

bool inspector_open(struct inspector *inspector) {
    const struct config *config = &inspector->heap->config;
    inspector->began = os_now(); /* `log` may be set later */
    if (*config->trace && !(inspector->timeline = timeline_open(inspector))) return false;
    inspector->owes_summary = config->stats;
    return true;
}

void inspector_close(struct inspector *inspector) {
    if (inspector->owes_summary) print_summary(inspector);
    if (inspector->timeline) timeline_close(inspector->timeline);
    inspector->owes_summary = false;
    inspector->closed = true;
    inspector->timeline = NULL;
}

/* A child that never collects has nothing to add to what its parent tells. */
void inspector_after_fork(struct inspector *inspector) {
    inspector->owes_summary = false;
    if (inspector->timeline) timeline_after_fork(inspector->timeline);
}

void inspector_read_stats(const struct inspector *inspector, loam_stats *stats) {
    const loam_heap *heap = inspector->heap;
    const struct space *space = &heap->space;
    *stats = inspector->stats;
    stats->allocated_bytes = space->allocated_bytes;
    stats->live_bytes = space->old_bytes;
    stats->live_objects = space->old_cells;
    stats->heap_bytes = space->resident_bytes;
    stats->peak_heap_bytes = space->peak_resident_bytes;
    stats->moved_bytes = heap->collection.marker.moved_bytes;
    stats->weak_slots_cleared =
        heap->collection.weak.slots_cleared + heap->cycle.weak.slots_cleared;
    stats->external_bytes = heap->pressure.external;
    stats->finalizers_due = heap->attachments.due_count;
}

static void emit(const struct inspector *inspector, loam_event event) {
    if (!inspector->on_event) return;
    struct undisturbed program = leave_undisturbed();
    inspector->on_event(&event, inspector->event_data);
    restore_undisturbed(program);
}

void inspector_note_background(struct inspector *inspector, uint64_t start, uint64_t duration) {
    inspector->stats.background_ns += duration;
    if (inspector->timeline && duration)
        timeline_background(inspector->timeline, start, start + duration);
}

void inspector_note_pause(struct inspector *inspector, const char *name, uint64_t start) {
    loam_stats *stats = &inspector->stats;
    uint64_t duration = os_now() - start;
    stats->pauses++;
    stats->pause_ns += duration;
    if (duration > stats->longest_pause_ns) stats->longest_pause_ns = duration;
    inspector->pause_began = start;
    inspector->pause_ended = start + duration;
    if (inspector->timeline) timeline_pause(inspector->timeline, name, start, start + duration);
    emit(inspector, (loam_event){LOAM_EVENT_PAUSE, name, start, duration});
}

uint64_t inspector_recent_bytes(const struct inspector *inspector) {
    return inspector->heap->space.allocated_bytes - inspector->allocated_at_collection;
}

static void record_collection(struct inspector *inspector, struct collection_report collection) {
    const struct config *config = &inspector->heap->config;
    collection.in_one_pause = collection.start == inspector->pause_began;
    if (collection.in_one_pause) collection.end = inspector->pause_ended;
    collection.allocated = inspector_recent_bytes(inspector);
    collection.condemned = inspector->condemned;
    collection.survived = inspector->survived;
    inspector->allocated_at_collection += collection.allocated;
    inspector->condemned = inspector->survived = 0;
    inspector->owes_summary = config->stats && !inspector->closed;
    if (config->log) print_collection(inspector, &collection);
    if (inspector->timeline) timeline_collection(inspector->timeline, &collection);
}

void inspector_note_collection(struct inspector *inspector, const char *name, bool full,
                               uint64_t start) {
    uint64_t now = os_now();
    inspector->stats.collections++;
    inspector->stats.full_collections += full;
    record_collection(inspector, (struct collection_report){
                                     .name = name, .full = full, .start = start, .end = now});
    emit(inspector, (loam_event){LOAM_EVENT_COLLECTION, name, start, now - start});
    if (inspector->heap->attachments.due_count)
        emit(inspector, (loam_event){LOAM_EVENT_FINALIZERS_DUE, name, now, 0});
}

/* Allocation is counted a block at a time, so what was condemned is an estimate. */
void inspector_note_stop(struct inspector *inspector, const char *name, bool full,
                         const struct result *result) {
    size_t young = inspector->heap->space.allocated_bytes - inspector->allocated_at_stop;
    inspector->allocated_at_stop += young;
    inspector->stats.survived_bytes += result->survived_bytes;
    if (result->traced) {
        inspector->survived = result->survived_bytes;
        inspector->condemned = max_size(result->condemned_bytes + young, result->survived_bytes);
    }
    inspector_note_pause(inspector, name, result->start);
    inspector_note_collection(inspector, name, full, result->start);
}
