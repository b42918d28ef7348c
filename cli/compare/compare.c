/* loam compare: one program under several collectors. The contenders take turns, so that a change
 * in the machine's load falls on them all. */
#include "commands.h"
#include "common/arguments.h"
#include "common/settings.h"
#include "common/text.h"
#include "trial.h"

#include "collectors/table.h"
#include "inspect/units.h"

#include <ctype.h>
#include <error.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_RUNS = 3, MOST_RUNS = 100, MOST_TRIES = 16 };

static const char about[] =
    "Run a program under each of Loam's collectors or, if it uses libgc.so.1, on the system's "
    "library and on Loam's. Print the median time, peak memory and worst pause of each, with the "
    "least and the most.\vExamples:\n"
    "  loam compare guile script.scm\n"
    "  loam compare --runs 10 --json ./program < input.txt\n"
    "  loam compare --try min-heap=256m --try pause=1ms guile script.scm\n\n"
    "A first run, which is not counted, finds out which library the program uses. The program's "
    "output is compared, and not shown. The exit status is 1 if a run fails or the program uses "
    "neither library, 2 for a mistake in the arguments or options, 125 if loam itself fails, 126 "
    "if the program cannot be run, and 127 if it is not found.";

static const struct argp_option flags[] = {
    {"runs", 'n', "COUNT", 0, "Run each this often, from 1 to 100; the default is 3", 0},
    {"options", 'o', "TEXT", 0, "Set LOAM_OPTIONS for every run on Loam", 0},
    {"try", 't', "TEXT", 0, "Compare Loam with and without these options; may be repeated", 0},
    {"json", 'j', NULL, 0, "Print the figures as JSON", 0},
    {0},
};

enum measure { TIME, MEMORY, WORST_PAUSE, MEASURES };

struct contender {
    const char *name;
    char *options; /* NULL for the system's libgc */
    double values[MEASURES][MOST_RUNS];
    int runs;
    char *failure; /* which ends its runs */
    uint64_t first_output;
    bool unsteady; /* its output varies */
};

struct comparison {
    char **program;
    int runs;
    bool json;
    const char *tries[MOST_TRIES];
    int try_count;
    struct contender contenders[MOST_TRIES + COLLECTOR_COUNT];
    int count;
};

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct comparison *comparison = state->input;
    switch (key) {
    case 'n':
        comparison->runs = parse_flag_count(state, "--runs", arg, MOST_RUNS);
        return 0;
    case 'o':
        settings_take_flag(arg);
        return 0;
    case 't':
        if (comparison->try_count == MOST_TRIES)
            argp_error(state, "--try may be given at most %d times", MOST_TRIES);
        else
            comparison->tries[comparison->try_count++] = arg;
        return 0;
    case 'j':
        comparison->json = true;
        return 0;
    default:
        return parse_program(key, state, &comparison->program);
    }
}

/* ---- Running ---- */

/* Keeps to ASCII, so that the text suits both a terminal and JSON. */
static char *plain(char *words) {
    for (char *c = words; *c; c++)
        if (!isprint((unsigned char)*c)) *c = '?';
    return words;
}

static char *describe_failure(const struct trial *trial) {
    const char *colon = *trial->complaint ? ": " : "";
    return plain(
        WIFSIGNALED(trial->status)
            ? text("signal %d (%s)%s%s", WTERMSIG(trial->status),
                   strsignal(WTERMSIG(trial->status)), colon, trial->complaint)
            : text("exit status %d%s%s", WEXITSTATUS(trial->status), colon, trial->complaint));
}

/* Returns whether the program uses libgc, and ends the process if it uses neither that nor Loam. */
static bool uses_libgc(char **program) {
    fprintf(stderr, "warming up\n");
    struct trial trial = trial_run(program, "");
    bool libgc = trial.reach.used;
    trial.reach.used |= trial.made_heap;
    bool explained = reach_explain(&trial.reach, program[0]);
    reach_free(&trial.reach);
    if (libgc || trial.made_heap) return libgc;
    if (explained) exit(EXIT_FAILURE);
    int code = WIFEXITED(trial.status) ? WEXITSTATUS(trial.status) : 0;
    if (code >= EXIT_OWN_FAILURE && code <= EXIT_NOT_FOUND)
        error(code, 0, "cannot run '%s': %s", program[0], plain(trial.complaint));
    error(EXIT_FAILURE, 0, "'%s' neither loaded libgc.so.1 nor made a heap on Loam%s%s", program[0],
          trial.status ? ", and ended with " : "", trial.status ? describe_failure(&trial) : "");
    return false;
}

static void enter(struct comparison *comparison, const char *name, char *options) {
    comparison->contenders[comparison->count].name = name;
    comparison->contenders[comparison->count++].options = options;
}

static void choose_contenders(struct comparison *comparison, bool libgc) {
    if (libgc) enter(comparison, "libgc", NULL);
    if (libgc || comparison->try_count) enter(comparison, "loam", text("%s", ""));
    for (int i = 0; i < comparison->try_count; i++)
        enter(comparison, plain(text("%s", comparison->tries[i])),
              text("%s", comparison->tries[i]));
    if (comparison->count) return;
    for (int id = 0; id < COLLECTOR_COUNT; id++)
        enter(comparison, collector_names[id], text("collector=%s", collector_names[id]));
}

static void run_once(const struct comparison *comparison, struct contender *contender) {
    struct trial trial = trial_run(comparison->program, contender->options);
    reach_free(&trial.reach);
    if (trial.status) {
        contender->failure = describe_failure(&trial);
    } else if (trial.reach.used && !contender->options) {
        contender->failure = text("it loaded Loam's libgc.so.1; see LD_LIBRARY_PATH");
    } else {
        if (!contender->runs) contender->first_output = trial.output;
        contender->unsteady |= trial.output != contender->first_output;
        contender->values[TIME][contender->runs] = trial.time;
        contender->values[MEMORY][contender->runs] = trial.memory;
        contender->values[WORST_PAUSE][contender->runs++] = trial.worst_pause;
    }
}

static void run_all(struct comparison *comparison) {
    bool terminal = isatty(STDERR_FILENO);
    int total = comparison->runs * comparison->count;
    for (int turn = 0; turn < total; turn++) {
        struct contender *contender = &comparison->contenders[turn % comparison->count];
        if (contender->failure) continue;
        fprintf(stderr, "run %d of %d: %s%s", turn + 1, total, contender->name,
                terminal ? "" : "\n");
        run_once(comparison, contender);
        if (terminal) fputs("\r\033[K", stderr);
    }
}

/* ---- Results ---- */

struct spread {
    double median, least, most; /* all NAN if any value is not known */
};

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static struct spread spread_of(const struct contender *contender, enum measure measure) {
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

static bool output_differs(const struct comparison *comparison, const struct contender *contender) {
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

static void print_table(const struct comparison *comparison) {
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

static void print_json(const struct comparison *comparison) {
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
    json_dumpf(all, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(all);
}

/* Returns whether every run succeeded. */
static bool warn(const struct comparison *comparison) {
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

int command_compare(int argc, char **argv) {
    const struct argp argp = {
        .options = flags, .parser = parse, .args_doc = "PROGRAM [ARGUMENT...]", .doc = about};
    static struct comparison comparison;
    comparison.runs = DEFAULT_RUNS;
    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &comparison)) return EXIT_USAGE;
    settings_check("");
    for (int i = 0; i < comparison.try_count; i++) settings_check(comparison.tries[i]);

    trials_begin();
    choose_contenders(&comparison, uses_libgc(comparison.program));
    run_all(&comparison);
    (comparison.json ? print_json : print_table)(&comparison);
    return warn(&comparison) ? EXIT_SUCCESS : EXIT_FAILURE;
}
