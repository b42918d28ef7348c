/* Taking a snapshot, in two steps. The capture copies the heap's shape while the world is stopped.
 * Naming needs files and malloc, so it comes afterwards, and no longer looks at the heap. */
#pragma once

#include "inspect/sites.h"
#include "inspect/snapshot_graph.h"
#include "os/os.h"

enum { ROOT_UNCOLLECTABLE = ROOT_FINALIZER + 1, ROOT_PUSHED, ROOT_TYPES };

struct named_root {
    uint32_t node;
    unsigned type;
    int thread_id;
    uint32_t file; /* of static data: a string */
};

/* A link, before it has its place among its source's edges. */
struct loose_edge {
    uint32_t from;
    struct graph_edge edge;
};

/* A root's slot, which may turn out to be a variable with a name. */
struct root_slot {
    const void *address;
    size_t link;
};

/* Zero it, and set the first group of fields. */
struct snapshot {
    loam_heap *heap;
    const struct registry *sites;
    uint32_t last_number;                    /* counts the objects that have been given ids */
    bool remembers_ids;                      /* for later snapshots */
    const char *wanted;                      /* NULL, or a cell whose node is to be found */
    void (*push_roots)(loam_tracer *tracer); /* NULL, or reports the roots of type ROOT_PUSHED */

    uint32_t wanted_node; /* 0 if it is unreachable */
    bool too_large;
    struct graph graph;
    struct symbols symbols;

    /* From the capture to the naming. Until then a node's `edges_end` holds its site. */
    struct vec roots, links, root_slots;
    struct vec site_copies; /* struct site */
};

/* In a stop, with the roots held. Takes a struct snapshot. */
void snapshot_capture(void *arg);

/* Completes the graph, unless it has failed. */
void snapshot_name(struct snapshot *snapshot);

void snapshot_free(struct snapshot *snapshot);
