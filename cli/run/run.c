/* loam run: runs a program that was built for libgc on the drop-in. */
#include "commands.h"
#include "common/arguments.h"
#include "common/child.h"
#include "common/drop_in.h"
#include "common/settings.h"
#include "ending.h"

#include "inspect/output.h"
#include "runtime/snapshots.h"

#include <errno.h>
#include <error.h>
#include <stdlib.h>
#include <unistd.h>

static const char about[] =
    "Run a program that uses libgc.so.1, and its children, on Loam instead."
    "\vExamples:\n"
    "  loam run guile script.scm\n"
    "  loam run --options 'max-heap=1g, pause=1ms' w3m -dump page.html\n"
    "  loam run --trace gc.json guile script.scm\n"
    "  loam run --snapshot app.heapsnapshot --snapshot-signal USR2 guile server.scm\n\n"
    "The exit status is the program's, and signals are passed on to it. Otherwise it is 2 for a "
    "mistake in the arguments or options, 125 if loam itself fails, 126 if the program cannot be "
    "run, and 127 if it is not found.";

enum { SNAPSHOT_SIGNAL = 256, SNAPSHOT_ON_OOM, PREVIEWS };

static const struct argp_option flags[] = {
    {"options", 'o', "TEXT", 0, "Set LOAM_OPTIONS; `loam options` lists them", 0},
    {"trace", 't', "FILE", 0, "Record a trace, for `loam report` or Perfetto", 0},
    {"snapshot", 's', "FILE", 0, "Write a heap snapshot at exit, for `loam heap` or DevTools", 0},
    {"snapshot-signal", SNAPSHOT_SIGNAL, "SIGNAL", 0, "Write a numbered one at each SIGNAL", 0},
    {"snapshot-on-oom", SNAPSHOT_ON_OOM, NULL, 0, "Write one when the heap is exhausted", 0},
    {"previews", PREVIEWS, NULL, 0, "Keep the start of the objects' text in snapshots", 0},
    {0},
};

struct request {
    char **program;
    const char *trace, *snapshot, *snapshot_signal;
    bool snapshot_on_oom, previews;
};

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case 'o':
        settings_take_flag(arg);
        return 0;
    case 't':
        if (!*arg) argp_error(state, "--trace needs a file name");
        request->trace = arg;
        return 0;
    case 's':
        if (!*arg) argp_error(state, "--snapshot needs a file name");
        request->snapshot = arg;
        return 0;
    case SNAPSHOT_SIGNAL:
        request->snapshot_signal = arg;
        return 0;
    case SNAPSHOT_ON_OOM:
        request->snapshot_on_oom = true;
        return 0;
    case PREVIEWS:
        request->previews = true;
        return 0;
    default:
        return parse_program(key, state, &request->program);
    }
}

static void clear_snapshot(const char *file) {
    if (!output_clear(file))
        error(EXIT_OWN_FAILURE, 0, "cannot create the snapshot %s: %s", file,
              output_problem(errno));
}

/* libgc's kinds say nothing of their objects, so the flags also ask for sites. */
static void set_snapshots(const struct request *request) {
    if (request->snapshot || request->snapshot_signal || request->snapshot_on_oom)
        settings_suggest("sites");
    if (request->snapshot_on_oom) settings_add("snapshot-on-oom");
    if (request->previews) settings_add("previews");
    if (request->snapshot_signal) {
        char option[64];
        snprintf(option, sizeof option, "snapshot-signal='%.32s'", request->snapshot_signal);
        settings_add(option);
    }
    struct config config = settings_read();
    const char *file = request->snapshot ? request->snapshot : config.snapshot;
    if (*file) {
        settings_add_file("snapshot", file);
        clear_snapshot(file);
    }
    char old[PATH_MAX];
    const char *stem = *file ? file : DEFAULT_SNAPSHOT;
    if (config.snapshot_on_oom && snapshot_of_exhaustion(stem, old)) clear_snapshot(old);
    if (!config.snapshot_signal) return;
    for (unsigned n = 1; snapshot_numbered(stem, n, old) && access(old, F_OK) == 0; n++)
        clear_snapshot(old);
}

/* Returns the settings that the program will see. */
static struct config set_options(const struct request *request) {
    set_snapshots(request);
    struct config config = settings_read();
    const char *trace = request->trace ? request->trace : config.trace;
    if (!*trace) return config;
    settings_add_file("trace", trace);
    if (!output_clear(trace))
        error(EXIT_OWN_FAILURE, 0, "cannot create the trace %s: %s", trace, output_problem(errno));
    return settings_read();
}

int command_run(int argc, char **argv) {
    const struct argp argp = {
        .options = flags, .parser = parse, .args_doc = "PROGRAM [ARGUMENT...]", .doc = about};
    struct request request = {0};
    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &request)) return EXIT_USAGE;
    struct config config = set_options(&request);
    drop_in_enable();

    drop_in_watch();
    struct ending ending;
    bool started = child_run(request.program, &ending);
    int cause = errno;
    struct reach reach = drop_in_reach();

    const char *name = request.program[0];
    if (!started) {
        error(0, cause, "cannot run '%s'", name);
        return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    if (*config.trace) ending_complete_trace(&ending, config.trace);
    bool lacks_snapshot = *config.snapshot && access(config.snapshot, F_OK) != 0;
    /* A program that holds the first release of Loam leaves no mark. */
    reach.made_heap |= access(config.trace, F_OK) == 0 || access(config.snapshot, F_OK) == 0;
    bool explained = reach_explain(&reach, name);
    if (lacks_snapshot && (reach.used || reach.made_heap))
        ending_explain_snapshot(&ending, name);
    else if (!explained && !reach.used && !reach.made_heap)
        error(0, 0,
              "'%s' never loaded libgc.so.1, so it did not run on the drop-in. If it starts a "
              "program that uses libgc, put `loam run` directly before that one",
              name);
    reach_free(&reach);
    child_mirror(ending.status);
}
