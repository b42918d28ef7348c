/* loam report: what a trace shows, as a page, as text or as JSON. */
#include "report.h"

#include "commands.h"

#include "inspect/units.h"

#include <argp.h>
#include <errno.h>
#include <error.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char about[] =
    "Say what stands out in a trace, and which option would help. With --output, also draw it."
    "\vExamples:\n"
    "  loam run --trace gc.json guile script.scm\n"
    "  loam report gc.json -o gc.html\n"
    "  loam report gc.json --json\n\n"
    "The exit status is 1 if the trace cannot be read or the page cannot be written, and 2 for a "
    "mistake in the arguments.";

static const struct argp_option flags[] = {
    {"output", 'o', "PAGE", 0, "Write a self-contained HTML page with charts", 0},
    {"json", 'j', NULL, 0, "Print the figures as JSON", 0},
    {0},
};

struct request {
    const char *trace, *page;
    bool json;
};

static bool same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case 'o':
        request->page = arg;
        return 0;
    case 'j':
        request->json = true;
        return 0;
    case ARGP_KEY_ARG:
        if (request->trace) argp_error(state, "it reads one trace at a time");
        request->trace = arg;
        return 0;
    case ARGP_KEY_END:
        if (!request->trace)
            argp_error(state, "no trace was named");
        else if (request->page && same_file(request->trace, request->page))
            argp_error(state, "the page would overwrite the trace");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void print_text(const struct report *report) {
    for (unsigned i = 0; i < report->finding_count; i++) {
        const struct finding *finding = &report->findings[i];
        printf(finding->remedy ? "%s Try `%s`.\n" : "%s%s\n", finding->text,
               finding->remedy ? finding->remedy : "");
    }
    if (report->sorts.count)
        printf("\n%-12s %9s %10s %10s %10s\n", "pause", "count", "in all", "mean", "longest");
    for (unsigned i = 0; i < report->sorts.count; i++) {
        const struct share *sort = &report->sorts.shares[i];
        printf("%-12s %9zu %10s %10s %10s\n", sort->name, sort->count, as_time(sort->total).text,
               as_time(sort->total / (double)sort->count).text, as_time(sort->longest).text);
    }
    struct tally works = tally_by_total(report->works);
    if (works.count)
        printf("\n%-12s %9s %10s %10s %10s\n", "phase", "share", "in all", "mean", "longest");
    for (const struct share *work = works.shares; work < works.shares + works.count; work++)
        printf("%-12s %9s %10s %10s %10s\n", work->name,
               as_percent(fmin(work->total / fmax(report->paused, 1), 1)).text,
               as_time(work->total).text, as_time(work->total / (double)work->count).text,
               as_time(work->longest).text);
}

static json_t *whole(double value) {
    return json_integer(llround(fmin(value, 9e18)));
}

static json_t *tally_as_json(const struct tally *tally) {
    json_t *object = json_object();
    for (const struct share *share = tally->shares; share < tally->shares + tally->count; share++)
        json_object_set_new(object, share->name,
                            json_pack("{sIsoso}", "count", (json_int_t)share->count, "total_ns",
                                      whole(share->total), "longest_ns", whole(share->longest)));
    return object;
}

static json_t *exit_as_json(const struct report *report) {
    const struct exit *exit = &report->exit;
    if (!report->exit_seen) return json_null();
    return json_pack("{soso}", exit->signal > 0 ? "signal" : "status",
                     whole(exit->signal > 0 ? exit->signal : exit->status), "peak_resident_bytes",
                     whole(exit->peak_resident));
}

static void print_json(const struct report *report) {
    json_t *findings = json_array(), *utilisation = json_array();
    for (unsigned i = 0; i < report->finding_count; i++)
        json_array_append_new(findings, json_pack("{ssss?}", "text", report->findings[i].text,
                                                  "try", report->findings[i].remedy));
    for (int power = 6; pow(10, power) <= report->elapsed; power++)
        json_array_append_new(utilisation,
                              json_pack("{sosf}", "window_ns", whole(pow(10, power)), "utilisation",
                                        least_utilisation(report, pow(10, power))));
    /* clang-format off */
    json_t *all = json_pack("{si ss ss sb so so so so so so so sI sI s{so so so so} so so so so}",
        "version", 1,
        "program", report->program,
        "collector", report->collector,
        "complete", report->complete,
        "exit", exit_as_json(report),
        "elapsed_ns", whole(report->elapsed),
        "paused_ns", whole(report->paused),
        "background_ns", whole(report->background),
        "allocated_bytes", whole(report->allocated),
        "peak_heap_bytes", whole(report->peak_heap),
        "most_live_bytes", report->full_count ? whole(report->most_live) : json_null(),
        "collections", (json_int_t)report->collections.count,
        "full_collections", (json_int_t)report->full_count,
        "pause_ns",
            "p50", whole(pause_percentile(report, 0.5)),
            "p90", whole(pause_percentile(report, 0.9)),
            "p99", whole(pause_percentile(report, 0.99)),
            "max", whole(pause_percentile(report, 1)),
        "pauses", tally_as_json(&report->sorts),
        "phases", tally_as_json(&report->works),
        "minimum_utilisation", utilisation,
        "findings", findings);
    /* clang-format on */
    if (!all) error(EXIT_FAILURE, ENOMEM, "cannot make the JSON");
    json_dumpf(all, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
    putchar('\n');
    json_decref(all);
}

static bool write_page(const struct report *report, const char *path) {
    FILE *page = fopen(path, "we");
    if (!page) return false;
    report_write_page(report, page);
    bool written = !ferror(page);
    return fclose(page) == 0 && written;
}

int command_report(int argc, char **argv) {
    const struct argp argp = {.options = flags, .parser = parse, .args_doc = "TRACE", .doc = about};
    struct request request = {0};
    if (argp_parse(&argp, argc, argv, 0, NULL, &request)) return EXIT_USAGE;

    struct report report = {0};
    int status = EXIT_FAILURE;
    const char *problem = report_load(&report, request.trace);
    if (!problem) report_find(&report);
    if (problem) {
        error(0, 0, "%s %s", request.trace, problem);
    } else if (request.page && !write_page(&report, request.page)) {
        error(0, errno, "cannot write %s", request.page);
    } else {
        (request.json ? print_json : print_text)(&report);
        status = EXIT_SUCCESS;
    }
    report_free(&report);
    return status;
}
