/* loam run: runs a program that was built for libgc on the drop-in. */
#include "child.h"
#include "commands.h"
#include "drop_in.h"
#include "settings.h"

#include "inspect/output.h"

#include <argp.h>
#include <argz.h>
#include <errno.h>
#include <error.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char about[] =
    "Run a program that uses libgc.so.1, and its children, on Loam instead."
    "\vExamples:\n"
    "  loam run guile script.scm\n"
    "  loam run --options 'max-heap=1g, pause=1ms' w3m -dump page.html\n"
    "  loam run --trace gc.json guile script.scm\n\n"
    "The exit status is the program's, and signals are passed on to it. Otherwise it is 2 for a "
    "mistake in the arguments or options, 125 if loam itself fails, 126 if the program cannot be "
    "run, and 127 if it is not found.";

static const struct argp_option flags[] = {
    {"options", 'o', "TEXT", 0, "Set LOAM_OPTIONS; `loam options` lists them", 0},
    {"trace", 't', "FILE", 0, "Record a trace, for `loam report` or Perfetto", 0},
    {0},
};

struct request {
    char **program;
    char *options; /* an argz vector of every --options */
    size_t options_size;
    const char *trace;
};

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case 'o':
        return argz_add(&request->options, &request->options_size, arg);
    case 't':
        if (!*arg) argp_error(state, "--trace needs a file name");
        request->trace = arg;
        return 0;
    case ARGP_KEY_ARG: /* all that follows is the program's */
        request->program = state->argv + state->next - 1;
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no program was named");
        return EINVAL;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* Returns the settings that the program will see. */
static struct config set_options(struct request *request) {
    if (request->options) {
        argz_stringify(request->options, request->options_size, ',');
        settings_replace(request->options);
        free(request->options);
    }
    struct config config = settings_read();
    const char *trace = request->trace ? request->trace : config.trace;
    if (!*trace) return config;
    settings_add_trace(trace);
    if (!output_clear(trace))
        error(EXIT_OWN_FAILURE, 0, "cannot create the trace %s: %s", trace, output_problem(errno));
    return settings_read();
}

/* A program that is linked with Loam itself needs no drop-in. */
static bool left_a_trace(const struct config *config) {
    struct stat file;
    return stat(config->trace, &file) == 0 && file.st_size > 0;
}

int command_run(int argc, char **argv) {
    const struct argp argp = {
        .options = flags, .parser = parse, .args_doc = "PROGRAM [ARGUMENT...]", .doc = about};
    struct request request = {0};
    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &request)) return EXIT_USAGE;
    struct config config = set_options(&request);
    drop_in_enable();

    drop_in_watch();
    int status;
    bool started = child_run(request.program, &status);
    int cause = errno;
    bool loaded = drop_in_was_loaded();

    const char *name = request.program[0];
    if (!started) {
        error(0, cause, "cannot run '%s'", name);
        return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    if (!loaded && !left_a_trace(&config))
        error(0, 0, "'%s' never loaded libgc.so.1, so it did not run on the drop-in", name);
    child_mirror(status);
}
