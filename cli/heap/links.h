/* What one object refers to, and what refers to it. */
#pragma once

#include "dominators.h"

struct link {
    const struct graph_edge *edge;
    uint32_t node;     /* at the other end */
    uint64_t retained; /* by that node */
    const char *text;  /* a preview of it or, failing that, of something that it retains; or NULL */
    bool is_own_text;
};

/* Those that retain the most come first, and weak ones last. Referrers are given no text. */
struct links {
    struct link *rows; /* for free() */
    size_t count, total;
};

/* Each gives at most `most` rows. */
struct links heap_referrers(const struct graph *graph, const struct dominators *tree, uint32_t node,
                            size_t most);
struct links heap_references(const struct graph *graph, const struct dominators *tree,
                             uint32_t node, size_t most);

/* The text that the snapshot kept of a node, or NULL. */
const char *heap_preview(const struct graph *graph, uint32_t node);
