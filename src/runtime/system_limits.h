/* How large the system lets a heap be. The machine, the cgroup and the resource limits can all
 * change while a program runs, and asking takes some dozens of system calls. */
#pragma once

#include "heap/space.h"
#include "os/os.h"

/* The heap lock guards it. */
struct system_limits {
    size_t most;        /* the heap may not exceed this */
    size_t comfortable; /* beyond this, it should keep little garbage */
    struct memory_limits cgroup;

    size_t next_size;        /* they are read again when the heap outgrows this, */
    uint64_t next_time;      /* or at this time, */
    uint64_t next_allocated; /* which is not looked at until so much has been allocated */
};

/* No limits, until the heap has grown: a small program never asks. */
void system_limits_init(struct system_limits *limits);

/* Whether they should be read before the heap grows by `more`. */
bool system_limits_are_stale(struct system_limits *limits, const struct space *space, size_t more);

void system_limits_read(struct system_limits *limits, const struct space *space, size_t more);
