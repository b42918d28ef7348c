/* The extent of stacks, for threads that run on their own and for those that do not. */
#pragma once

#include <stdbool.h>

struct extent {
    char *low, *high;
};

static inline bool extent_holds(struct extent extent, const void *address) {
    return (const char *)address >= extent.low && (const char *)address < extent.high;
}

typedef void range_fn(void *arg, char *start, char *end);

/* The stack that the system gave the calling thread, whichever it runs on now. For the main thread
 * `low` is as far as it may grow, and no file is read. May use malloc, and calls os_tls_self(). */
bool os_own_stack(struct extent *stack);

/* The lowest address of a thread's own stack that may hold data; all from there to `high` is
 * readable. It is below `low` if the main thread has raised its limit and used it. Takes no lock.
 */
char *os_stack_low_water(struct extent stack);

/* The calling thread's signal stack if it is running on it, or an empty extent. Signal-safe. */
struct extent os_active_signal_stack(void);

/* For a stack that nobody declared, whose top may be `guess`: reports all that may be frames, from
 * `in_use` up. That leaves out blank pages, and ends at one that cannot be read or is Loam's. Takes
 * no lock. */
void os_each_used_range(char *in_use, char *guess, range_fn *report, void *arg);
