/* Which option would help. Each rule names the phase that took the time, and suggests an option
 * only where that acts on that phase, and where the run's other settings allow it.
 *
 * Only tracing can be spread out or done beside the program. Every stop waits for the threads and
 * scans all the roots, so a goal for pauses, which makes more stops, multiplies that work. */
#include "common/text.h"
#include "report.h"

#include "inspect/units.h"
#include "os/os.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COSTLY_SHARE 0.10               /* of the run, in pauses */
#define NOTICEABLE (10.0 * MILLISECOND) /* a pause, or all of them together */
#define SIZEABLE_HEAP (64.0 * (double)MIB)
#define LEAST_GOAL (2.0 * MILLISECOND) /* shorter ones cost much more, and are seldom needed */
#define NEAR_LIMIT 0.85                /* Loam itself holds back the last sixteenth */

/* What a program pays for each byte of memory that it touches anew: about twice what the page
 * faults take, since a larger heap also fits the caches less well. */
#define COST_OF_MEMORY (1.0 * MILLISECOND / MIB)

/* A goal has to be this many times what every stop costs, or the stops cannot keep to it. */
enum { GOAL_OVER_FIXED_COST = 4 };

static const char *const work_names[WORKS] = {
    [WORK_THREADS] = "Waiting for threads to stop and resume",
    [WORK_ROOTS] = "Scanning roots",
    [WORK_TRACING] = "Marking or copying",
    [WORK_WEAK] = "Weak links and finalizers",
    [WORK_SWEEPING] = "Sweeping or compacting",
    [WORK_OTHER] = "Work outside the known phases",
};

/* What the program can do where no option acts on the cause. */
static const char *const program_remedies[WORKS] = {
    [WORK_THREADS] = "There may be more busy threads than processors; a thread that waits for long "
                     "stops at once inside loam_blocking() or GC_do_blocking().",
    [WORK_ROOTS] =
        "Every pause scans all stacks, static data and registered ranges, so a goal for "
        "pauses would only add more such scans. To shorten them, move large tables into "
        "the heap, or leave out data that has no pointers, with GC_exclude_static_roots() "
        "or the program's own statics=off.",
    [WORK_WEAK] = "That work is done in a pause under any option, so only fewer weak links and "
                  "finalizers would shorten it.",
};

/* ---- Evidence ---- */

static bool runs_under(const struct report *report, const char *collector) {
    return strcmp(report->collector, collector) == 0;
}

static const char *name_of(const struct report *report, enum work work) {
    return work == WORK_OTHER && runs_under(report, "refcount") ? "Counting references and freeing"
                                                                : work_names[work];
}

static bool can_mark_in_steps(const struct report *report) {
    return runs_under(report, "adaptive") || runs_under(report, "incremental") ||
           runs_under(report, "concurrent");
}

static enum work largest(const double works[WORKS]) {
    enum work most = WORK_OTHER;
    for (enum work work = 0; work < WORKS; work++)
        if (works[work] > works[most]) most = work;
    return most;
}

/* Sums over the collections of one sort. */
struct sums {
    double count, allocated, live, condemned, survived;
};

static struct sums sum_collections(const struct report *report, bool full) {
    struct sums sums = {0};
    VEC_FOREACH (struct sample, sample, &report->collections) {
        if (sample->full != full) continue;
        sums.count++;
        sums.allocated += sample->allocated;
        sums.live += sample->live;
        sums.condemned += sample->condemned;
        sums.survived += sample->survived;
    }
    return sums;
}

/* The most live data; or with no full collection, a bound on it. */
static double most_kept(const struct report *report) {
    double most = report->most_live;
    VEC_FOREACH (struct sample, sample, &report->collections)
        if (!report->full_count) most = fmax(most, sample->live);
    return most;
}

static bool is_at_limit(const struct report *report) {
    double limit = report->settings.max_heap;
    return limit > 0 && report->peak_heap > NEAR_LIMIT * limit;
}

static double between_full_collections(const struct report *report) {
    return report->allocated / fmax((double)report->full_count, 1);
}

/* Whether full collections came in well under the least room that Loam's sizing leaves. */
static bool are_requested(const struct report *report) {
    const struct settings *settings = &report->settings;
    struct sums full = sum_collections(report, true);
    if (!full.count || is_at_limit(report)) return false;
    double live = full.live / full.count, room = fmax(256.0 * KIB, live / 8);
    if (settings->trigger > 0 && settings->growth > 0)
        room = fmax(256.0 * KIB, live * (settings->growth - 1));
    else if (settings->trigger > 0 && settings->max_heap == 0)
        room = fmax(4.0 * MIB, live / 8);
    if (settings->trigger > 0) room *= settings->trigger;
    return between_full_collections(report) < room / 2;
}

/* ---- Options ---- */

/* Rounded up to a power of two. */
static double round_size(double bytes) {
    return exp2(ceil(log2(fmax(bytes, MIB))));
}

static char *size_option(const char *name, double bytes) {
    double mebibytes = ceil(bytes / MIB);
    return fmod(mebibytes, 1024) > 0 ? text("%s=%.0fm", name, mebibytes)
                                     : text("%s=%.0fg", name, mebibytes / 1024);
}

/* Collections come when `room` is used up, and an option that has the value `now` would add to it.
 */
struct enlargement {
    const char *option;
    double now, room;
    double at_stake; /* time that falls in proportion to the number of collections */
    double share;    /* of max-heap that the option may have; above all of it, it is an error */
};

/* Suggests the size that gains the most, once the memory is paid for, if that is worth having. */
static void advise_more_room(struct report *report, const char *fact, const char *benefit,
                             struct enlargement more) {
    enum { CHOICES = 3 };
    double limit = floor(report->settings.max_heap * more.share / MIB) * MIB;
    double best = 0, most_gain = COSTLY_SHARE / 2 * report->elapsed;
    for (int i = 0; i < CHOICES; i++) {
        double size = ldexp(round_size(1.25 * more.now), i);
        if (report->settings.max_heap > 0) size = fmin(size, limit);
        double added = fmax(size - more.now, 0);
        double gain = more.at_stake * added / (added + fmax(more.room, 1)) - added * COST_OF_MEMORY;
        /* Each doubling has to earn its memory too. */
        if (gain <= (best > 0 ? 1.2 : 1) * most_gain) continue;
        best = size;
        most_gain = gain;
    }
    if (best > 0)
        report_add(report, text("%s %s", fact, benefit), size_option(more.option, best));
    else
        report_add(report,
                   text("%s More room would probably cost about as much as it saves, which `loam "
                        "compare --tune` can check.",
                        fact),
                   NULL);
}

/* ---- The cost of collecting ---- */

static void advise_on_full_collections(struct report *report, double time) {
    double peak = fmax(report->peak_heap, report->settings.min_heap);
    char *fact =
        text("Most of the paused time went to full collections, one for every %s allocated.",
             as_size(between_full_collections(report)).text);
    advise_more_room(
        report, fact, "A larger heap would need fewer, at the cost of memory.",
        (struct enlargement){"min-heap", peak, peak - report->most_live, time, NEAR_LIMIT});
    free(fact);
}

/* Whether full collections alone, in a heap of the same size, would trace under half as much. */
static bool whole_heap_would_pay(const struct report *report, struct sums partial) {
    double live = most_kept(report),
           traced = partial.survived + sum_collections(report, true).survived;
    return largest(report->in_works) == WORK_TRACING && report->settings.pause_goal == 0 &&
           !runs_under(report, "refcount") && report->peak_heap > live &&
           report->allocated / (report->peak_heap - live) * live < traced / 2;
}

static void advise_on_partial_collections(struct report *report, struct sums partial, double time) {
    double survival = partial.condemned > 0 ? partial.survived / partial.condemned : 0;
    double between = partial.allocated / partial.count;
    char *fact = text("Most of the paused time went to partial collections, one for every %s "
                      "allocated, and %s of what they examined survived.",
                      as_size(between).text, as_percent(survival).text);
    between = fmax(between, report->settings.nursery);
    if (survival > 0.5 && whole_heap_would_pay(report, partial)) {
        char *size = size_option("min-heap", report->peak_heap);
        report_add(
            report,
            text("%s Collecting only the whole heap would trace less, in longer pauses.", fact),
            text("collector=marksweep,%s", size));
        free(size);
    } else {
        /* What mostly survives a small nursery may well survive a large one. */
        const double *works = report->in_works;
        double lasting =
            works[WORK_OTHER] + works[WORK_WEAK] + (survival > 0.5 ? works[WORK_TRACING] : 0);
        advise_more_room(report, fact,
                         "A larger nursery would need fewer, for more memory and longer pauses.",
                         (struct enlargement){"nursery", between, between,
                                              time * (1 - lasting / report->paused), 0.25});
    }
    free(fact);
}

static bool is_costly(const struct report *report) {
    return report->paused >= fmax(COSTLY_SHARE * report->elapsed, NOTICEABLE);
}

void advise_on_cost(struct report *report) {
    if (!is_costly(report)) return;
    enum work work = largest(report->in_works);
    const char *remedy = program_remedies[work];
    report_add(report,
               text("%s took %s of the paused time.%s%s", name_of(report, work),
                    as_percent(fmin(report->in_works[work] / report->paused, 1)).text,
                    remedy ? " " : "", remedy ? remedy : ""),
               NULL);

    struct sums partial = sum_collections(report, false);
    double in_full =
        tally_find(&report->sorts, "full").total + tally_find(&report->sorts, "slice").total;
    bool mostly_full = report->full_count && (in_full > report->paused / 2 || !partial.count);
    if (is_at_limit(report))
        report_add(report,
                   text("The heap reached %s against a limit of %s, which forces collections.",
                        as_size(report->peak_heap).text, as_size(report->settings.max_heap).text),
                   size_option("max-heap", round_size(2 * report->settings.max_heap)));
    else if (mostly_full && are_requested(report))
        report_add(report,
                   text("Full collections came after only %s of allocation each, sooner than Loam "
                        "would start them. The program probably asks for them, which no option "
                        "changes.",
                        as_size(between_full_collections(report)).text),
                   NULL);
    else if (mostly_full)
        advise_on_full_collections(report, in_full);
    else if (partial.count)
        advise_on_partial_collections(report, partial, report->paused - in_full);
}

/* ---- Long pauses ---- */

struct long_pauses {
    size_t count;
    double total, in_full, works[WORKS];
};

static struct long_pauses pauses_over(const struct report *report, double length) {
    struct long_pauses found = {0};
    VEC_FOREACH (struct pause, pause, &report->pauses) {
        double took = pause->end - pause->start;
        if (took <= length) continue;
        found.count++;
        found.total += took;
        if (strcmp(report->sorts.shares[pause->sort].name, "full") == 0) found.in_full += took;
        for (int work = 0; work < WORKS; work++) found.works[work] += pause->works[work];
    }
    return found;
}

/* The shortest of 2, 5, 10, 20, 50 ms and so on that such pauses could be brought down to; or 0 if
 * that would not halve them. */
static double goal_for(const struct long_pauses *pauses) {
    const double *works = pauses->works;
    double fixed =
        (works[WORK_THREADS] + works[WORK_ROOTS] + works[WORK_WEAK]) / (double)pauses->count;
    static const double steps[] = {2.5, 2, 2};
    double goal = LEAST_GOAL;
    for (int i = 0; goal < GOAL_OVER_FIXED_COST * fixed; i++) goal *= steps[i % 3];
    return goal <= pauses->total / (double)pauses->count / 2 ? goal : 0;
}

/* Why no option would shorten them, or NULL. */
static const char *obstacle_to_short_pauses(const struct report *report,
                                            const struct long_pauses *pauses) {
    enum work work = largest(pauses->works);
    bool whole = pauses->in_full > pauses->total / 2;
    bool has_goal = can_mark_in_steps(report) &&
                    (report->settings.pause_goal > 0 || !runs_under(report, "adaptive"));
    if (program_remedies[work])
        return is_costly(report) && work == largest(report->in_works) ? "" : program_remedies[work];
    if (report->write_tracking_refused)
        return "Short pauses need the kernel to track written pages, and it refused.";
    if (whole && (has_goal || is_at_limit(report) || are_requested(report)))
        return "They collected the whole heap, as when the program asks for that or the heap is at "
               "its limit.";
    if (has_goal || (can_mark_in_steps(report) && !whole))
        return "They were not full collections; a busy machine also stretches pauses.";
    if (!goal_for(pauses))
        return "Too much of the rest, such as scanning roots, is needed in every pause for a goal "
               "to help.";
    return NULL;
}

void advise_on_long_pauses(struct report *report) {
    double goal = report->settings.pause_goal, limit = goal > 0 ? 2 * goal : NOTICEABLE;
    struct long_pauses pauses = pauses_over(report, limit);
    if (!pauses.count) return;
    enum work work = largest(pauses.works);
    const char *obstacle = obstacle_to_short_pauses(report, &pauses);
    const char *rest = obstacle ? obstacle
                                : "If short pauses matter more than speed, a goal has that done in "
                                  "steps or beside the program. The run will take longer.";
    report_add(
        report,
        text("%zu pause%s took more than %s%s. %s took %s of that time.%s%s", pauses.count,
             pauses.count == 1 ? "" : "s", as_time(limit).text,
             goal > 0 ? ", which is twice the goal" : "", name_of(report, work),
             as_percent(fmin(pauses.works[work] / pauses.total, 1)).text, *rest ? " " : "", rest),
        obstacle ? NULL
                 : text("%spause=%.0fms", can_mark_in_steps(report) ? "" : "collector=adaptive,",
                        goal_for(&pauses) / MILLISECOND));
}

/* ---- A roomy heap ---- */

/* Only a setting is blamed: Loam's own sizing has its reasons, such as many roots to scan. The room
 * is cut at most so far that collections, coming that much more often, take half the costly share.
 */
void advise_on_slack(struct report *report) {
    const struct settings *settings = &report->settings;
    double peak = report->peak_heap, live = most_kept(report);
    if (!report->collections.count || peak < SIZEABLE_HEAP) return;
    double cut = fmax(report->paused / report->elapsed / (COSTLY_SHARE / 2), 1.0 / 8);
    double room = fmax((peak - live) * cut, live);
    if (live + room > peak / 2) return;
    char *remedy = settings->nursery > peak / 4    ? size_option("nursery", settings->nursery * cut)
                   : settings->min_heap > peak / 2 ? size_option("min-heap", live + room)
                   : settings->growth > 4
                       ? text("growth=%.0f", ceil(1 + fmax((settings->growth - 1) * cut, 1)))
                       : NULL;
    if (remedy)
        report_add(
            report,
            text("The heap reached %s, though no more than %s was found alive. A smaller one "
                 "would trade some time for memory.",
                 as_size(peak).text, as_size(live).text),
            remedy);
}
