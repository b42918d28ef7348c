/* What `loam run` adds for a program that ended without running its exit handlers. */
#pragma once

#include "common/child.h"

/* If the trace is that process's own and has no end, adds when and how the process ended. */
void ending_complete_trace(const struct ending *ending, const char *trace);

/* Says why there is no snapshot from the exit, and how else to get one. */
void ending_explain_snapshot(const struct ending *ending, const char *program);
