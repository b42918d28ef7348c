/* Listing objects by retained size alone would show one leak many times: each object on the way to
 * it, and each cell of a list. So this goes down the dominator tree to where the memory fans out,
 * and lists that object, the holder. With two snapshots, it goes by growth instead of size. */
#include "analysis.h"

#include "read.h"

#include "os/os.h"

#include <error.h>
#include <stdlib.h>
#include <string.h>

enum {
    NEARLY_ALL = 90, /* percent of what the start of a descent holds */
    LARGE_PART = 10, /* percent of a holder */
    NOTABLE = 1,     /* percent of the heap */
    FEW_PARTS = 3,
    LONGEST_PERIOD = 3,
};

/* A string of a graph as a name and a site: indices in `words`, or 0. */
struct split {
    uint32_t name, site;
};

struct view {
    const struct graph *graph;
    struct dominators tree;
    struct split *splits; /* by string */
};

/* Keyed by id. */
struct survivor {
    struct entry entry;
    uint64_t retained;
};

struct candidate {
    uint32_t place;
    size_t within;
};

struct analysis {
    struct findings *findings;
    struct view now;
    uint64_t *weights; /* by place: what it retains, or how much that has grown */
    bool *is_old;      /* by place */
    uint64_t notable;
    struct vec candidates;
    struct arrival *arrivals;
};

/* ---- Tallies ---- */

static struct view view_of(const struct graph *graph, struct graph *words) {
    struct view view = {graph, heap_dominators(graph),
                        heap_array(graph->starts.count, sizeof *view.splits)};
    for (size_t node = 0; node < graph->nodes.count; node++) {
        struct split *split = &view.splits[graph_node(graph, node)->name];
        if (split->name || graph_node(graph, node)->type == NODE_ROOT) continue;
        const char *name = graph_name(graph, node);
        size_t length = graph_plain_length(graph, node);
        char *plain = memcpy(heap_array(length + 1, 1), name, length);
        split->name = graph_intern(words, plain);
        if (name[length]) split->site = graph_intern(words, name + length + strlen(SITE_PREFIX));
        free(plain);
    }
    heap_need_memory(!words->failed);
    return view;
}

static void free_view(struct view *view) {
    free(view->tree.places);
    free(view->splits);
}

static const struct graph_node *node_at(const struct view *view, uint32_t place) {
    return graph_node(view->graph, view->tree.places[place].node);
}

/* By word. */
struct counts {
    struct vec names, sites; /* struct tally */
};

static void add_to(struct tally *tally, int64_t size, bool earlier) {
    tally->added_count += earlier ? -1 : 1;
    tally->added_bytes += earlier ? -size : size;
    tally->count += !earlier;
    tally->bytes += earlier ? 0 : size;
}

static struct tally *tally_of(struct vec *tallies, size_t word) {
    tallies->count = max_size(tallies->count, word + 1);
    heap_need_memory(vec_reserve(tallies, tallies->count * sizeof(struct tally)));
    return &VEC_AT(tallies, struct tally, word);
}

static void count(struct counts *counts, const struct view *view, uint32_t place, bool earlier) {
    const struct graph_node *node = node_at(view, place);
    struct split split = view->splits[node->name];
    if (node->type == NODE_ROOT) return;
    add_to(tally_of(&counts->names, split.name), (int64_t)node->size, earlier);
    if (split.site) add_to(tally_of(&counts->sites, split.site), (int64_t)node->size, earlier);
}

static int by_bytes(const void *left, const void *right) {
    const struct tally *a = left, *b = right;
    if (a->added_bytes != b->added_bytes) return a->added_bytes < b->added_bytes ? 1 : -1;
    return strcmp(a->name, b->name);
}

/* Samples stand for about equal numbers of bytes, whatever their own sizes. */
static int by_count(const void *left, const void *right) {
    const struct tally *a = left, *b = right;
    if (a->added_count != b->added_count) return a->added_count < b->added_count ? 1 : -1;
    return by_bytes(left, right);
}

/* Frees `tallies`. */
static struct tallies rank(struct vec *tallies, const struct graph *words, size_t most,
                           int (*order)(const void *, const void *)) {
    struct tally *all = tallies->items;
    size_t kept = 0;
    for (size_t word = 0; word < tallies->count; word++) {
        all[word].name = graph_string(words, word);
        if (all[word].added_count || all[word].added_bytes) all[kept++] = all[word];
    }
    if (kept) qsort(all, kept, sizeof *all, order);
    struct tallies ranked = {heap_array(min_size(kept, most), sizeof *all), min_size(kept, most)};
    if (kept) memcpy(ranked.rows, all, ranked.count * sizeof *all);
    vec_free(tallies);
    return ranked;
}

/* ---- Holders ---- */

static bool is_share(uint64_t part, uint64_t whole, unsigned percent) {
    return part * 100 >= whole * percent;
}

static bool same_name(const struct view *view, uint32_t a, uint32_t b) {
    const struct graph_node *first = node_at(view, a), *second = node_at(view, b);
    return first->type != NODE_ROOT && second->type != NODE_ROOT &&
           view->splits[first->name].name == view->splits[second->name].name;
}

static uint32_t descend(const struct analysis *analysis, uint32_t start) {
    const uint64_t *weights = analysis->weights;
    for (uint32_t place = start;;) {
        uint32_t heaviest = 0;
        FOR_EACH_CHILD (child, &analysis->now.tree, place)
            if (!heaviest || weights[child] > weights[heaviest]) heaviest = child;
        if (!heaviest || !is_share(weights[heaviest], weights[start], NEARLY_ALL)) return place;
        place = heaviest;
    }
}

/* A descent into a list ends somewhere along it. This goes back up while the names repeat. */
static uint32_t head_of_list(const struct view *view, uint32_t start, uint32_t place) {
    const struct dominated *places = view->tree.places;
    uint32_t above = place;
    for (int period = 1; period <= LONGEST_PERIOD && above != start; period++) {
        above = places[above].parent;
        if (!same_name(view, place, above)) continue;
        while (above != start && same_name(view, places[place].parent, places[above].parent)) {
            place = places[place].parent;
            above = places[above].parent;
        }
        return above;
    }
    return place;
}

static void propose(struct analysis *analysis, uint32_t place, size_t within) {
    if (analysis->weights[place] >= analysis->notable)
        heap_need_memory(VEC_PUSH(&analysis->candidates, struct candidate, place, within));
}

static struct candidate take_heaviest(struct analysis *analysis) {
    struct candidate *all = analysis->candidates.items, *best = all;
    VEC_FOREACH (struct candidate, candidate, &analysis->candidates)
        if (analysis->weights[candidate->place] > analysis->weights[best->place]) best = candidate;
    struct candidate taken = *best;
    *best = all[--analysis->candidates.count];
    return taken;
}

/* The first that is new from each third of what it retains, so that they show its range. */
static void pick_texts(const struct analysis *analysis, uint32_t place, struct holder *holder) {
    const struct dominated *places = analysis->now.tree.places;
    uint64_t span = places[place].end - place;
    uint32_t at = place;
    for (size_t found = 0; found < ROWS_IN_A_HOLDER && at < places[place].end; at++) {
        const char *text = heap_preview(analysis->now.graph, places[at].node);
        for (size_t i = 0; text && i < found; i++)
            if (strcmp(text, holder->texts[i]) == 0) text = NULL;
        if (!text || analysis->is_old[at]) continue;
        holder->texts[found++] = text;
        at = (uint32_t)max_size(at + 1, place + span * found / ROWS_IN_A_HOLDER) - 1;
    }
}

static struct holder describe(const struct analysis *analysis, uint32_t place, size_t rows) {
    const struct findings *findings = analysis->findings;
    const struct dominated *held = &analysis->now.tree.places[place];
    struct holder holder = {
        .node = held->node, .retained = held->retained, .growth = analysis->weights[place]};
    struct counts counts = {0};
    for (uint32_t each = place; each < held->end; each++) {
        holder.objects += node_at(&analysis->now, each)->type != NODE_ROOT;
        if (!analysis->is_old[each]) count(&counts, &analysis->now, each, false);
    }
    holder.names = rank(&counts.names, &findings->words, rows, by_bytes);
    holder.sites = rank(&counts.sites, &findings->words, rows, by_count);
    pick_texts(analysis, place, &holder);
    path_to(&findings->graph, analysis->arrivals, held->node, &holder.path);
    return holder;
}

static void add_holder(struct analysis *analysis, uint32_t place, size_t within) {
    struct holder *holder = &analysis->findings->holders[analysis->findings->holder_count++];
    *holder = describe(analysis, place, ROWS_IN_A_HOLDER);
    holder->within = within;
}

/* The branches of a tree are not parts worth listing, but one that leads to something else is. */
static bool is_large_part(const struct analysis *analysis, uint32_t child, uint32_t place) {
    const struct view *view = &analysis->now;
    return analysis->weights[child] >= analysis->notable &&
           is_share(analysis->weights[child], analysis->weights[place], LARGE_PART) &&
           !(same_name(view, child, place) && same_name(view, descend(analysis, child), place));
}

struct parts {
    unsigned count;
    bool are_all; /* it only joins these few, which are listed in its place */
};

static struct parts parts_of(const struct analysis *analysis, uint32_t place) {
    unsigned count = 0;
    uint64_t weight = 0;
    FOR_EACH_CHILD (child, &analysis->now.tree, place) {
        if (!is_large_part(analysis, child, place)) continue;
        count++;
        weight += analysis->weights[child];
    }
    return (struct parts){count, count <= FEW_PARTS &&
                                     is_share(weight, analysis->weights[place], NEARLY_ALL)};
}

static void examine(struct analysis *analysis, struct candidate candidate) {
    const struct dominators *tree = &analysis->now.tree;
    uint32_t end = descend(analysis, candidate.place);
    struct parts parts = parts_of(analysis, end);
    bool forks = parts.are_all && parts.count > 1; /* one part may be the rest of a list */
    uint32_t place = forks ? end : head_of_list(&analysis->now, candidate.place, end);
    for (uint32_t passed = place; passed != candidate.place; passed = tree->places[passed].parent)
        FOR_EACH_CHILD (sibling, tree, tree->places[passed].parent)
            if (sibling != passed) propose(analysis, sibling, candidate.within);
    if (place != end || !parts.are_all) add_holder(analysis, place, candidate.within);
    if (place != end || parts.count > FEW_PARTS) return;
    size_t within = parts.are_all ? candidate.within : analysis->findings->holder_count;
    FOR_EACH_CHILD (child, tree, place)
        if (parts.are_all || is_large_part(analysis, child, place))
            propose(analysis, child, within);
}

static void find_holders(struct analysis *analysis, size_t most) {
    struct findings *findings = analysis->findings;
    uint64_t whole = 0;
    FOR_EACH_CHILD (child, &analysis->now.tree, 0) whole += analysis->weights[child];
    analysis->notable = whole * NOTABLE / 100 + 1;
    findings->holders = heap_array(most, sizeof *findings->holders);
    FOR_EACH_CHILD (child, &analysis->now.tree, 0) propose(analysis, child, 0);
    while (analysis->candidates.count && findings->holder_count < most)
        examine(analysis, take_heaviest(analysis));
    vec_free(&analysis->candidates);
}

/* ---- One object ---- */

static uint32_t place_to_open(const struct analysis *analysis, const struct query *query) {
    const struct findings *findings = analysis->findings;
    if (query->holder > findings->holder_count)
        error(EXIT_FAILURE, 0, "there is no holder %zu: the list has %zu", query->holder,
              findings->holder_count);
    for (uint32_t place = 1; place < analysis->now.tree.count; place++)
        if (query->holder
                ? analysis->now.tree.places[place].node == findings->holders[query->holder - 1].node
                : node_at(&analysis->now, place)->id == query->id)
            return place;
    error(EXIT_FAILURE, 0, "%s has no object @%u; --holder opens one by its number in the list",
          query->file, query->id);
    return 0;
}

static void open_object(const struct analysis *analysis, const struct query *query) {
    struct findings *findings = analysis->findings;
    const struct dominators *tree = &analysis->now.tree;
    uint32_t place = place_to_open(analysis, query), node = tree->places[place].node;
    findings->opened = heap_array(1, sizeof *findings->opened);
    *findings->opened = (struct opened){describe(analysis, place, query->most),
                                        tree->places[tree->places[place].parent].node,
                                        heap_referrers(&findings->graph, tree, node, query->most),
                                        heap_references(&findings->graph, tree, node, query->most)};
}

/* ---- Growth ---- */

static void *key_for(uint32_t id) {
    return (void *)((uintptr_t)id * sizeof(void *));
}

/* A new object may have taken over old ones, as the new head of a list does. So it has grown by no
 * more than its dominator has. */
static void weigh(struct analysis *analysis, const struct registry *survivors) {
    const struct dominators *tree = &analysis->now.tree;
    uint64_t *weights = analysis->weights = heap_array(tree->count, sizeof *weights);
    analysis->is_old = heap_array(tree->count, sizeof *analysis->is_old);
    for (uint32_t place = 0; place < tree->count; place++) {
        const struct dominated *held = &tree->places[place];
        const struct survivor *old =
            registry_find(survivors, key_for(node_at(&analysis->now, place)->id));
        analysis->is_old[place] = old != NULL;
        weights[place] = held->retained;
        if (old)
            weights[place] -= min_size(old->retained, held->retained);
        else if (place)
            weights[place] = min_size(held->retained, weights[held->parent]);
    }
}

/* Keeps only what the comparison needs, so that two graphs are never in memory together. Returns
 * which heap it was, as a word. */
static uint32_t digest_earlier(const struct query *query, struct findings *findings,
                               struct counts *counts, struct registry *survivors) {
    struct graph graph = {0};
    heap_read(query->earlier, &graph);
    heap_filter_frames(&graph, &query->frames);
    struct view view = view_of(&graph, &findings->words);
    heap_need_memory(registry_reserve(survivors, view.tree.count));
    for (uint32_t place = 0; place < view.tree.count; place++) {
        count(counts, &view, place, true);
        void *key = key_for(node_at(&view, place)->id);
        struct survivor *old = registry_find(survivors, key) ? NULL : registry_add(survivors, key);
        if (old) old->retained = view.tree.places[place].retained;
    }
    uint32_t heap = graph_intern(&findings->words, graph_string(&graph, graph.heap));
    free_view(&view);
    graph_free(&graph);
    return heap;
}

static void sum(struct tally *total, const struct vec *tallies) {
    VEC_FOREACH (struct tally, tally, tallies) {
        total->count += tally->count;
        total->bytes += tally->bytes;
        total->added_count += tally->added_count;
        total->added_bytes += tally->added_bytes;
    }
}

void heap_analyse(const struct query *query, struct findings *findings) {
    const char *earlier = query->earlier;
    struct graph *graph = &findings->graph, *words = &findings->words;
    struct registry survivors = {.entry_size = sizeof(struct survivor)};
    struct counts counts = {0};
    *findings = (struct findings){.compared = earlier != NULL};
    graph_add_string(words, "", 0); /* so that no word is 0 */
    uint32_t heap = earlier ? digest_earlier(query, findings, &counts, &survivors) : 0;

    heap_read(query->file, graph);
    heap_filter_frames(graph, &query->frames);
    findings->same_heap = graph_intern(words, graph_string(graph, graph->heap)) == heap;
    struct analysis analysis = {.findings = findings, .now = view_of(graph, words)};
    for (uint32_t place = 0; place < analysis.now.tree.count; place++)
        count(&counts, &analysis.now, place, false);
    sum(&findings->total, &counts.names);
    findings->names = rank(&counts.names, words, query->most, by_bytes);
    findings->sites = rank(&counts.sites, words, query->most, by_count);
    if (!earlier || findings->same_heap) {
        weigh(&analysis, &survivors);
        heap_need_memory((analysis.arrivals = path_search(graph)) != NULL);
        find_holders(&analysis, max_size(query->most, query->holder));
        if (query->holder || query->id) open_object(&analysis, query);
        free(analysis.arrivals);
    } else if (query->holder || query->id) {
        error(EXIT_FAILURE, 0, "the snapshots are from different runs; name one to open an object");
    }
    registry_free(&survivors);
    free(analysis.weights);
    free(analysis.is_old);
    free_view(&analysis.now);
}

static void free_holder(struct holder *holder) {
    free(holder->names.rows);
    free(holder->sites.rows);
}

void heap_forget(struct findings *findings) {
    for (size_t i = 0; i < findings->holder_count; i++) free_holder(&findings->holders[i]);
    if (findings->opened) {
        free_holder(&findings->opened->holder);
        free(findings->opened->referrers.rows);
        free(findings->opened->references.rows);
    }
    free(findings->opened);
    free(findings->holders);
    free(findings->names.rows);
    free(findings->sites.rows);
    graph_free(&findings->graph);
    graph_free(&findings->words);
}
