/* loam compare: one program under several collectors. The contenders take turns, so that a change
 * in the machine's load falls on them all. */
#include "commands.h"
#include "common/arguments.h"
#include "common/settings.h"
#include "common/text.h"
#include "trial.h"
#include "tune.h"

#include "collectors/table.h"

#include <error.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_RUNS = 3, TUNE = 256 };

static const char about[] =
    "Run a program under each of Loam's collectors or, if it uses libgc.so.1, on the system's "
    "library and on Loam's. Print the median time, peak memory and worst pause of each, with the "
    "least and the most.\vExamples:\n"
    "  loam compare guile script.scm\n"
    "  loam compare --runs 10 --json ./program < input.txt\n"
    "  loam compare --try min-heap=256m --try pause=1ms guile script.scm\n"
    "  loam compare --tune guile script.scm\n\n"
    "A first run, which is not counted, finds out which library the program uses. The program's "
    "output is compared, and not shown. The exit status is 1 if a run fails or the program uses "
    "neither library, 2 for a mistake in the arguments or options, 125 if loam itself fails, 126 "
    "if the program cannot be run, and 127 if it is not found.";

static const struct argp_option flags[] = {
    {"runs", 'n', "COUNT", 0, "Run each this often, from 1 to 100; the default is 3", 0},
    {"options", 'o', "TEXT", 0, "Set LOAM_OPTIONS for every run on Loam", 0},
    {"try", 't', "TEXT", 0, "Compare Loam with and without these options; may be repeated", 0},
    {"tune", TUNE, NULL, 0, "Search for the best options for time, memory and pauses", 0},
    {"json", 'j', NULL, 0, "Print the figures as JSON", 0},
    {0},
};

struct request {
    char **program;
    int runs;
    bool json, tune;
    const char *tries[MOST_TRIES + 1]; /* and then NULL */
    int try_count;
};

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case TUNE:
        request->tune = true;
        return 0;
    case 'n':
        request->runs = parse_flag_count(state, "--runs", arg, MOST_RUNS);
        return 0;
    case 'o':
        settings_take_flag(arg);
        return 0;
    case 't':
        if (request->try_count == MOST_TRIES)
            argp_error(state, "--try may be given at most %d times", MOST_TRIES);
        else
            request->tries[request->try_count++] = arg;
        return 0;
    case 'j':
        request->json = true;
        return 0;
    default:
        return parse_program(key, state, &request->program);
    }
}

static char *describe_failure(const struct trial *trial) {
    const char *colon = *trial->complaint ? ": " : "";
    return plain(
        WIFSIGNALED(trial->status)
            ? text("signal %d (%s)%s%s", WTERMSIG(trial->status),
                   strsignal(WTERMSIG(trial->status)), colon, trial->complaint)
            : text("exit status %d%s%s", WEXITSTATUS(trial->status), colon, trial->complaint));
}

/* Ends the process if the program uses neither libgc nor Loam. */
static struct trial warm_up(char **program) {
    fprintf(stderr, "warming up\n");
    struct trial trial = trial_run(program, "");
    bool explained = reach_explain(&trial.reach, program[0]);
    reach_free(&trial.reach);
    if (trial.reach.used || trial.made_heap) return trial;
    if (explained) exit(EXIT_FAILURE);
    int code = WIFEXITED(trial.status) ? WEXITSTATUS(trial.status) : 0;
    if (code >= EXIT_OWN_FAILURE && code <= EXIT_NOT_FOUND)
        error(code, 0, "cannot run '%s': %s", program[0], plain(trial.complaint));
    error(EXIT_FAILURE, 0, "'%s' neither loaded libgc.so.1 nor made a heap on Loam%s%s", program[0],
          trial.status ? ", and ended with " : "", trial.status ? describe_failure(&trial) : "");
    return trial;
}

static void choose_contenders(struct comparison *comparison, const char *const *tries, bool libgc) {
    if (libgc) comparison_enter(comparison, "libgc", NULL);
    if (libgc || *tries) comparison_enter(comparison, "loam", "");
    for (; *tries; tries++) comparison_enter(comparison, *tries, *tries);
    if (comparison->count) return;
    for (int id = 0; id < COLLECTOR_COUNT; id++) {
        char *option = text("collector=%s", collector_names[id]);
        comparison_enter(comparison, collector_names[id], option);
        free(option);
    }
}

static void run_once(char **program, struct contender *contender) {
    struct trial trial = trial_run(program, contender->options);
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

static void run_all(char **program, struct comparison *comparison) {
    bool terminal = isatty(STDERR_FILENO);
    int total = comparison->runs * comparison->count;
    for (int turn = 0; turn < total; turn++) {
        struct contender *contender = &comparison->contenders[turn % comparison->count];
        if (contender->failure) continue;
        fprintf(stderr, "run %d of %d: %s%s", turn + 1, total, contender->name,
                terminal ? "" : "\n");
        run_once(program, contender);
        if (terminal) fputs("\r\033[K", stderr);
    }
}

static void print_json(json_t *all) {
    json_dumpf(all, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(all);
}

static bool compare(const struct request *request, bool libgc) {
    static struct comparison comparison;
    comparison.runs = request->runs;
    choose_contenders(&comparison, request->tries, libgc);
    run_all(request->program, &comparison);
    if (request->json)
        print_json(comparison_as_json(&comparison));
    else
        comparison_print(&comparison);
    return comparison_warn(&comparison);
}

/* An option that makes the program fail is only passed over. */
static bool tune(const struct request *request, const struct trial *first) {
    static struct comparison heats = {.runs = 1}, final;
    tune_choose_candidates(&heats, request->tries, first->reach.used, first->memory);
    run_all(request->program, &heats);
    if (heats.contenders[0].failure) return comparison_warn(&heats);
    final.runs = request->runs > 1 ? request->runs : 2; /* to see how much they vary */
    tune_choose_finalists(&heats, &final);
    run_all(request->program, &final);
    if (request->json) {
        json_t *all = comparison_as_json(&final);
        json_object_set_new(all, "best", tune_as_json(&final));
        print_json(all);
    } else {
        comparison_print(&final);
        tune_print(&final);
    }
    comparison_warn(&final);
    return !final.contenders[0].failure;
}

int command_compare(int argc, char **argv) {
    const struct argp argp = {
        .options = flags, .parser = parse, .args_doc = "PROGRAM [ARGUMENT...]", .doc = about};
    struct request request = {.runs = DEFAULT_RUNS};
    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &request)) return EXIT_USAGE;
    settings_check("");
    for (int i = 0; i < request.try_count; i++) settings_check(request.tries[i]);

    trials_begin();
    struct trial first = warm_up(request.program);
    bool succeeded = request.tune ? tune(&request, &first) : compare(&request, first.reach.used);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
