/* Running a program so that, to whoever started this process, it seems to be this process. */
#pragma once

#include <stdbool.h>

struct ending {
    int process, status; /* as from wait() */
    long peak_resident;  /* bytes: the most of it, or of a child that it waited for */
};

/* Runs argv[0], found through PATH, and passes on to it the signals that this process is sent.
 * Returns true with how it ended, or false with errno if it could not be started. Signals stay
 * blocked afterwards, so that the caller can tidy up. */
bool child_run(char **argv, struct ending *ending);

/* Ends this process in the way that a wait status describes: by that exit code, or that signal. */
__attribute__((noreturn)) void child_mirror(int status);
