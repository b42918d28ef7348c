/* V8's .heapsnapshot format. DevTools finds the parts by searching, so their order is V8's. */
#include "inspect/json_out.h"
#include "inspect/snapshot_graph.h"
#include "os/os.h"

#include <errno.h>

enum { BUFFER_SIZE = 256 * 1024 };

static const char meta[] =
    "\"meta\":{\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\","
    "\"trace_node_id\",\"detachedness\"],\n"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\","
    "\"number\",\"native\",\"synthetic\",\"concatenated string\",\"sliced string\",\"symbol\","
    "\"bigint\",\"object shape\"],\"string\",\"number\",\"number\",\"number\",\"number\","
    "\"number\"],\n"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],\n"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\","
    "\"weak\"],\"string_or_number\",\"node\"],\n"
    "\"trace_function_info_fields\":[\"function_id\",\"name\",\"script_name\",\"script_id\","
    "\"line\",\"column\"],\n"
    "\"trace_node_fields\":[\"id\",\"function_info_index\",\"count\",\"size\",\"children\"],\n"
    "\"sample_fields\":[\"timestamp_us\",\"last_assigned_id\"],\n"
    "\"location_fields\":[\"object_index\",\"script_id\",\"line\",\"column\"]},\n";

static void write_header(struct json_out *out, const struct graph *graph) {
    json_out_raw(out, "{\"snapshot\":{\"loam\":{\"version\":");
    json_out_uint(out, SNAPSHOT_VERSION);
    json_out_raw(out, ",\"heap\":");
    json_out_uint(out, graph->heap);
    json_out_raw(out, ",\"program\":");
    json_out_uint(out, graph->program);
    json_out_raw(out, "},\n");
    json_out_raw(out, meta);
    json_out_raw(out, "\"node_count\":");
    json_out_uint(out, graph->nodes.count);
    json_out_raw(out, ",\"edge_count\":");
    json_out_uint(out, graph->edges.count);
    json_out_raw(out, ",\"trace_function_count\":0},\n");
}

static void write_row(struct json_out *out, bool first, const uint64_t *fields, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i || !first) json_out_raw(out, ",");
        json_out_uint(out, fields[i]);
    }
    json_out_raw(out, "\n");
}

/* Loam's own addition, where DevTools passes over it. */
static void write_previews(struct json_out *out, const struct graph *graph) {
    if (!graph->previews.count) return;
    json_out_raw(out, "\"loam_previews\":[");
    VEC_FOREACH (struct graph_preview, preview, &graph->previews) {
        uint64_t fields[PREVIEW_FIELDS] = {(uint64_t)preview->node * NODE_FIELDS, preview->text};
        write_row(out, preview == graph->previews.items, fields, PREVIEW_FIELDS);
    }
    json_out_raw(out, "],\n");
}

static void write_graph(struct json_out *out, const struct graph *graph) {
    write_header(out, graph);
    json_out_raw(out, "\"nodes\":[");
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct graph_node *node = graph_node(graph, i);
        uint64_t fields[NODE_FIELDS] = {node->type, node->name, node->id, node->size,
                                        node->edges_end - graph_first_edge(graph, i)};
        write_row(out, i == 0, fields, NODE_FIELDS);
    }
    json_out_raw(out, "],\n\"edges\":[");
    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct graph_edge *edge = graph_edge(graph, i);
        uint64_t fields[EDGE_FIELDS] = {edge->type, edge->label, (uint64_t)edge->to * NODE_FIELDS};
        write_row(out, i == 0, fields, EDGE_FIELDS);
    }
    json_out_raw(out, "],\n\"trace_function_infos\":[],\n\"trace_tree\":[],\n\"samples\":[],\n"
                      "\"locations\":[],\n");
    write_previews(out, graph);
    json_out_raw(out, "\"strings\":[");
    for (size_t i = 0; i < graph->starts.count; i++) {
        if (i) json_out_raw(out, ",\n");
        json_out_string(out, graph_string(graph, i));
    }
    json_out_raw(out, "]}\n");
}

int graph_write(const struct graph *graph, int fd) {
    char *buffer = os_map(BUFFER_SIZE);
    if (!buffer) return ENOMEM;
    struct json_out out = json_out_to(fd, buffer, BUFFER_SIZE);
    write_graph(&out, graph);
    json_out_flush(&out);
    os_unmap(buffer, BUFFER_SIZE);
    return out.error;
}
