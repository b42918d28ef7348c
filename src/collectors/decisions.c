#include "collectors/decisions.h"

#include "os/os.h"

#define MOST_TRACKED_NURSERY (12 * MIB)
#define CHEAP_TO_RESCAN (1 * MIB) /* in each minor collection: about a tenth of a millisecond */

enum {
    BYTES_SWEPT_PER_NS = 16, /* of blocks, live or not */
    NS_PER_WORK_AT_BEST = 4, /* a small heap flatters the marker, so no less is believed */
    WORK_OF_A_STOP = 50000,  /* the roots and the rest, however small the heap */
    MOST_PATIENCE = 16,
    MOST_HANDED = 8, /* nurseries: a marker that has not caught up by then is not gaining */
};

struct history first_history(uint64_t pause_goal) {
    return (struct history){first_costs(pause_goal), .patience = 1};
}

void learn_from_full(struct history *history, uint64_t pause, size_t work) {
    history->unbounded -= history->unbounded / 8;
    history->ns_per_work = pause / (work + WORK_OF_A_STOP);
}

/* ---- Whether to collect young cells alone ----
 * Kinds with no barrier are scanned again in every minor collection. */

bool needs_write_tracking(const struct figures *now) {
    return now->wants_short_pauses && now->unbarriered > CHEAP_TO_RESCAN / 2;
}

bool marks_should_stick(const struct figures *now, const struct history *history) {
    bool negligible = now->unbarriered <= now->barriered / 16;
    if (now->wants_short_pauses)
        return negligible || !needs_write_tracking(now) || now->tracks_writes;
    return now->has_barriers && !history->costs.whole &&
           (negligible || now->unbarriered <= CHEAP_TO_RESCAN);
}

/* ---- When to trace the old cells, and how ---- */

/* Holes that the program is going to fill do no harm, and then the heap keeps to its size. Every
 * evacuation reads the conservative cells, for their pins. */
bool evacuation_pays(const struct figures *now) {
    size_t needed = min_size(now->size, 2 * now->live + USUAL_NURSERY);
    return now->sparse > max_size(now->used / 4, USUAL_NURSERY) &&
           now->used > needed + needed / 4 && now->conservative <= CHEAP_TO_RESCAN;
}

/* A full collection costs less than a cycle, as long as it keeps the goal by a wide margin. Half
 * that margin does for the default goal where most cells survive, since a cycle then marks much
 * twice. It also does where the stops that a cycle needs at the least would take half as long. The
 * last cycle had about half as much to clear as the next will, if the heap is growing. */
static bool cycle_pays(const struct figures *now, const struct history *history) {
    uint64_t marking = now->full_work * max_size(history->ns_per_work, NS_PER_WORK_AT_BEST);
    uint64_t unavoidable = 2 * max_size(history->costs.fixed_pause, 2 * history->unbounded);
    unsigned thirds = history->costs.untraced && !now->wants_short_pauses ? 2 : 1;
    return marking > max_size(now->pause_goal / 3 * thirds, unavoidable) ||
           now->used / BYTES_SWEPT_PER_NS > max_size(now->pause_goal, unavoidable);
}

static bool skips_tracing(const struct figures *now, const struct history *history) {
    return history->costs.untraced && !now->must_trace;
}

/* How much the old cells may take before they are traced. A cycle starts early by what the last one
 * saw promoted, and half as much again. But what is promoted black outlasts it, and so must leave
 * half the room. Assists alone need that half. */
static size_t most_old(const struct figures *now, bool by_cycle, bool untraced) {
    size_t live = min_size(now->live, now->size), room = max_size(now->size - live, now->size / 16);
    size_t wanted = max_size(now->last_promoted + now->last_promoted / 2, room / 8);
    size_t early = !by_cycle               ? 0
                   : now->has_cycle_thread ? min_size(wanted, untraced ? room - room / 8 : room / 2)
                                           : room / 2;
    size_t most = live + room / 100 * now->trigger;
    return most - min_size(early, most);
}

/* Old cells also die while the heap does not grow, so a full trace comes now and then regardless,
 * and less often while that finds little. */
static bool full_trace_is_due(const struct figures *now, struct history *history, bool needed) {
    if (now->in_cycle) return false;
    if (needed) {
        history->patience = 1;
        return true;
    }
    if (now->since_full < history->patience * max_size(now->size, 4 * USUAL_NURSERY)) return false;
    history->patience = now->last_was_fruitful
                            ? 2
                            : (unsigned)min_size((size_t)history->patience * 4, MOST_PATIENCE);
    return true;
}

enum task decide_for_cycles(const struct figures *now, struct history *history) {
    if (!marks_should_stick(now, history)) return COLLECT_FULL;
    return full_trace_is_due(now, history, now->old >= most_old(now, true, false)) ? BEGIN_CYCLE
                                                                                   : COLLECT_MINOR;
}

enum task decide_adaptively(const struct figures *now, struct history *history) {
    if (!marks_should_stick(now, history)) return COLLECT_FULL;
    bool by_cycle = cycle_pays(now, history);
    bool untraced = skips_tracing(now, history);
    bool needed = now->old + (untraced ? now->young : 0) >= most_old(now, by_cycle, untraced) ||
                  (evacuation_pays(now) && now->since_full > now->sparse / 8);
    if (!full_trace_is_due(now, history, needed)) return untraced ? PROMOTE_NURSERY : COLLECT_MINOR;
    return !by_cycle ? COLLECT_FULL : untraced ? BEGIN_CYCLE_UNTRACED : BEGIN_CYCLE;
}

/* Only a minor collection that traces can end the marking. So the marker is handed one nursery
 * after another, each smaller than the last, until one is small enough for that. */
enum task decide_for_remark(const struct figures *now, const struct history *history,
                            unsigned handed) {
    bool is_large = skips_tracing(now, history) && now->young > history->costs.nursery / 2;
    bool has_time = handed < MOST_HANDED && now->old < now->size + now->size / 4;
    return is_large && now->is_marking && has_time ? PROMOTE_NURSERY : COLLECT_MINOR;
}

/* ---- The nursery's size ---- */

/* It is no larger than the rest of the heap, less what only finalizers keep: that grows with it.
 * Where pages are tracked, each collection is followed
 * by faults that cost more than it does, so there are few; but during a cycle they cost double. */
static size_t traced_nursery(const struct figures *now, const struct history *history) {
    if (!now->tracks_writes)
        return min_size(history->costs.nursery,
                        max_size(now->size - min_size(now->garbage, now->size),
                                 now->allocators * USUAL_NURSERY));
    return min_size(max_size((now->size - min_size(now->live, now->size)) / 4, USUAL_NURSERY),
                    MOST_TRACKED_NURSERY >> now->is_marking);
}

/* One that will not be traced frees nothing, so it lasts until something else needs a stop. But
 * under an asked-for goal it stays near the other's size, for a cycle may need it traced after all.
 */
size_t nursery_for(const struct figures *now, const struct history *history) {
    size_t traced = traced_nursery(now, history);
    if (!skips_tracing(now, history)) return traced;
    size_t most = most_old(now, cycle_pays(now, history), true);
    size_t left = now->in_cycle ? now->size / 4 : most - min_size(now->old, most);
    if (now->wants_short_pauses) left = min_size(left, 2 * traced);
    return max_size(min_size(left, history->costs.skipping.nursery), traced / 4);
}
