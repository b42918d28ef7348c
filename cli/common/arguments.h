/* What the subcommands' argp parsers share. A mistake ends the process with a message. */
#pragma once

#include <argp.h>

/* Handles the keys of a command that ends in PROGRAM [ARGUMENT...], under ARGP_IN_ORDER. Returns
 * ARGP_ERR_UNKNOWN for any other. */
error_t parse_program(int key, struct argp_state *state, char ***program);

/* Reads a flag's number, from 1 to `most`. */
int parse_flag_count(const struct argp_state *state, const char *flag, const char *arg, int most);
