/* loam options: prints the library's own help for its options. */
#include "commands.h"

#include <loam/loam.h>

#include <argp.h>
#include <stdio.h>
#include <stdlib.h>

int command_options(int argc, char **argv) {
    const struct argp argp = {.doc = "List the collector's options, with their defaults."};
    if (argp_parse(&argp, argc, argv, 0, NULL, NULL)) return EXIT_USAGE;
    fputs(loam_options_help(), stdout);
    return EXIT_SUCCESS;
}
