/* The part of a snapshot that is done while the program runs: giving names to roots, variables,
 * sizes and sites, and putting the links in order. Names that are too long are cut. */
#include "inspect/snapshot.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum { NAME_SIZE = 512, SITED_NAME_SIZE = 4096 };

static const struct {
    const char *sort, *name;
} root_names[ROOT_TYPES] = {
    [ROOT_STACK] = {SORT_STACK, "stack of "},
    [ROOT_LOCAL] = {SORT_LOCALS, "local roots of "},
    [ROOT_THREAD_DATA] = {"thread data", "thread-local data of "},
    [ROOT_STATIC] = {"static data", "static data of "},
    [ROOT_FIBER] = {"fibers", "suspended fibers"},
    [ROOT_RANGE] = {"registered", "registered roots"},
    [ROOT_CALLBACK] = {"callbacks", "root callbacks"},
    [ROOT_PIN] = {"pins", "pinned objects"},
    [ROOT_FINALIZER] = {"finalizers", "finalizers"},
    [ROOT_UNCOLLECTABLE] = {"uncollectable", "uncollectable objects"},
    [ROOT_PUSHED] = {"pushed", "roots from GC_push_other_roots"},
};

static void name_thread(int id, char *text, size_t size) {
    char name[32];
    os_thread_name(id, name, sizeof name);
    if (id == os_main_thread_id())
        snprintf(text, size, "the main thread");
    else if (*name)
        snprintf(text, size, "thread %d (%s)", id, name);
    else
        snprintf(text, size, "thread %d", id);
}

/* A root's id is even, above those of the cells in a heap's first 16 GiB, and made from its name.
 */
static void name_root(struct snapshot *snapshot, const struct named_root *root) {
    struct graph *graph = &snapshot->graph;
    char name[NAME_SIZE];
    size_t used = (size_t)snprintf(name, sizeof name, "%s", root_names[root->type].name);
    const char *file = graph_string(graph, root->file);
    if (root->thread_id) name_thread(root->thread_id, name + used, sizeof name - used);
    if (root->type == ROOT_STATIC)
        snprintf(name + used, sizeof name - used, "%s",
                 *file ? os_base_name(file) : os_program_name());
    struct graph_node *node = graph_node(graph, root->node);
    node->id = (uint32_t)hash_bytes(name, strlen(name)) << 1 | 1U << 31;
    node->name = graph_intern(graph, name);
    struct graph_edge edge = {root->node, graph_intern(graph, root_names[root->type].sort),
                              EDGE_EXACT_NAME};
    if (!VEC_PUSH(&snapshot->links, struct loose_edge, 0, edge)) graph->failed = true;
}

static void name_variable(struct snapshot *snapshot, const struct root_slot *slot) {
    struct place place = os_place_of(&snapshot->symbols, slot->address);
    if (!place.module) return;
    char name[NAME_SIZE];
    snprintf(name, sizeof name, place.offset ? "%s+%#zx" : "%s",
             place.symbol ? place.symbol : place.module, place.offset);
    struct graph_edge *edge = &VEC_AT(&snapshot->links, struct loose_edge, slot->link).edge;
    edge->type = edge_is_conservative(edge) ? EDGE_CONSERVATIVE_NAME : EDGE_EXACT_NAME;
    edge->label = graph_intern(&snapshot->graph, name);
}

/* Code that is in no file was compiled at run time, and nothing beyond it can be unwound. */
static void append_site(struct snapshot *snapshot, const struct site *site, char *name) {
    for (size_t i = 0; i < MAX_SITE_DEPTH && site->frames[i]; i++) {
        size_t used = strlen(name);
        const char *joint = i ? FRAME_JOINT : SITE_PREFIX;
        /* The call is just before where it returns to. */
        struct place place = os_place_of(&snapshot->symbols, (char *)site->frames[i] - 1);
        if (place.symbol)
            snprintf(name + used, SITED_NAME_SIZE - used, "%s%s", joint, place.symbol);
        else if (place.module)
            snprintf(name + used, SITED_NAME_SIZE - used, "%s%s+%#zx", joint, place.module,
                     place.offset);
        else
            snprintf(name + used, SITED_NAME_SIZE - used, "%sgenerated code", joint);
    }
}

static void name_unnamed_objects(struct snapshot *snapshot) {
    struct graph *graph = &snapshot->graph;
    struct graph_node last = {0};
    uint32_t last_name = 0;
    VEC_FOREACH (struct graph_node, node, &graph->nodes) {
        uint32_t site = node->edges_end;
        if (node->type != NODE_UNNAMED) continue;
        if (node->size != last.size || node->name != last.name || site != last.edges_end) {
            char name[SITED_NAME_SIZE];
            const char *kind = graph_string(graph, node->name);
            snprintf(name, sizeof name, "%s %" PRIu64 " B", *kind ? kind : "object", node->size);
            if (site)
                append_site(snapshot, &VEC_AT(&snapshot->site_copies, struct site, site - 1), name);
            last = *node;
            last_name = graph_intern(graph, name);
        }
        node->name = last_name;
    }
}

/* A counting sort by source. While it fills a node's edges, `edges_end` is the next place. */
static void sort_links(struct snapshot *snapshot) {
    struct graph *graph = &snapshot->graph;
    if (!vec_reserve(&graph->edges, snapshot->links.count * sizeof(struct graph_edge))) {
        graph->failed = true;
        return;
    }
    VEC_FOREACH (struct graph_node, node, &graph->nodes) node->edges_end = 0;
    VEC_FOREACH (struct loose_edge, link, &snapshot->links)
        graph_node(graph, link->from)->edges_end++;
    VEC_FOREACH (struct graph_node, node, &graph->nodes) {
        uint32_t count = node->edges_end;
        node->edges_end = (uint32_t)graph->edges.count;
        graph->edges.count += count;
    }
    VEC_FOREACH (struct loose_edge, link, &snapshot->links)
        *graph_edge(graph, graph_node(graph, link->from)->edges_end++) = link->edge;
    vec_free(&snapshot->links);
}

void snapshot_name(struct snapshot *snapshot) {
    if (snapshot->graph.failed) return;
    snapshot->graph.program = graph_intern(&snapshot->graph, os_program_name());
    VEC_FOREACH (struct named_root, root, &snapshot->roots) name_root(snapshot, root);
    VEC_FOREACH (struct root_slot, slot, &snapshot->root_slots) name_variable(snapshot, slot);
    name_unnamed_objects(snapshot);
    sort_links(snapshot);
}

void snapshot_free(struct snapshot *snapshot) {
    graph_free(&snapshot->graph);
    os_free_symbols(&snapshot->symbols);
    vec_free(&snapshot->roots);
    vec_free(&snapshot->links);
    vec_free(&snapshot->root_slots);
    vec_free(&snapshot->site_copies);
}
