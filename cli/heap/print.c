/* The findings of `loam heap`, as text and as JSON. Names come last on a line, so that their width
 * cannot upset a column. */
#include "analysis.h"

#include "inspect/json_out.h"
#include "inspect/units.h"

#include <error.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { INDENT = 4, JSON_VERSION = 1 };

static struct amount size_of(int64_t bytes) {
    return as_size((double)bytes);
}

static struct amount change_of(int64_t bytes) {
    struct amount change;
    snprintf(change.text, sizeof change.text, "%c%.24s", bytes < 0 ? '-' : '+',
             size_of(imaxabs(bytes)).text);
    return change;
}

static const char *plural(int64_t count) {
    return imaxabs(count) == 1 ? "" : "s";
}

static void end_with(const char *name) {
    print_name(stdout, name);
    putchar('\n');
}

static void print_text(const char *before, const char *text) {
    printf("%s\"", before);
    print_name(stdout, text);
    putchar('"');
}

static void print_retained(const struct findings *findings, const struct holder *holder) {
    if (findings->compared) printf("%s, now ", change_of((int64_t)holder->growth).text);
    printf("%s in %" PRIu64 " object%s", size_of((int64_t)holder->retained).text, holder->objects,
           plural((int64_t)holder->objects));
}

static void print_texts(const struct holder *holder) {
    for (size_t i = 0; i < ROWS_IN_A_HOLDER && holder->texts[i]; i++) {
        printf("%*s", INDENT, "");
        print_text("text ", holder->texts[i]);
        putchar('\n');
    }
}

static void print_contents(const struct findings *findings, const struct holder *holder) {
    for (size_t i = 0; i < holder->names.count; i++) {
        const struct tally *row = &holder->names.rows[i];
        printf("%*s%s %s in %" PRId64 " x ", INDENT, "", findings->compared ? "new:" : "holds",
               size_of(row->bytes).text, row->count);
        end_with(row->name);
    }
    for (size_t i = 0; i < holder->sites.count; i++) {
        const struct tally *row = &holder->sites.rows[i];
        printf("%*s%" PRId64 " sample%s from ", INDENT, "", row->count, plural(row->count));
        end_with(row->name);
    }
}

static void print_holder(const struct findings *findings, size_t index) {
    const struct holder *holder = &findings->holders[index];
    printf("\n%2zu. ", index + 1);
    print_retained(findings, holder);
    if (holder->within) printf(" (part of %zu)", holder->within);
    fputs(", retained by ", stdout);
    print_node(stdout, &findings->graph, holder->node);
    putchar('\n');
    path_print(stdout, &findings->graph, &holder->path, INDENT);
    if (holder->objects != 1) print_contents(findings, holder);
    print_texts(holder);
}

static void print_link(const struct graph *graph, const struct link *link, bool is_referrer) {
    char id[16];
    snprintf(id, sizeof id, "@%u", graph_node(graph, link->node)->id);
    printf("%*s%11s %10s  ", INDENT, "", id, size_of((int64_t)link->retained).text);
    if (!is_referrer) print_label(stdout, graph, link->edge);
    if (!is_referrer) fputs(" -> ", stdout);
    print_node(stdout, graph, link->node);
    if (is_referrer) fputs(", at ", stdout);
    if (is_referrer) print_label(stdout, graph, link->edge);
    if (edge_is_conservative(link->edge)) fputs(" (conservative)", stdout);
    if (link->edge->type == EDGE_WEAK) fputs(" (weak)", stdout);
    if (link->text) print_text(link->is_own_text ? " " : ", holding ", link->text);
    putchar('\n');
}

static void print_links(const struct graph *graph, const struct links *links, bool are_referrers) {
    if (!links->total) return;
    printf("\n%*s%11s %10s  %s\n", INDENT, "", "ID", "RETAINS",
           are_referrers ? "REFERRER" : "REFERENCE");
    for (size_t i = 0; i < links->count; i++) print_link(graph, &links->rows[i], are_referrers);
    if (links->count < links->total)
        printf("%*s... %zu more; see --top\n", INDENT, "", links->total - links->count);
}

static void print_opened(const struct findings *findings) {
    const struct graph *graph = &findings->graph;
    const struct opened *opened = findings->opened;
    const struct holder *holder = &opened->holder;
    printf("@%u, of %s: ", graph_node(graph, holder->node)->id,
           size_of((int64_t)graph_node(graph, holder->node)->size).text);
    end_with(graph_name(graph, holder->node));
    path_print(stdout, graph, &holder->path, INDENT);
    if (opened->dominator) {
        printf("\nIt is retained by @%u, ", graph_node(graph, opened->dominator)->id);
        print_node(stdout, graph, opened->dominator);
        fputs(".", stdout);
    }
    fputs("\nIt retains ", stdout);
    print_retained(findings, holder);
    puts(":");
    print_contents(findings, holder);
    print_texts(holder);
    print_links(graph, &opened->referrers, true);
    print_links(graph, &opened->references, false);
}

static void print_names(const struct findings *findings) {
    if (!findings->names.count) return;
    putchar('\n');
    if (findings->compared) printf("%11s %10s ", "GROWTH", "OBJECTS");
    printf("%10s %10s  NAME\n", "SIZE", "OBJECTS");
    for (size_t i = 0; i < findings->names.count; i++) {
        const struct tally *row = &findings->names.rows[i];
        if (findings->compared)
            printf("%11s %+10" PRId64 " ", change_of(row->added_bytes).text, row->added_count);
        printf("%10s %10" PRId64 "  ", size_of(row->bytes).text, row->count);
        end_with(row->name);
    }
}

static void print_sites(const struct findings *findings) {
    if (!findings->sites.count) return;
    putchar('\n');
    if (findings->compared) printf("%11s ", "GROWTH");
    printf("%10s  SITE\n", "SAMPLES");
    for (size_t i = 0; i < findings->sites.count; i++) {
        const struct tally *row = &findings->sites.rows[i];
        if (findings->compared) printf("%+11" PRId64 " ", row->added_count);
        printf("%10" PRId64 "  ", row->count);
        end_with(row->name);
    }
}

static void print_overview(const struct findings *findings) {
    const struct tally *total = &findings->total;
    print_name(stdout, graph_string(&findings->graph, findings->graph.program));
    printf(": %s in %" PRId64 " object%s", size_of(total->bytes).text, total->count,
           plural(total->count));
    if (findings->compared)
        printf(", a change of %s and %+" PRId64 " object%s", change_of(total->added_bytes).text,
               total->added_count, plural(total->added_count));
    putchar('\n');
    if (findings->compared && !findings->same_heap)
        puts("The snapshots are from different runs, so only names and sites can be compared.");
    for (size_t i = 0; i < findings->holder_count; i++) print_holder(findings, i);
    print_names(findings);
    print_sites(findings);
    if (findings->holder_count && isatty(STDOUT_FILENO))
        puts("\nAdd --holder 1 to open the first holder.");
}

void heap_print_text(const struct findings *findings) {
    (findings->opened ? print_opened : print_overview)(findings);
}

/* ---- JSON. Each helper first writes `before`: punctuation and a key. ---- */

static void put_number(struct json_out *out, const char *before, int64_t value) {
    json_out_raw(out, before);
    if (value < 0) json_out_raw(out, "-");
    json_out_uint(out, (uint64_t)imaxabs(value));
}

static void put_string(struct json_out *out, const char *before, const char *value) {
    json_out_raw(out, before);
    json_out_string(out, value);
}

static void put_flag(struct json_out *out, const char *before, bool value) {
    json_out_raw(out, before);
    json_out_raw(out, value ? "true" : "false");
}

static void put_amounts(struct json_out *out, const struct tally *tally, bool compared) {
    put_number(out, ",\"objects\":", tally->count);
    put_number(out, ",\"bytes\":", tally->bytes);
    if (!compared) return;
    put_number(out, ",\"added_objects\":", tally->added_count);
    put_number(out, ",\"added_bytes\":", tally->added_bytes);
}

static void put_tallies(struct json_out *out, const char *before, struct tallies tallies,
                        bool compared) {
    json_out_raw(out, before);
    json_out_raw(out, "[");
    for (size_t i = 0; i < tallies.count; i++) {
        put_string(out, i ? ",{\"name\":" : "{\"name\":", tallies.rows[i].name);
        put_amounts(out, &tallies.rows[i], compared);
        json_out_raw(out, "}");
    }
    json_out_raw(out, "]");
}

static void put_label(struct json_out *out, const struct graph *graph,
                      const struct graph_edge *edge) {
    if (edge_has_index(edge))
        put_number(out, "\"index\":", edge->label);
    else
        put_string(out, "\"field\":", graph_string(graph, edge->label));
}

static void put_path(struct json_out *out, const struct graph *graph, const struct path *path) {
    put_string(out, ",\"root\":", graph_name(graph, path->root));
    json_out_raw(out, ",\"path\":[");
    for (size_t i = 0; i < path->count; i++) {
        const struct graph_edge *edge = path->steps[i].edge;
        if (path->omitted && i == PATH_STEPS / 2) {
            put_number(out, ",{\"omitted\":", (int64_t)path->omitted);
            json_out_raw(out, "}");
        }
        json_out_raw(out, i ? ",{" : "{");
        put_label(out, graph, edge);
        put_string(out, ",\"name\":", graph_name(graph, edge->to));
        put_number(out, ",\"times\":", (int64_t)path->steps[i].times);
        put_flag(out, ",\"conservative\":", edge_is_conservative(edge));
        json_out_raw(out, "}");
    }
    json_out_raw(out, "]");
}

/* Leaves the object open. */
static void put_holder(struct json_out *out, const struct findings *findings,
                       const struct holder *holder) {
    put_string(out, "\n{\"name\":", graph_name(&findings->graph, holder->node));
    put_number(out, ",\"id\":", graph_node(&findings->graph, holder->node)->id);
    put_number(out, ",\"objects\":", (int64_t)holder->objects);
    put_number(out, ",\"bytes\":", (int64_t)holder->retained);
    if (findings->compared) put_number(out, ",\"added_bytes\":", (int64_t)holder->growth);
    if (holder->within) put_number(out, ",\"part_of\":", (int64_t)holder->within - 1);
    put_path(out, &findings->graph, &holder->path);
    put_tallies(out, ",\"names\":", holder->names, false);
    put_tallies(out, ",\"sites\":", holder->sites, false);
    for (size_t i = 0; i < ROWS_IN_A_HOLDER && holder->texts[i]; i++)
        put_string(out, i ? "," : ",\"texts\":[", holder->texts[i]);
    if (*holder->texts) json_out_raw(out, "]");
}

static void put_links(struct json_out *out, const char *before, const struct graph *graph,
                      const struct links *links) {
    json_out_raw(out, before);
    json_out_raw(out, "[");
    for (const struct link *link = links->rows; link < links->rows + links->count; link++) {
        json_out_raw(out, link == links->rows ? "{" : ",{");
        put_label(out, graph, link->edge);
        put_string(out, ",\"name\":", graph_name(graph, link->node));
        put_number(out, ",\"id\":", graph_node(graph, link->node)->id);
        put_number(out, ",\"bytes\":", (int64_t)link->retained);
        put_flag(out, ",\"conservative\":", edge_is_conservative(link->edge));
        put_flag(out, ",\"weak\":", link->edge->type == EDGE_WEAK);
        if (link->text)
            put_string(out, link->is_own_text ? ",\"text\":" : ",\"holding\":", link->text);
        json_out_raw(out, "}");
    }
    json_out_raw(out, "]");
}

static void put_opened(struct json_out *out, const struct findings *findings) {
    const struct graph *graph = &findings->graph;
    const struct opened *opened = findings->opened;
    json_out_raw(out, ",\n\"object\":");
    put_holder(out, findings, &opened->holder);
    put_number(out, ",\"own_bytes\":", (int64_t)graph_node(graph, opened->holder.node)->size);
    if (opened->dominator)
        put_number(out, ",\"retained_by\":", graph_node(graph, opened->dominator)->id);
    put_number(out, ",\n\"referrer_count\":", (int64_t)opened->referrers.total);
    put_links(out, ",\"referrers\":", graph, &opened->referrers);
    put_number(out, ",\n\"reference_count\":", (int64_t)opened->references.total);
    put_links(out, ",\"references\":", graph, &opened->references);
    json_out_raw(out, "}");
}

void heap_print_json(const struct findings *findings) {
    char buffer[BUFSIZ];
    struct json_out out = json_out_to(STDOUT_FILENO, buffer, sizeof buffer);
    put_number(&out, "{\"version\":", JSON_VERSION);
    put_string(&out, ",\"program\":", graph_string(&findings->graph, findings->graph.program));
    put_amounts(&out, &findings->total, findings->compared);
    if (findings->compared) put_flag(&out, ",\"same_run\":", findings->same_heap);
    json_out_raw(&out, ",\n\"holders\":[");
    for (size_t i = 0; i < findings->holder_count; i++) {
        if (i) json_out_raw(&out, ",");
        put_holder(&out, findings, &findings->holders[i]);
        json_out_raw(&out, "}");
    }
    put_tallies(&out, "],\n\"names\":", findings->names, findings->compared);
    put_tallies(&out, ",\n\"sites\":", findings->sites, findings->compared);
    if (findings->opened) put_opened(&out, findings);
    json_out_raw(&out, "}\n");
    if (!json_out_flush(&out)) error(EXIT_FAILURE, out.error, "cannot write the output");
}
