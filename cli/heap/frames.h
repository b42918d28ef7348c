/* Choosing which frames of each allocation site count. */
#pragma once

#include "inspect/snapshot_graph.h"

enum { MOST_SKIPS = 64 };

struct frame_filter {
    const char *skips[MOST_SKIPS]; /* patterns, as for fnmatch(), of wrappers */
    size_t skip_count;
    size_t depth; /* 0 for all */
};

/* Renames the sampled objects. Each site loses its innermost frames while they are wrappers, though
 * never its last, and then those beyond the depth. */
void heap_filter_frames(struct graph *graph, const struct frame_filter *filter);
