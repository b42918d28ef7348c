#include "arguments.h"

#include <stdlib.h>

error_t parse_program(int key, struct argp_state *state, char ***program) {
    switch (key) {
    case ARGP_KEY_ARG: /* all that follows is the program's */
        *program = state->argv + state->next - 1;
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no program was named");
        return EINVAL;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int parse_flag_count(const struct argp_state *state, const char *flag, const char *arg, int most) {
    char *rest;
    long count = strtol(arg, &rest, 10);
    if (*rest || count < 1 || count > most)
        argp_error(state, "%s takes a number from 1 to %d, not '%s'", flag, most, arg);
    return (int)count;
}
