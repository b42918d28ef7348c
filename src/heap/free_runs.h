/* Finds the lowest run of free pages that is long enough, in logarithmic time. A binary tree over
 * the pages says how long the runs in each part are, and is brought up to date only when asked. */
#pragma once

#include "heap/space.h"

/* Pages in [first, end) have been taken or given back. */
void free_runs_change(struct space *space, size_t first, size_t end);

/* The first page of that run. Those past the extent are free. Returns 0 for want of memory. */
size_t free_runs_find(struct space *space, size_t count);
