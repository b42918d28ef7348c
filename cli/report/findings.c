/* What stands out in a run, in plain sentences. Each rule states the evidence that it saw, and
 * suggests an option only where that option acts on the cause. */
#include "common/text.h"
#include "report.h"

#include "inspect/units.h"
#include "os/memory.h"
#include "os/sync.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COSTLY_SHARE 0.10               /* of the run, in pauses */
#define NOTICEABLE (10.0 * MILLISECOND) /* a pause, or all of them together */
#define SIZEABLE_HEAP (64.0 * (double)MIB)

static void add(struct report *report, char *sentences, char *remedy) {
    report->findings[report->finding_count++] = (struct finding){sentences, remedy};
}

/* An option that sets a size, rounded up to a power of two. */
static char *size_option(const char *name, double bytes) {
    double mebibytes = exp2(ceil(log2(fmax(bytes / MIB, 1))));
    return mebibytes < 1024 ? text("%s=%.0fm", name, mebibytes)
                            : text("%s=%.0fg", name, mebibytes / 1024);
}

static bool runs_under(const struct report *report, const char *collector) {
    return strcmp(report->collector, collector) == 0;
}

static bool can_mark_in_steps(const struct report *report) {
    return runs_under(report, "adaptive") || runs_under(report, "incremental") ||
           runs_under(report, "concurrent");
}

static void summarise(struct report *report) {
    size_t count = report->pauses.count;
    struct amount elapsed = as_time(report->elapsed), allocated = as_size(report->allocated);
    if (!count)
        add(report,
            text("%s allocated %s in %s and was never paused.", report->program, allocated.text,
                 elapsed.text),
            NULL);
    else
        add(report,
            text("%s allocated %s in %s, and spent %s of that time in %zu pause%s. The longest "
                 "took %s.",
                 report->program, allocated.text, elapsed.text,
                 as_percent(report->paused / report->elapsed).text, count, count == 1 ? "" : "s",
                 as_time(pause_percentile(report, 1)).text),
            NULL);
    if (!report->complete)
        add(report,
            text("The trace has no end: the program crashed, was killed, skipped its exit "
                 "handlers or is still running. The figures stop at the last event."),
            NULL);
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

static void explain_full_collections(struct report *report) {
    struct sums full = sum_collections(report, true);
    double between = report->allocated / full.count, live = full.live / full.count;
    if (between < fmax(128.0 * KIB, live / 16))
        add(report,
            text("Full collections came after only %s of allocation each, sooner than Loam would "
                 "start them. The program probably asks for them, which no option changes.",
                 as_size(between).text),
            NULL);
    else
        add(report,
            text("Most of the paused time went to full collections, one for every %s allocated. "
                 "A larger heap would need fewer, at the cost of memory.",
                 as_size(between).text),
            size_option("min-heap", fmax(2 * report->peak_heap, 32.0 * MIB)));
}

static void explain_partial_collections(struct report *report, struct sums partial) {
    double survival = partial.survived / partial.condemned;
    double between = partial.allocated / partial.count;
    if (survival > 0.5)
        add(report,
            text("Most of the paused time went to partial collections, and %s of what they "
                 "examined survived. Collecting only the whole heap may cost less, in longer "
                 "pauses.",
                 as_percent(survival).text),
            text("collector=marksweep"));
    else
        add(report,
            text("Most of the paused time went to partial collections, one for every %s "
                 "allocated, and %s of what they examined survived. A larger nursery would need "
                 "fewer, and give objects more time to die.",
                 as_size(between).text, as_percent(survival).text),
            size_option("nursery", 4 * between));
}

static void find_cost(struct report *report) {
    if (report->paused < fmax(COSTLY_SHARE * report->elapsed, NOTICEABLE)) return;
    struct sums partial = sum_collections(report, false);
    double stopping = tally_find(&report->works, "stop").total;
    double in_full = tally_find(&report->sorts, "full").total;
    double in_slices = tally_find(&report->sorts, "slice").total;
    if (stopping > report->paused / 2)
        add(report,
            text("%s of the paused time went to waiting for threads to stop. There may be more "
                 "busy threads than processors; a thread that waits for long stops at once inside "
                 "loam_blocking().",
                 as_percent(stopping / report->paused).text),
            NULL);
    else if (report->max_heap > 0 && report->peak_heap > 0.85 * report->max_heap)
        add(report,
            text("The heap reached %s against a limit of %s, which forces collections.",
                 as_size(report->peak_heap).text, as_size(report->max_heap).text),
            size_option("max-heap", 2 * report->max_heap));
    else if (report->full_count && in_full + in_slices > report->paused / 2)
        explain_full_collections(report);
    else if (partial.condemned > 0)
        explain_partial_collections(report, partial);
    else
        add(report, text("That is a large share. Another collector may suit this program better."),
            text("loam compare"));
}

static size_t pauses_over(const struct report *report, double length) {
    size_t count = 0;
    VEC_FOREACH (double, each, &report->lengths) count += *each > length;
    return count;
}

static void find_long_pauses(struct report *report) {
    double goal = report->pause_goal, limit = goal > 0 ? 2 * goal : NOTICEABLE;
    size_t count = pauses_over(report, limit);
    if (!count) return;
    char *fact = text("%zu pause%s took more than %s%s.", count, count == 1 ? "" : "s",
                      as_time(limit).text, goal > 0 ? ", which is twice the goal" : "");
    double longest = pause_percentile(report, 1);
    bool whole = tally_find(&report->sorts, "full").longest >= longest;
    bool asked = goal > 0 || !runs_under(report, "adaptive");
    if (report->write_tracking_refused)
        add(report,
            text("%s Short pauses need the kernel to track written pages, and it refused.", fact),
            NULL);
    else if (!can_mark_in_steps(report))
        add(report,
            text("%s If that matters, another collector can mark while the program runs, for "
                 "some more work in all.",
                 fact),
            text("collector=adaptive,pause=2ms"));
    else if (!asked && whole)
        add(report,
            text("%s If that matters, a goal makes Loam mark while the program runs, for some "
                 "more work in all.",
                 fact),
            text("pause=2ms"));
    else if (whole)
        add(report,
            text("%s The longest collected the whole heap, as when the program asks for that or "
                 "the heap is at its limit.",
                 fact),
            NULL);
    else
        add(report,
            text("%s The longest was not a full collection. Look at its phases in Perfetto; a busy "
                 "machine also stretches pauses.",
                 fact),
            NULL);
    free(fact);
}

/* A leak raises the floor. The least live size of each quarter of the run ignores passing peaks,
 * and the first quarter is left out, since every program grows at first. */
static void find_growth(struct report *report) {
    enum { PARTS = 4 };
    double least[PARTS] = {INFINITY, INFINITY, INFINITY, INFINITY};
    VEC_FOREACH (struct sample, sample, &report->collections) {
        int part = (int)fmin(sample->time / report->elapsed * PARTS, PARTS - 1);
        if (sample->full) least[part] = fmin(least[part], sample->live);
    }
    if (isinf(least[3]) || least[2] < 1.1 * least[1] || least[3] < 1.1 * least[2] ||
        least[3] - least[1] < MIB)
        return;
    add(report,
        text("Live data kept growing: from %s in the second quarter of the run to %s or more in "
             "the last. If the program should have levelled off, loam heap shows from a snapshot "
             "what holds it.",
             as_size(least[1]).text, as_size(least[3]).text),
        text("snapshot=app.heapsnapshot,sites"));
}

static void find_slack(struct report *report) {
    if (!report->full_count || report->peak_heap < fmax(SIZEABLE_HEAP, 4 * report->most_live) ||
        report->paused > COSTLY_SHARE / 2 * report->elapsed)
        return;
    add(report,
        text("The heap reached %s, though no full collection found more than %s alive. A smaller "
             "one would trade time for memory.",
             as_size(report->peak_heap).text, as_size(report->most_live).text),
        report->min_heap > report->peak_heap / 2  ? text("min-heap=0")
        : report->nursery > report->peak_heap / 4 ? text("nursery=auto")
                                                  : text("growth=1.5"));
}

void report_find(struct report *report) {
    summarise(report);
    unsigned before = report->finding_count;
    if (report->checking) {
        add(report,
            text("The option stress or verify was on, so these times say little about a normal "
                 "run."),
            NULL);
    } else {
        find_cost(report);
        find_long_pauses(report);
        find_slack(report);
    }
    find_growth(report);
    if (report->finding_count == before)
        add(report, text("Nothing stands out, so other options are unlikely to help."), NULL);
}
