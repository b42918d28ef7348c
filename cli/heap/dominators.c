/* Lengauer and Tarjan's algorithm with path compression, which takes O(E log N) on any graph.
 * Nothing recurses, since a list is as deep as it is long. A vertex is a node's number in a
 * depth-first search, counted from 1 so that 0 means none. */
#include "dominators.h"

#include <error.h>
#include <stdlib.h>

void heap_need_memory(bool got) {
    if (!got) error(EXIT_FAILURE, 0, "the snapshot is too large: out of memory");
}

void *heap_array(size_t count, size_t size) {
    void *array = calloc(count ? count : 1, size);
    heap_need_memory(array != NULL);
    return array;
}

struct vertex {
    uint32_t node, parent;
    uint32_t semi, dominator;
    uint32_t ancestor, best;      /* in the forest of the vertices done so far */
    uint32_t bucket, next_waiter; /* those whose semidominator this is */
    uint32_t sources_end;         /* its sources start where those of the one before it end */
};

struct solver {
    const struct graph *graph;
    struct vertex *vertices;
    uint32_t count;
    uint32_t *vertex_of; /* by node */
    uint32_t *sources;
    uint32_t *scratch; /* one for each vertex */
};

static uint32_t discover(struct solver *solver, uint32_t node, uint32_t parent) {
    uint32_t v = solver->vertex_of[node] = ++solver->count;
    solver->vertices[v] = (struct vertex){.node = node, .parent = parent, .semi = v, .best = v};
    solver->scratch[v] = graph_first_edge(solver->graph, node);
    return v;
}

/* `scratch` holds each vertex's next edge. This also counts sources. */
static void search(struct solver *solver) {
    for (uint32_t v = discover(solver, 0, 0); v;) {
        if (solver->scratch[v] == graph_node(solver->graph, solver->vertices[v].node)->edges_end) {
            v = solver->vertices[v].parent;
            continue;
        }
        const struct graph_edge *edge = graph_edge(solver->graph, solver->scratch[v]++);
        if (edge->type == EDGE_WEAK) continue;
        if (!solver->vertex_of[edge->to]) v = discover(solver, edge->to, v);
        solver->vertices[solver->vertex_of[edge->to]].sources_end++;
    }
}

static void list_sources(struct solver *solver) {
    struct vertex *vertices = solver->vertices;
    uint32_t total = 0;
    for (uint32_t v = 1; v <= solver->count; v++) {
        uint32_t count = vertices[v].sources_end;
        vertices[v].sources_end = total;
        total += count;
    }
    solver->sources = heap_array(total, sizeof *solver->sources);
    for (uint32_t v = 1; v <= solver->count; v++) {
        FOR_EACH_EDGE (index, solver->graph, vertices[v].node) {
            const struct graph_edge *edge = graph_edge(solver->graph, index);
            if (edge->type != EDGE_WEAK)
                solver->sources[vertices[solver->vertex_of[edge->to]].sources_end++] = v;
        }
    }
}

/* The vertex with the least semidominator on the way up the forest from `v`. */
static uint32_t evaluate(struct solver *solver, uint32_t v) {
    struct vertex *vertices = solver->vertices;
    size_t depth = 0;
    for (uint32_t u = v; vertices[vertices[u].ancestor].ancestor; u = vertices[u].ancestor)
        solver->scratch[depth++] = u;
    while (depth) {
        struct vertex *below = &vertices[solver->scratch[--depth]];
        const struct vertex *above = &vertices[below->ancestor];
        if (vertices[above->best].semi < vertices[below->best].semi) below->best = above->best;
        below->ancestor = above->ancestor;
    }
    return vertices[v].best;
}

static void find_dominators(struct solver *solver) {
    struct vertex *vertices = solver->vertices;
    for (uint32_t w = solver->count; w > 1; w--) {
        struct vertex *vertex = &vertices[w], *parent = &vertices[vertex->parent];
        for (uint32_t i = vertices[w - 1].sources_end; i < vertex->sources_end; i++) {
            uint32_t semi = vertices[evaluate(solver, solver->sources[i])].semi;
            if (semi < vertex->semi) vertex->semi = semi;
        }
        vertex->next_waiter = vertices[vertex->semi].bucket;
        vertices[vertex->semi].bucket = w;
        vertex->ancestor = vertex->parent;
        for (uint32_t v = parent->bucket; v; v = vertices[v].next_waiter) {
            uint32_t u = evaluate(solver, v);
            vertices[v].dominator = vertices[u].semi < vertices[v].semi ? u : vertex->parent;
        }
        parent->bucket = 0;
    }
    for (uint32_t w = 2; w <= solver->count; w++)
        if (vertices[w].dominator != vertices[w].semi)
            vertices[w].dominator = vertices[vertices[w].dominator].dominator;
}

/* A dominator's vertex is lower than those that it dominates, so one pass down counts subtrees and
 * one pass up places them. `scratch` holds a vertex's count, and then its place. */
static struct dominated *lay_out(struct solver *solver) {
    const struct vertex *vertices = solver->vertices;
    uint32_t *scratch = solver->scratch;
    struct dominated *places = heap_array(solver->count, sizeof *places);
    for (uint32_t v = 1; v <= solver->count; v++) scratch[v] = 1;
    for (uint32_t v = solver->count; v > 1; v--) scratch[vertices[v].dominator] += scratch[v];
    scratch[1] = 0;
    places[0].end = 1;
    for (uint32_t v = 2; v <= solver->count; v++) {
        uint32_t parent = scratch[vertices[v].dominator], place = places[parent].end;
        places[parent].end += scratch[v];
        places[place] = (struct dominated){0, vertices[v].node, parent, place + 1};
        scratch[v] = place;
    }
    for (uint32_t place = solver->count; place-- > 0;) {
        places[place].retained += graph_node(solver->graph, places[place].node)->size;
        if (place) places[places[place].parent].retained += places[place].retained;
    }
    return places;
}

struct dominators heap_dominators(const struct graph *graph) {
    size_t room = graph->nodes.count + 1;
    struct solver solver = {.graph = graph,
                            .vertices = heap_array(room, sizeof *solver.vertices),
                            .vertex_of = heap_array(room, sizeof *solver.vertex_of),
                            .scratch = heap_array(room, sizeof *solver.scratch)};
    search(&solver);
    list_sources(&solver);
    free(solver.vertex_of);
    find_dominators(&solver);
    free(solver.sources);
    struct dominators tree = {lay_out(&solver), solver.count};
    free(solver.vertices);
    free(solver.scratch);
    return tree;
}
