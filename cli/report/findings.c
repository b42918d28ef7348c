/* What stands out in a run, in plain sentences. */
#include "common/text.h"
#include "report.h"

#include "inspect/units.h"
#include "os/os.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

void report_add(struct report *report, char *sentences, char *remedy) {
    report->findings[report->finding_count++] = (struct finding){sentences, remedy};
}

/* Allocation is recorded at each collection and at the end, so a trace with no end lacks some. */
static char *describe_allocation(const struct report *report) {
    struct amount elapsed = as_time(report->elapsed), allocated = as_size(report->allocated);
    if (report->complete || report->collections.count)
        return text("allocated %s%s in %s%s", report->complete ? "" : "at least ", allocated.text,
                    report->complete || report->exit_seen ? "" : "its first ", elapsed.text);
    if (report->exit_seen || report->pauses.count)
        return text("ran for %s%s without finishing a collection",
                    report->exit_seen ? "" : "at least ", elapsed.text);
    return NULL;
}

static void summarise(struct report *report) {
    size_t count = report->pauses.count;
    char *allocation = describe_allocation(report);
    if (!allocation)
        report_add(
            report,
            text("%s made a heap, and no collection followed. How long it ran and how much it "
                 "allocated are not known.",
                 report->program),
            NULL);
    else if (!count)
        report_add(report, text("%s %s and was never paused.", report->program, allocation), NULL);
    else
        report_add(report,
                   text("%s %s, and spent %s of that time in %zu pause%s. The longest took %s.",
                        report->program, allocation,
                        as_percent(report->paused / report->elapsed).text, count,
                        count == 1 ? "" : "s", as_time(pause_percentile(report, 1)).text),
                   NULL);
    free(allocation);
}

static void explain_missing_end(struct report *report) {
    const struct exit *exit = &report->exit;
    if (!report->exit_seen) {
        report_add(
            report,
            text("The trace has no end: the program crashed, was killed, skipped its exit "
                 "handlers or is still running. What it did after the last event is not known."),
            NULL);
        return;
    }
    char *how = exit->signal > 0
                    ? text_of_killing((int)fmin(exit->signal, NSIG))
                    : text("skipped its exit handlers, and ended with status %.0f", exit->status);
    report_add(report,
               text("It %s. Its peak resident size was %s, but what it allocated%s is not known.%s",
                    how, as_size(exit->peak_resident).text,
                    report->collections.count ? " after its last collection" : "",
                    exit->signal == SIGKILL
                        ? " If the kernel killed it for want of memory, a lower max-heap with "
                          "snapshot-on-oom shows what fills the heap."
                        : ""),
               NULL);
    free(how);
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
    report_add(
        report,
        text("Live data kept growing: from %s in the second quarter of the run to %s or more in "
             "the last. If the program should have levelled off, loam heap shows from a snapshot "
             "what holds it.",
             as_size(least[1]).text, as_size(least[3]).text),
        text("snapshot=app.heapsnapshot,sites"));
}

void report_find(struct report *report) {
    summarise(report);
    if (!report->complete) explain_missing_end(report);
    unsigned before = report->finding_count;
    if (report->checking) {
        report_add(
            report,
            text("The option stress or verify was on, so these times say little about a normal "
                 "run."),
            NULL);
    } else {
        advise_on_cost(report);
        advise_on_long_pauses(report);
        advise_on_slack(report);
    }
    find_growth(report);
    if (report->finding_count == before && report->complete)
        report_add(report, text("Nothing stands out, so other options are unlikely to help."),
                   NULL);
}
