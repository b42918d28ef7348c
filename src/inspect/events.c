/* Statistics, and the events that a program can listen to. */
#include "inspect/inspector.h"
#include "inspect/timeline.h"

void inspector_init(struct inspector *inspector, struct trace *trace, const char *collector) {
    inspector->trace = trace;
    inspector->stats.collector = collector;
    if (!trace->space->config->verify) return;
    inspector->verifier = (struct observer){verifier_notice, trace->observers};
    trace->observers = &inspector->verifier;
}

bool inspector_open(struct inspector *inspector) {
    const struct config *config = inspector->trace->space->config;
    if (config->stats || config->log) inspector->began = os_now();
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
    const struct trace *trace = inspector->trace;
    const struct space *space = trace->space;
    *stats = inspector->stats;
    stats->allocated_bytes = space->allocated_bytes;
    stats->live_bytes = space->old_bytes;
    stats->live_objects = space->old_cells;
    stats->heap_bytes = space->resident_bytes;
    stats->peak_heap_bytes = space->peak_resident_bytes;
    stats->moved_bytes = trace->marker.moved_bytes;
    stats->finalizers_due = trace->due_count;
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

/* Allocation is counted a block at a time, so what was condemned is an estimate. */
void inspector_note_survivors(struct inspector *inspector) {
    const struct trace *trace = inspector->trace;
    size_t young = trace->space->allocated_bytes - inspector->allocated_at_stop;
    inspector->allocated_at_stop += young;
    inspector->stats.survived_bytes += trace->survived_bytes;
    if (trace->plan.untraced) return;
    inspector->survived = trace->survived_bytes;
    inspector->condemned = max_size(trace->condemned_bytes + young, trace->survived_bytes);
}

static void record_collection(struct inspector *inspector, struct collection collection) {
    const struct config *config = inspector->trace->space->config;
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
    record_collection(inspector,
                      (struct collection){.name = name, .full = full, .start = start, .end = now});
    emit(inspector, (loam_event){LOAM_EVENT_COLLECTION, name, start, now - start});
    if (inspector->trace->due_count)
        emit(inspector, (loam_event){LOAM_EVENT_FINALIZERS_DUE, name, now, 0});
}
