#include "inspect/path.h"

#include <stdlib.h>
#include <string.h>

static bool is_passing(const struct graph *graph, const struct graph_edge *to_root) {
    const char *sort = edge_has_index(to_root) ? "" : graph_string(graph, to_root->label);
    return strcmp(sort, SORT_STACK) == 0 || strcmp(sort, SORT_LOCALS) == 0;
}

struct search {
    const struct graph *graph;
    struct arrival *arrivals;
    uint32_t *queue;
    size_t head, tail;
};

static void follow(struct search *search, uint32_t from, uint32_t index) {
    const struct graph_edge *edge = graph_edge(search->graph, index);
    if (edge->type == EDGE_WEAK || !edge->to || search->arrivals[edge->to].edge) return;
    search->arrivals[edge->to] = (struct arrival){from, index + 1};
    search->queue[search->tail++] = edge->to;
}

static void search_from_roots(struct search *search, bool passing) {
    const struct graph *graph = search->graph;
    FOR_EACH_EDGE (index, graph, 0)
        if (is_passing(graph, graph_edge(graph, index)) == passing) follow(search, 0, index);
    while (search->head < search->tail) {
        uint32_t node = search->queue[search->head++];
        FOR_EACH_EDGE (index, graph, node) follow(search, node, index);
    }
}

struct arrival *path_search(const struct graph *graph) {
    struct search search = {.graph = graph,
                            .arrivals = calloc(graph->nodes.count, sizeof *search.arrivals),
                            .queue = calloc(graph->nodes.count, sizeof *search.queue)};
    if (search.arrivals && search.queue) {
        search_from_roots(&search, false);
        search_from_roots(&search, true);
    } else {
        free(search.arrivals);
        search.arrivals = NULL;
    }
    free(search.queue);
    return search.arrivals;
}

/* Sites do not count, since it is chance which cells were sampled. */
static bool are_alike(const struct graph *graph, const struct graph_edge *a,
                      const struct graph_edge *b) {
    if (a->type != b->type || a->label != b->label) return false;
    size_t length = graph_plain_length(graph, a->to);
    return length == graph_plain_length(graph, b->to) &&
           memcmp(graph_name(graph, a->to), graph_name(graph, b->to), length) == 0;
}

/* Moves `node` up past the step that leads to it. False at a root. */
static bool step_back(const struct graph *graph, const struct arrival *arrivals, uint32_t *node,
                      struct path_step *step) {
    *step = (struct path_step){graph_edge(graph, arrivals[*node].edge - 1), 0};
    while (arrivals[*node].from &&
           are_alike(graph, step->edge, graph_edge(graph, arrivals[*node].edge - 1))) {
        *node = arrivals[*node].from;
        step->times++;
    }
    return step->times > 0;
}

void path_to(const struct graph *graph, const struct arrival *arrivals, uint32_t node,
             struct path *path) {
    struct path_step step;
    size_t total = 0;
    for (uint32_t at = node; step_back(graph, arrivals, &at, &step);) total++;
    path->count = total < PATH_STEPS ? total : PATH_STEPS;
    path->omitted = total - path->count;
    while (step_back(graph, arrivals, &node, &step)) {
        if (--total < PATH_STEPS / 2)
            path->steps[total] = step;
        else if (total >= PATH_STEPS / 2 + path->omitted)
            path->steps[total - path->omitted] = step;
    }
    path->root = node;
}

static void print_part(FILE *out, const char *start, const char *end) {
    for (const unsigned char *at = (const unsigned char *)start; (const char *)at < end; at++) {
        bool c1 = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        at += c1;
        if (c1 || *at < ' ' || *at == 0x7f)
            fprintf(out, "\\x%02x", *at);
        else
            putc(*at, out);
    }
}

void print_name(FILE *out, const char *name) {
    print_part(out, name, name + strlen(name));
}

void print_node(FILE *out, const struct graph *graph, size_t node) {
    enum { FRAMES = 3 };
    const char *name = graph_name(graph, node), *end = name + graph_plain_length(graph, node);
    for (int i = 0; i < FRAMES && *end; i++) {
        const char *joint = strstr(end + 1, FRAME_JOINT);
        end = joint ? joint : end + strlen(end);
    }
    print_part(out, name, end);
}

void print_label(FILE *out, const struct graph *graph, const struct graph_edge *edge) {
    if (edge_has_index(edge))
        fprintf(out, "[%u]", edge->label);
    else
        print_name(out, graph_string(graph, edge->label));
}

void path_print(FILE *out, const struct graph *graph, const struct path *path, int indent) {
    fprintf(out, "%*s", indent, "");
    print_name(out, graph_name(graph, path->root));
    putc('\n', out);
    for (size_t i = 0; i < path->count; i++) {
        const struct graph_edge *edge = path->steps[i].edge;
        if (path->omitted && i == PATH_STEPS / 2)
            fprintf(out, "%*s  ... %zu more ...\n", indent, "", path->omitted);
        fprintf(out, "%*s  ", indent, "");
        print_label(out, graph, edge);
        fputs(" -> ", out);
        print_node(out, graph, edge->to);
        if (path->steps[i].times > 1) fprintf(out, " (%zu times)", path->steps[i].times);
        fputs(edge_is_conservative(edge) ? " (conservative)\n" : "\n", out);
    }
}
