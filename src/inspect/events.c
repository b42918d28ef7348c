/* Statistics, and the events that a program can listen to. */
#include "inspect/inspector.h"

void inspector_init(struct inspector *inspector, struct trace *trace, const char *collector) {
    inspector->trace = trace;
    inspector->stats.collector = collector;
    if (!trace->space->config->verify) return;
    inspector->verifier = (struct observer){verifier_notice, trace->observers};
    trace->observers = &inspector->verifier;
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
    if (inspector->on_event) inspector->on_event(&event, inspector->event_data);
}

void inspector_note_pause(struct inspector *inspector, const char *name, uint64_t start) {
    loam_stats *stats = &inspector->stats;
    uint64_t duration = os_now() - start;
    stats->pauses++;
    stats->pause_ns += duration;
    if (duration > stats->longest_pause_ns) stats->longest_pause_ns = duration;
    emit(inspector, (loam_event){LOAM_EVENT_PAUSE, name, start, duration});
}

void inspector_note_collection(struct inspector *inspector, const char *name, bool full,
                               uint64_t start) {
    uint64_t now = os_now();
    inspector->stats.collections++;
    inspector->stats.full_collections += full;
    emit(inspector, (loam_event){LOAM_EVENT_COLLECTION, name, start, now - start});
    if (inspector->trace->due_count)
        emit(inspector, (loam_event){LOAM_EVENT_FINALIZERS_DUE, name, now, 0});
}
