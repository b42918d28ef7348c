/* The dominator tree of a snapshot's strong edges. A node dominates those that cannot be reached
 * from the top without it, and its retained size is what would be freed with it. */
#pragma once

#include "inspect/snapshot_graph.h"

/* The tree is in preorder: a node's subtree takes the places from its own up to its `end`. */
struct dominated {
    uint64_t retained;
    uint32_t node;
    uint32_t parent, end; /* places */
};

struct dominators {
    struct dominated *places; /* for free() */
    uint32_t count;           /* of the nodes that the top reaches */
};

struct dominators heap_dominators(const struct graph *graph);

#define FOR_EACH_CHILD(child, tree, place)                                                         \
    for (uint32_t child = (place) + 1; (child) < (tree)->places[place].end;                        \
         (child) = (tree)->places[child].end)

/* Ends the process with a message unless `got`. */
void heap_need_memory(bool got);

/* calloc(), likewise. */
void *heap_array(size_t count, size_t size);
