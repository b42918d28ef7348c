/* One measured run of a program, for `loam compare`. A failure of this process's own ends it. */
#pragma once

#include "common/drop_in.h"

#include <stdbool.h>
#include <stdint.h>

struct trial {
    int status;                       /* as from wait() */
    double time, memory, worst_pause; /* nanoseconds and bytes; a pause that is not known is NAN */
    uint64_t output;                  /* a hash of what it wrote to standard output */
    bool made_heap;                   /* it, or a child */
    struct reach reach;               /* for the caller to free */
    char complaint[256];              /* the last line of its standard error */
};

/* Makes a scratch folder, which goes when the process ends, and settles what the input will be. */
void trials_begin(void);

/* Runs on Loam with these options added to LOAM_OPTIONS or, if they are NULL, on the system's
 * libgc. A signal that would end this process ends the program first. */
struct trial trial_run(char **program, const char *options);
