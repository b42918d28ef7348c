/* The parts of the file may come in any order, so they are checked against each other at the end.
 * Keys that this version does not know are skipped. */
#include "read.h"

#include "common/files.h"

#include "os/os.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum { MOST_DEPTH = 32, KEY_SIZE = 32, CHUNK = 256 * 1024 };

/* The parser goes over an unfinished token again with each chunk. */
#define LONGEST_TOKEN (4 * MIB)

/* What the graph and its analysis take, at most. */
enum { NODE_COST = 100, EDGE_COST = 16 };

#define MOST_BYTES (UINT64_C(1) << 56) /* so that sums and differences cannot overflow */

enum part { OTHER, NODES, EDGES, PREVIEWS, STRINGS };

enum { VERSION, HEAP, PROGRAM, NODE_COUNT, EDGE_COUNT, HEADER_FIELDS };

static const char *const header_keys[HEADER_FIELDS][2] = {
    {"loam", "version"}, {"loam", "heap"}, {"loam", "program"}, {"node_count"}, {"edge_count"}};

struct reader {
    const char *file;
    struct graph *graph;
    size_t depth;
    char keys[MOST_DEPTH + 1][KEY_SIZE]; /* by depth; "" in an array */
    enum part part;                      /* the top-level array that is open */
    size_t quiet_bytes;                  /* since the last token */

    bool has_header, has_version, given[HEADER_FIELDS];
    uint64_t header[HEADER_FIELDS];
    uint64_t row[NODE_FIELDS];
    size_t filled;
    uint64_t edges_claimed, bytes;
};

__attribute__((noreturn, format(printf, 2, 3))) static void refuse(const struct reader *reader,
                                                                   const char *format, ...) {
    fprintf(stderr, "%s: %s: ", program_invocation_name, reader->file);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    putc('\n', stderr);
    exit(EXIT_FAILURE);
}

static void require(const struct reader *reader, bool holds, const char *problem) {
    if (!holds) refuse(reader, "the snapshot is damaged: %s", problem);
}

static void need_memory(const struct reader *reader, bool got) {
    if (!got) refuse(reader, "the snapshot is too large: out of memory");
}

static void check_size(const struct reader *reader, uint64_t nodes, uint64_t edges) {
    if (nodes > MOST_NODES || edges > MOST_EDGES)
        refuse(reader, "the snapshot is too large: the limit is %d objects and %d links",
               MOST_NODES, MOST_EDGES);
}

static void check_header(const struct reader *reader) {
    const uint64_t *header = reader->header;
    if (header[VERSION] != SNAPSHOT_VERSION)
        refuse(reader, "the snapshot has version %" PRIu64 ", and this loam reads version %d",
               header[VERSION], SNAPSHOT_VERSION);
    check_size(reader, header[NODE_COUNT], header[EDGE_COUNT]);
    size_t needed = header[NODE_COUNT] * NODE_COST + header[EDGE_COUNT] * EDGE_COST;
    size_t available = os_memory_allowed();
    if (needed > available)
        refuse(reader, "the snapshot is too large: it needs %zu MiB of memory, and there are %zu",
               needed / MIB, available / MIB);
}

/* ---- Rows ---- */

static void add_node(struct reader *reader) {
    enum { TYPE, NAME, ID, SIZE, EDGES_OUT };
    const uint64_t *row = reader->row;
    require(reader, row[TYPE] == NODE_NAMED || row[TYPE] == NODE_UNNAMED || row[TYPE] == NODE_ROOT,
            "an object has an unknown type");
    require(reader, row[NAME] <= UINT32_MAX && row[ID] <= UINT32_MAX,
            "an object's name or id is out of range");
    reader->bytes += row[SIZE];
    require(reader, reader->bytes < MOST_BYTES, "its objects are larger than any heap");
    reader->edges_claimed += row[EDGES_OUT];
    check_size(reader, reader->graph->nodes.count + 1, reader->edges_claimed);
    need_memory(reader, VEC_PUSH(&reader->graph->nodes, struct graph_node, row[SIZE], row[NAME],
                                 row[ID], reader->edges_claimed, row[TYPE]));
}

static void add_edge(struct reader *reader) {
    enum { TYPE, LABEL, TO };
    const uint64_t *row = reader->row;
    require(reader,
            (row[TYPE] >= EDGE_EXACT_INDEX && row[TYPE] <= EDGE_CONSERVATIVE_INDEX) ||
                row[TYPE] == EDGE_WEAK,
            "a link has an unknown type");
    require(reader, row[LABEL] <= UINT32_MAX, "a link's name is out of range");
    require(reader, row[TO] <= UINT32_MAX && row[TO] % NODE_FIELDS == 0,
            "a link leads to no object");
    check_size(reader, 0, reader->graph->edges.count + 1);
    need_memory(reader, VEC_PUSH(&reader->graph->edges, struct graph_edge, row[TO] / NODE_FIELDS,
                                 row[LABEL], row[TYPE]));
}

static void add_preview(struct reader *reader) {
    enum { NODE, TEXT };
    const uint64_t *row = reader->row;
    struct vec *previews = &reader->graph->previews;
    require(reader,
            row[NODE] <= UINT32_MAX && row[NODE] % NODE_FIELDS == 0 && row[TEXT] <= UINT32_MAX,
            "a preview is out of range");
    require(reader,
            !previews->count || VEC_AT(previews, struct graph_preview, previews->count - 1).node <
                                    row[NODE] / NODE_FIELDS,
            "its previews are out of order");
    need_memory(reader,
                VEC_PUSH(previews, struct graph_preview, row[NODE] / NODE_FIELDS, row[TEXT]));
}

static const struct {
    size_t fields;
    void (*add)(struct reader *reader);
} row_types[] = {[NODES] = {NODE_FIELDS, add_node},
                 [EDGES] = {EDGE_FIELDS, add_edge},
                 [PREVIEWS] = {PREVIEW_FIELDS, add_preview}};

/* ---- The parser's callbacks ---- */

static bool key_is(const struct reader *reader, size_t depth, const char *key) {
    return strcmp(reader->keys[depth], key) == 0;
}

/* Notes a token, which has to be of the sort that the open array holds. */
static int token(struct reader *reader, bool fits) {
    reader->quiet_bytes = 0;
    require(reader, fits || reader->part == OTHER,
            reader->part == STRINGS ? "a name is not a string"
                                    : "an object or link holds something other than a count");
    return true;
}

static bool is_at_field(const struct reader *reader, size_t field) {
    const char *const *keys = header_keys[field];
    return reader->depth == (keys[1] ? 3 : 2) && key_is(reader, 1, "snapshot") &&
           key_is(reader, 2, keys[0]) && (!keys[1] || key_is(reader, 3, keys[1]));
}

static void set_header(struct reader *reader, uint64_t value) {
    for (size_t i = 0; i < HEADER_FIELDS; i++) {
        if (!is_at_field(reader, i)) continue;
        reader->header[i] = value;
        reader->given[i] = true;
    }
}

static int on_integer(void *context, long long value) {
    struct reader *reader = context;
    token(reader, value >= 0 && reader->part != STRINGS);
    if (reader->part == OTHER) {
        if (value >= 0) set_header(reader, (uint64_t)value);
        return true;
    }
    reader->row[reader->filled++] = (uint64_t)value;
    if (reader->filled < row_types[reader->part].fields) return true;
    reader->filled = 0;
    row_types[reader->part].add(reader);
    return true;
}

/* Some tools write 16 back as 16.0. */
static int on_double(void *context, double value) {
    bool whole = value >= 0 && value < (double)MOST_BYTES && value == (double)(long long)value;
    return on_integer(context, whole ? (long long)value : -1);
}

static int on_null(void *context) {
    return token(context, false);
}

static int on_boolean(void *context, int value) {
    (void)value;
    return token(context, false);
}

static int on_string(void *context, const unsigned char *text, size_t length) {
    struct reader *reader = context;
    token(reader, reader->part == STRINGS);
    if (reader->part != STRINGS) return true;
    graph_add_string(reader->graph, (const char *)text, length);
    need_memory(reader, !reader->graph->failed);
    return true;
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    struct reader *reader = context;
    snprintf(reader->keys[reader->depth], KEY_SIZE, "%.*s", (int)length, text);
    if (is_at_field(reader, VERSION)) reader->has_version = true;
    return token(reader, true);
}

static int on_open(void *context) {
    struct reader *reader = context;
    if (++reader->depth > MOST_DEPTH)
        refuse(reader, "this is not a heap snapshot: it nests more than %d deep", MOST_DEPTH);
    reader->keys[reader->depth][0] = '\0';
    return token(reader, false);
}

/* V8's own snapshots have other fields and types, and would be called damaged. */
static void require_loams(const struct reader *reader) {
    if (!reader->has_header) refuse(reader, "this is JSON, but not a heap snapshot");
    if (!reader->has_version)
        refuse(reader, "Loam did not write this snapshot; open it in Chrome's DevTools");
    require(reader, reader->given[VERSION], "its version is not a whole number");
}

static int on_open_array(void *context) {
    struct reader *reader = context;
    on_open(reader);
    if (reader->depth != 2) return true;
    if (key_is(reader, 1, "nodes")) reader->part = NODES;
    if (key_is(reader, 1, "edges")) reader->part = EDGES;
    if (key_is(reader, 1, "loam_previews")) reader->part = PREVIEWS;
    if (key_is(reader, 1, "strings")) reader->part = STRINGS;
    return true;
}

static int on_close(void *context) {
    struct reader *reader = context;
    require(reader, !reader->filled, "its last object or link is incomplete");
    reader->part = OTHER;
    if (--reader->depth == 1 && key_is(reader, 1, "snapshot")) {
        reader->has_header = true;
        require_loams(reader);
        check_header(reader);
    }
    return token(reader, true);
}

/* ---- The whole file ---- */

static void parse(struct reader *reader, FILE *in, yajl_handle parser) {
    static unsigned char chunk[CHUNK];
    size_t total = 0;
    for (size_t count; (count = fread(chunk, 1, CHUNK, in)) > 0; total += count) {
        const char *disguise = total ? NULL : disguise_of((char *)chunk, count);
        if (disguise) refuse(reader, "the file %s", disguise);
        size_t skip = !total && count >= 3 && !memcmp(chunk, BYTE_ORDER_MARK, 3) ? 3 : 0;
        reader->quiet_bytes += count;
        if (yajl_parse(parser, chunk + skip, count - skip) != yajl_status_ok) {
            char *problem = (char *)yajl_get_error(parser, false, NULL, 0);
            refuse(reader, "%s at byte %zu: %.*s",
                   reader->depth ? "the snapshot is damaged"
                                 : "this is not a heap snapshot in UTF-8 JSON",
                   total + skip + yajl_get_bytes_consumed(parser), (int)strcspn(problem, "\n"),
                   problem);
        }
        if (reader->quiet_bytes > LONGEST_TOKEN)
            refuse(reader, "the snapshot is too large: it has a value of over %zu MiB",
                   LONGEST_TOKEN / MIB);
    }
    if (ferror(in)) refuse(reader, "%s", strerror(errno));
    if (!total) refuse(reader, "the file is empty; its program was killed as it began to write");
    if (yajl_complete_parse(parser) != yajl_status_ok)
        refuse(reader, "the snapshot is cut off after %zu bytes", total);
}

static void check_graph(const struct reader *reader) {
    const struct graph *graph = reader->graph;
    const uint64_t *header = reader->header;
    size_t strings = graph->starts.count;
    for (size_t i = 0; i < HEADER_FIELDS; i++)
        require(reader, reader->given[i], "its header is incomplete");
    require(reader, graph->nodes.count && graph->nodes.count == header[NODE_COUNT],
            "its objects do not number what its header says");
    require(reader,
            graph->edges.count == header[EDGE_COUNT] && graph->edges.count == reader->edges_claimed,
            "its links do not number what its header and objects say");
    require(reader, header[HEAP] < strings && header[PROGRAM] < strings, "a name is missing");
    VEC_FOREACH (struct graph_node, node, &graph->nodes)
        require(reader, node->name < strings, "an object's name is missing");
    VEC_FOREACH (struct graph_preview, preview, &graph->previews)
        require(reader, preview->node < graph->nodes.count && preview->text < strings,
                "a preview is out of range");
    VEC_FOREACH (struct graph_edge, edge, &graph->edges) {
        require(reader, edge->to < graph->nodes.count, "a link leads to no object");
        require(reader, edge_has_index(edge) || edge->label < strings, "a link's name is missing");
    }
}

void heap_read(const char *file, struct graph *graph) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_integer = on_integer,
                                             .yajl_double = on_double,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_open,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_open_array,
                                             .yajl_end_array = on_close};
    struct reader reader = {.file = file, .graph = graph};
    FILE *in = fopen(file, "rb");
    if (!in) refuse(&reader, "%s", strerror(errno));
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &reader);
    need_memory(&reader, parser != NULL);
    parse(&reader, in, parser);
    yajl_free(parser);
    fclose(in);
    require_loams(&reader);
    check_graph(&reader);
    graph->heap = (uint32_t)reader.header[HEAP];
    graph->program = (uint32_t)reader.header[PROGRAM];
}
