/* The loam command: picks a subcommand, and leaves the rest of the arguments to it. */
#include "commands.h"

#include <loam/loam.h>

#include <argp.h>
#include <errno.h>
#include <error.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *argp_program_version = "loam " LOAM_VERSION;

static const struct command {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", command_run, "Run a program built for libgc on Loam"},
    {"report", command_report, "Explain and draw a trace"},
    {"compare", command_compare, "Measure a program under each collector"},
    {"heap", command_heap, "Show what holds the memory in a heap snapshot"},
    {"options", command_options, "List the collector's options"},
};

enum { COMMANDS = sizeof commands / sizeof *commands };

static const char about[] = "Loam is a garbage collector for C, and a drop-in for Boehm's libgc."
                            "\vExamples:\n"
                            "  loam run guile script.scm\n"
                            "  loam run --options 'max-heap=1g' w3m -dump page.html\n"
                            "  loam run --trace gc.json guile script.scm\n"
                            "  loam report gc.json -o gc.html\n"
                            "  loam compare guile script.scm\n"
                            "  loam run --help";

struct choice {
    const struct command *command;
    int index; /* of its name in argv */
};

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct choice *choice = state->input;
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr,
                        ARGP_HELP_SHORT_USAGE | ARGP_HELP_DOC | ARGP_HELP_LONG |
                            ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG) return ARGP_ERR_UNKNOWN;
    for (const struct command *command = commands; command < commands + COMMANDS; command++)
        if (strcmp(arg, command->name) == 0) *choice = (struct choice){command, state->next - 1};
    if (!choice->command) argp_error(state, "unknown command '%s'", arg);
    state->next = state->argc;
    return 0;
}

int main(int argc, char **argv) {
    argv[0] = program_invocation_name = program_invocation_short_name;
    argp_err_exit_status = EXIT_USAGE;

    /* argp lists the commands as if they were options. */
    struct argp_option listing[COMMANDS + 3] = {{.doc = "Commands:"}};
    for (int i = 0; i < COMMANDS; i++)
        listing[i + 1] = (struct argp_option){.name = commands[i].name,
                                              .flags = OPTION_DOC | OPTION_NO_USAGE,
                                              .doc = commands[i].summary};
    listing[COMMANDS + 1] = (struct argp_option){.doc = "Options:", .group = -1};
    const struct argp argp = {
        .options = listing, .parser = parse, .args_doc = "COMMAND [ARGUMENT...]", .doc = about};
    struct choice choice = {0};
    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &choice) || !choice.command)
        return EXIT_USAGE;

    static char name[32];
    snprintf(name, sizeof name, "loam %s", choice.command->name);
    argv[choice.index] = name;
    int status = choice.command->main(argc - choice.index, argv + choice.index);
    if (fflush(stdout) != 0 || ferror(stdout))
        error(EXIT_FAILURE, errno, "cannot write the output");
    return status;
}
