/* Why a node is alive: the shortest chain of strong edges from a named root. A chain from a stack
 * or a local root is taken only where there is no other, since those hold things in passing. */
#pragma once

#include "inspect/snapshot_graph.h"

#include <stdio.h>

/* For each node, how it was first reached. */
struct arrival {
    uint32_t from, edge; /* `edge` is an index plus one, or 0 if it was not reached */
};

/* Returns an array for free(), or NULL for want of memory. */
struct arrival *path_search(const struct graph *graph);

enum { PATH_STEPS = 24 };

struct path {
    uint32_t root;
    size_t count;
    size_t omitted; /* steps left out of a long path, after the first half of those below */
    struct path_step {
        const struct graph_edge *edge;
        size_t times; /* in a row, with the same label and name */
    } steps[PATH_STEPS];
};

/* The node was reached, and is not the top. */
void path_to(const struct graph *graph, const struct arrival *arrivals, uint32_t node,
             struct path *path);

/* A line for the root and one for each step, each after `indent` spaces. */
void path_print(FILE *out, const struct graph *graph, const struct path *path, int indent);

/* Prints a name with its control characters escaped, so that a terminal shows it as text. */
void print_name(FILE *out, const char *name);

/* Likewise a node's name, with only the innermost frames of its site; and an edge's label. */
void print_node(FILE *out, const struct graph *graph, size_t node);
void print_label(FILE *out, const struct graph *graph, const struct graph_edge *edge);
