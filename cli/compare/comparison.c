#include "comparison.h"

#include "commands.h"
#include "common/text.h"

#include "inspect/units.h"

#include <ctype.h>
#include <errno.h>
#include <error.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

char *plain(char *words) {
    for (char *c = words; *c; c++)
        if (!isprint((unsigned char)*c)) *c = '?';
    return words;
}

void comparison_enter(struct comparison *comparison, const char *name, const char *options) {
    struct contender *contender = &comparison->contenders[comparison->count++];
    contender->name = plain(text("%s", name));
    contender->options = options ? text("%s", options) : NULL;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

struct spread spread_of(const struct contender *contender, enum measure measure) {
    double values[MOST_RUNS];
    int count = contender->runs;
    bool known = !contender->failure && count > 0;
    for (int i = 0; i < count; i++) known &= !isnan(values[i] = contender->values[measure][i]);
    if (!known) return (struct spread){NAN, NAN, NAN};
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (struct spread){(values[(count - 1) / 2] + values[count / 2]) / 2, values[0],
                           values[count - 1]};
}

/* The first that ran well, against whose output the others are checked; or NULL. */
static const struct contender *reference_of(const struct comparison *comparison) {
    for (int i = 0; i < comparison->count; i++)
        if (!comparison->contenders[i].failure) return &comparison->contenders[i];
    return NULL;
}

bool output_differs(const struct comparison *comparison, const struct contender *contender) {
    return !contender->failure &&
           (contender->unsteady ||
            contender->first_output != reference_of(comparison)->first_output);
}

static void print_cell(const struct contender *contender, enum measure measure) {
    struct amount (*as)(double) = measure == MEMORY ? as_size : as_time;
    struct spread spread = spread_of(contender, measure);
    char range[80] = "";
    if (contender->runs > 1 && spread.most > 0)
        snprintf(range, sizeof range, " (%s - %s)", as(spread.least).text, as(spread.most).text);
    const char *median = isnan(spread.median) ? "unknown" : spread.most > 0 ? NULL : "none";
    printf("  %8s%-*s", median ? median : as(spread.median).text, measure == WORST_PAUSE ? 0 : 22,
           range);
}

void comparison_print(const struct comparison *comparison) {
    int width = 0;
    for (int i = 0; i < comparison->count; i++)
        width = (int)fmax(width, (double)strlen(comparison->contenders[i].name));
    printf("%*s  %-30s  %-30s  %s\n", width, "", "time", "peak memory", "worst pause");
    for (int i = 0; i < comparison->count; i++) {
        const struct contender *contender = &comparison->contenders[i];
        printf("%-*s", width, contender->name);
        if (contender->failure) printf("  failed");
        for (int measure = 0; measure < MEASURES && !contender->failure; measure++)
            print_cell(contender, measure);
        putchar('\n');
    }
    if (comparison->runs > 1) printf("\nThe median of %d runs (least - most).\n", comparison->runs);
}

static json_t *spread_as_json(const struct contender *contender, enum measure measure) {
    struct spread spread = spread_of(contender, measure);
    if (isnan(spread.median)) return json_null();
    return json_pack("{sIsIsI}", "median", llround(spread.median), "least", llround(spread.least),
                     "most", llround(spread.most));
}

json_t *comparison_as_json(const struct comparison *comparison) {
    json_t *results = json_array();
    for (int i = 0; i < comparison->count; i++) {
        const struct contender *each = &comparison->contenders[i];
        json_array_append_new(results, json_pack("{ss ss? sb so so so}", "name", each->name,
                                                 "failure", each->failure, "output_differs",
                                                 output_differs(comparison, each), "time_ns",
                                                 spread_as_json(each, TIME), "peak_memory_bytes",
                                                 spread_as_json(each, MEMORY), "worst_pause_ns",
                                                 spread_as_json(each, WORST_PAUSE)));
    }
    json_t *all = json_pack("{sisiso}", "version", 1, "runs", comparison->runs, "results", results);
    if (!all) error(EXIT_OWN_FAILURE, ENOMEM, "cannot make the JSON");
    return all;
}

bool comparison_warn(const struct comparison *comparison) {
    const struct contender *reference = reference_of(comparison);
    bool varies = reference && reference->unsteady, succeeded = true;
    if (varies)
        error(0, 0, "warning: the output differs from run to run, even under %s alone",
              reference->name);
    for (int i = 0; i < comparison->count; i++) {
        const struct contender *contender = &comparison->contenders[i];
        succeeded &= !contender->failure;
        if (contender->failure)
            error(0, 0, "%s failed: %s", contender->name, contender->failure);
        else if (reference && !varies && output_differs(comparison, contender))
            error(0, 0, "warning: the output under %s differs from that under %s", contender->name,
                  reference->name);
    }
    return succeeded;
}
