#include "collectors/decisions.h"

#include "os/os.h"

#define LEAST_NURSERY (64 * KIB) /* two blocks */
#define USUAL_NURSERY (4 * MIB)  /* stays in the cache, and makes the cost of a stop small */
#define MOST_NURSERY (24 * MIB)  /* beyond the cache, more gains little */
#define MOST_TRACKED_NURSERY (12 * MIB)
#define FEW_SURVIVORS (16 * KIB)  /* a pause that is long with these is long for another reason */
#define CHEAP_TO_RESCAN (1 * MIB) /* in each minor collection: about a tenth of a millisecond */
#define FUTILE_SURVIVAL 0.85      /* tracing then costs more than the garbage that it finds */

enum {
    BYTES_MARKED_PER_NS = 1, /* of small cells that miss the cache */
    BYTES_SWEPT_PER_NS = 16, /* of blocks, live or not */
    NS_PER_WORK_AT_BEST = 4, /* a small heap flatters the marker, so no less is believed */
    WORK_OF_A_STOP = 50000,  /* the roots and the rest, however small the heap */
    MOST_MINOR_SHARE = 48,  /* minor collections should take at most one part in this of the time */
    MOST_FUTILE_STREAK = 8, /* so that one nursery in five is still traced, and a change is seen */
    MOST_PATIENCE = 16,
};

/* ---- The nursery ---- */

/* The first is small enough to keep the goal if all of it survives. */
struct history first_history(uint64_t pause_goal) {
    return (struct history){
        .nursery =
            min_size(USUAL_NURSERY, max_size(pause_goal * BYTES_MARKED_PER_NS, LEAST_NURSERY)),
        .patience = 1};
}

/* A larger nursery gives cells time to die, until its survivors take too long to mark. */
void learn_from_minor(struct history *history, struct minor_figures minor) {
    history->survival = (double)minor.survived / (double)minor.young;
    if (minor.pause > minor.aim && minor.survived > FEW_SURVIVORS)
        history->nursery = max_size(min_size(history->nursery, minor.young) / 3 * 2, LEAST_NURSERY);
    else if (minor.pause < minor.aim / 2 && minor.pause * MOST_MINOR_SHARE > minor.since_last &&
             minor.young >= history->nursery)
        history->nursery = min_size(history->nursery / 2 * 3, MOST_NURSERY);

    bool futile = history->survival > FUTILE_SURVIVAL && minor.young >= USUAL_NURSERY;
    history->futile_streak =
        futile ? (unsigned)min_size(history->futile_streak * 2 + 1, MOST_FUTILE_STREAK) : 0;
    history->untraced_left = history->futile_streak / 2;
}

void learn_from_full(struct history *history, uint64_t pause, size_t work) {
    history->ns_per_work = pause / (work + WORK_OF_A_STOP);
}

/* It is no larger than the rest of the heap. Where pages are tracked, each collection is followed
 * by faults that cost more than it does, so there are few; but during a cycle they cost double. */
size_t nursery_for(const struct history *history, size_t size, size_t live, bool tracks_writes,
                   bool in_cycle) {
    if (!tracks_writes) return min_size(history->nursery, max_size(size, USUAL_NURSERY));
    return min_size(max_size((size - min_size(live, size)) / 4, USUAL_NURSERY),
                    MOST_TRACKED_NURSERY >> in_cycle);
}

/* ---- Whether to collect young cells alone ----
 * Kinds with no barrier are scanned again in every minor collection. */

bool needs_write_tracking(const struct figures *now) {
    return now->wants_short_pauses && now->unbarriered > CHEAP_TO_RESCAN / 2;
}

bool marks_should_stick(const struct figures *now) {
    bool negligible = now->unbarriered <= now->barriered / 16;
    if (now->wants_short_pauses)
        return negligible || !needs_write_tracking(now) || now->tracks_writes;
    return now->has_barriers && (negligible || now->unbarriered <= CHEAP_TO_RESCAN);
}

/* ---- When to trace the old cells, and how ---- */

/* Every evacuation reads the conservative cells, for their pins. */
bool evacuation_pays(const struct figures *now) {
    return now->sparse > max_size(now->used / 4, USUAL_NURSERY) &&
           now->conservative <= CHEAP_TO_RESCAN;
}

/* A full collection costs less than a cycle, as long as it keeps the goal by a wide margin. */
static bool cycle_pays(const struct figures *now, const struct history *history) {
    uint64_t marking = now->full_work * max_size(history->ns_per_work, NS_PER_WORK_AT_BEST);
    return marking > now->pause_goal / 3 || now->used / BYTES_SWEPT_PER_NS > now->pause_goal;
}

/* A cycle starts early by what the last one saw promoted. Assists alone need half the room. */
static bool has_outgrown(const struct figures *now, bool by_cycle) {
    size_t live = min_size(now->live, now->size), room = max_size(now->size - live, now->size / 16);
    size_t early = !by_cycle ? 0
                   : now->has_cycle_thread
                       ? min_size(max_size(now->last_promoted, room / 8), room / 2)
                       : room / 2;
    return now->old + early >= live + room / 100 * now->trigger;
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
    if (!marks_should_stick(now)) return COLLECT_FULL;
    return full_trace_is_due(now, history, has_outgrown(now, true)) ? BEGIN_CYCLE : COLLECT_MINOR;
}

enum task decide_adaptively(const struct figures *now, struct history *history) {
    if (!marks_should_stick(now)) return COLLECT_FULL;
    bool by_cycle = cycle_pays(now, history);
    bool needed =
        has_outgrown(now, by_cycle) || (evacuation_pays(now) && now->since_full > now->sparse / 8);
    if (full_trace_is_due(now, history, needed)) return by_cycle ? BEGIN_CYCLE : COLLECT_FULL;
    if (!history->untraced_left || now->must_trace) return COLLECT_MINOR;
    history->untraced_left--;
    return PROMOTE_NURSERY;
}
