#include "links.h"

#include "os/os.h"

#include <stdlib.h>

static int against_preview(const void *key, const void *item) {
    uint32_t node = *(const uint32_t *)key, other = ((const struct graph_preview *)item)->node;
    return (node > other) - (node < other);
}

const char *heap_preview(const struct graph *graph, uint32_t node) {
    const struct vec *all = &graph->previews;
    const struct graph_preview *found =
        all->count ? bsearch(&node, all->items, all->count, sizeof *found, against_preview) : NULL;
    return found ? graph_string(graph, found->text) : NULL;
}

static int by_weight(const void *left, const void *right) {
    const struct link *a = left, *b = right;
    int weaker = (a->edge->type == EDGE_WEAK) - (b->edge->type == EDGE_WEAK);
    if (weaker) return weaker;
    if (a->retained != b->retained) return a->retained < b->retained ? 1 : -1;
    return (a->edge > b->edge) - (a->edge < b->edge);
}

/* Takes over `found`, of struct link. */
static struct links rank(const struct graph *graph, const struct dominators *tree,
                         struct vec *found, size_t most, bool with_text) {
    uint32_t *places = heap_array(graph->nodes.count, sizeof *places); /* 0 if it is not reached */
    for (uint32_t place = 0; place < tree->count; place++) places[tree->places[place].node] = place;
    VEC_FOREACH (struct link, link, found)
        link->retained = places[link->node] ? tree->places[places[link->node]].retained : 0;
    if (found->count) qsort(found->items, found->count, sizeof(struct link), by_weight);

    struct links links = {.count = min_size(found->count, most), .total = found->count};
    links.rows = heap_array(links.count, sizeof *links.rows);
    for (size_t i = 0; i < links.count; i++) {
        struct link link = VEC_AT(found, struct link, i);
        uint32_t first = with_text ? places[link.node] : 0;
        for (uint32_t at = first; first && !link.text && at < tree->places[first].end; at++) {
            link.text = heap_preview(graph, tree->places[at].node);
            link.is_own_text = at == first;
        }
        links.rows[i] = link;
    }
    free(places);
    vec_free(found);
    return links;
}

struct links heap_referrers(const struct graph *graph, const struct dominators *tree, uint32_t node,
                            size_t most) {
    struct vec found = {0};
    for (uint32_t from = 1; from < graph->nodes.count; from++)
        FOR_EACH_EDGE (index, graph, from)
            if (graph_edge(graph, index)->to == node)
                heap_need_memory(
                    VEC_PUSH(&found, struct link, .edge = graph_edge(graph, index), .node = from));
    return rank(graph, tree, &found, most, false);
}

struct links heap_references(const struct graph *graph, const struct dominators *tree,
                             uint32_t node, size_t most) {
    struct vec found = {0};
    FOR_EACH_EDGE (index, graph, node) {
        const struct graph_edge *edge = graph_edge(graph, index);
        heap_need_memory(VEC_PUSH(&found, struct link, .edge = edge, .node = edge->to));
    }
    return rank(graph, tree, &found, most, true);
}
