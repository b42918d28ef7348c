#include "inspect/snapshot_graph.h"

#include <string.h>

uint64_t hash_bytes(const void *bytes, size_t count) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint32_t graph_add_string(struct graph *graph, const char *text, size_t length) {
    size_t start = graph->text.count;
    if (graph->starts.count == UINT32_MAX || !vec_reserve(&graph->text, start + length + 1) ||
        !VEC_PUSH(&graph->starts, size_t, start)) {
        graph->failed = true;
        return 0;
    }
    memcpy((char *)graph->text.items + start, text, length); /* new memory is zeroed */
    graph->text.count += length + 1;
    return (uint32_t)graph->starts.count - 1;
}

uint32_t graph_intern(struct graph *graph, const char *text) {
    size_t length = strlen(text);
    uintptr_t key = hash_bytes(text, length);
    struct entry *entry;
    graph->known.entry_size = sizeof *entry;
    for (; (entry = registry_find(&graph->known, (void *)key)); key++)
        if (strcmp(graph_string(graph, entry->extra), text) == 0) return entry->extra;
    uint32_t index = graph_add_string(graph, text, length);
    entry = graph->failed ? NULL : registry_add(&graph->known, (void *)key);
    if (entry)
        entry->extra = index;
    else
        graph->failed = true;
    return index;
}

size_t graph_plain_length(const struct graph *graph, size_t node) {
    const char *name = graph_name(graph, node);
    const char *site =
        graph_node(graph, node)->type == NODE_UNNAMED ? strstr(name, SITE_PREFIX) : NULL;
    return site ? (size_t)(site - name) : strlen(name);
}

void graph_free(struct graph *graph) {
    vec_free(&graph->nodes);
    vec_free(&graph->edges);
    vec_free(&graph->previews);
    vec_free(&graph->text);
    vec_free(&graph->starts);
    registry_free(&graph->known);
}
