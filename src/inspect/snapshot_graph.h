/* A heap snapshot as plain data: what the library writes, and what `loam heap` reads back.
 *
 * Node 0 is the top. Its edges lead to the named roots, each labelled with the root's sort. Every
 * other node is an object. All of it is in mapped memory, so it can grow in a stop. */
#pragma once

#include "heap/registry.h"

enum { SNAPSHOT_VERSION = 1 };

/* A file gives a node's place as a multiple of its field count, which viewers keep in 32 bits. */
enum { NODE_FIELDS = 7, EDGE_FIELDS = 3, PREVIEW_FIELDS = 2 };
enum { MOST_NODES = 500000000, MOST_EDGES = 1000000000 };

/* These are V8's numbers for object, native and synthetic. */
enum node_type {
    NODE_NAMED = 3,
    NODE_UNNAMED = 8, /* its name is a kind and a size, then perhaps SITE_PREFIX and a site */
    NODE_ROOT = 9,
};

#define SITE_PREFIX " from "
#define FRAME_JOINT " < " /* between a site's frames, of which the innermost is first */

/* And these for element, property, internal, hidden and weak. */
enum edge_type {
    EDGE_EXACT_INDEX = 1,
    EDGE_EXACT_NAME = 2,
    EDGE_CONSERVATIVE_NAME = 3,
    EDGE_CONSERVATIVE_INDEX = 4,
    EDGE_WEAK = 6,
};

/* The sorts of root that come and go with a thread's calls. */
#define SORT_STACK "stack"
#define SORT_LOCALS "locals"

struct graph_node {
    uint64_t size;
    uint32_t name, id;
    uint32_t edges_end; /* its edges start where those of the node before it end */
    uint32_t type;
};

struct graph_edge {
    uint32_t to;
    uint32_t label; /* a number or a string, by type */
    uint32_t type;
};

/* Text from inside an object. */
struct graph_preview {
    uint32_t node, text;
};

struct graph {
    struct vec nodes, edges;
    struct vec previews;     /* in order of node */
    struct vec text, starts; /* char; size_t, for each string */
    struct registry known;   /* struct entry, keyed by a string's hash; `extra` is its index */
    uint32_t heap;           /* a string: graphs that agree on it agree on ids */
    uint32_t program;        /* a string */
    bool failed;             /* for want of memory */
};

static inline struct graph_node *graph_node(const struct graph *graph, size_t index) {
    return &VEC_AT(&graph->nodes, struct graph_node, index);
}

static inline struct graph_edge *graph_edge(const struct graph *graph, size_t index) {
    return &VEC_AT(&graph->edges, struct graph_edge, index);
}

static inline uint32_t graph_first_edge(const struct graph *graph, size_t node) {
    return node ? graph_node(graph, node - 1)->edges_end : 0;
}

#define FOR_EACH_EDGE(index, graph, node)                                                          \
    for (uint32_t index = graph_first_edge(graph, node);                                           \
         (index) < graph_node(graph, node)->edges_end; (index)++)

static inline const char *graph_string(const struct graph *graph, size_t index) {
    return (char *)graph->text.items + VEC_AT(&graph->starts, size_t, index);
}

static inline const char *graph_name(const struct graph *graph, size_t node) {
    return graph_string(graph, graph_node(graph, node)->name);
}

static inline bool edge_has_index(const struct graph_edge *edge) {
    return edge->type == EDGE_EXACT_INDEX || edge->type == EDGE_CONSERVATIVE_INDEX;
}

static inline bool edge_is_conservative(const struct graph_edge *edge) {
    return edge->type == EDGE_CONSERVATIVE_NAME || edge->type == EDGE_CONSERVATIVE_INDEX;
}

/* The length of a node's name without its site. */
size_t graph_plain_length(const struct graph *graph, size_t node);

/* Both return the string's index, or set `failed`. The text must not be the graph's own. */
uint32_t graph_add_string(struct graph *graph, const char *text, size_t length);
uint32_t graph_intern(struct graph *graph, const char *text);

/* FNV-1a. */
uint64_t hash_bytes(const void *bytes, size_t count);

void graph_free(struct graph *graph);

/* ---- inspect/snapshot_write.c ---- */

/* Writes V8's .heapsnapshot format. Returns 0 or an errno. */
int graph_write(const struct graph *graph, int fd);
