/* The part of a snapshot that needs the world stopped: a walk that notes every node and link.
 *
 * It holds what the roots reach strongly. An ephemeron's value hangs on the key, since that is what
 * keeps it, and the ephemeron's own links are weak. Likewise a fiber's references hang on its
 * owner. */
#include "inspect/preview.h"
#include "inspect/snapshot.h"
#include "inspect/walk.h"

/* An identity costs about 40 bytes, and time in every full collection. */
enum { MOST_REMEMBERED = 2000000 };

/* What a weak cell or a weak slot holds. */
struct weak_pair {
    uint32_t holder;   /* its node */
    char *key, *value; /* cells, or NULL */
};

struct pending_value {
    uint32_t pair;
    uint32_t next; /* with the same key: an index plus one */
};

struct capture {
    struct walk walk;
    struct snapshot *snapshot;
    struct graph *graph;
    const struct space *space;
    uint32_t *nodes;       /* by granule; 0 for a cell that has none */
    struct registry roots; /* struct entry, keyed by type and owner; `extra` is its node */
    uint32_t unplaced;     /* counts links whose slots have no offset, in one node after another */
    uint32_t last_from;
    bool pushing;            /* the root being visited is ROOT_PUSHED */
    struct vec pairs;        /* struct weak_pair */
    struct vec pending;      /* struct pending_value */
    struct registry waiting; /* struct entry, keyed by a key with no node; `extra` is a chain */
    struct vec ready;        /* uint32_t: the pairs whose keys have nodes */
};

static void need(struct capture *capture, bool done) {
    if (!done) capture->graph->failed = true;
}

static uint32_t *node_of(const struct capture *capture, const void *cell) {
    return &capture->nodes[granule_of(capture->space, cell)];
}

static bool exists(const struct capture *capture, const char *cell) {
    const struct space *space = capture->space;
    size_t granule = granule_of(space, cell);
    return bit_test(space->allocated, granule) && !bit_test(space->freed, granule) &&
           !cycle_found_dead(&capture->walk.heap->cycle, cell);
}

static uint32_t add_node(struct capture *capture, struct graph_node node) {
    struct vec *nodes = &capture->graph->nodes;
    if (nodes->count == MOST_NODES) capture->snapshot->too_large = capture->graph->failed = true;
    need(capture, vec_reserve(nodes, (nodes->count + 1) * sizeof node));
    if (capture->graph->failed) return 0;
    *graph_node(capture->graph, nodes->count) = node;
    return (uint32_t)nodes->count++;
}

static void add_link(struct capture *capture, uint32_t from, struct graph_edge edge) {
    struct vec *links = &capture->snapshot->links;
    if (links->count == MOST_EDGES) capture->snapshot->too_large = capture->graph->failed = true;
    need(capture, VEC_PUSH(links, struct loose_edge, from, edge));
}

static void add_named_link(struct capture *capture, uint32_t from, uint32_t to, const char *name,
                           enum edge_type type) {
    add_link(capture, from, (struct graph_edge){to, graph_intern(capture->graph, name), type});
}

/* Odd ids rise with time, as V8's do. When no more can be remembered, a cell that cannot move
 * makes an even one of its address. */
static uint32_t id_of(const struct capture *capture, char *cell, struct identity *identity) {
    struct snapshot *snapshot = capture->snapshot;
    loam_heap *heap = snapshot->heap;
    if (identity && identity->number) return identity->number * 2 + 1;
    bool room = shards_count(&heap->attachments.identities) < MOST_REMEMBERED;
    if (!room && !(block_of(capture->space, cell)->kind->flags & LOAM_MOVABLE))
        return (uint32_t)granule_of(capture->space, cell) * 2;
    uint32_t number = ++snapshot->last_number;
    if (snapshot->remembers_ids) {
        struct registry *shard = shards_lock(&heap->attachments.identities, cell);
        if (!identity && room) identity = identity_add(&heap->attachments, shard, cell);
        if (identity) identity->number = number;
        shard_unlock(shard);
    }
    return number * 2 + 1;
}

static void wake_ephemerons(struct capture *capture, const char *key) {
    const struct entry *entry = registry_find(&capture->waiting, key);
    for (uint32_t next = entry ? entry->extra : 0; next;) {
        struct pending_value pending = VEC_AT(&capture->pending, struct pending_value, next - 1);
        need(capture, VEC_PUSH(&capture->ready, uint32_t, pending.pair));
        next = pending.next;
    }
}

static void add_pair(struct capture *capture, uint32_t holder, uintptr_t key_word,
                     uintptr_t value_word) {
    char *key = cell_referred_to(capture->space, key_word, EXACT);
    char *value = cell_referred_to(capture->space, value_word, EXACT);
    uint32_t pair = (uint32_t)capture->pairs.count;
    need(capture, VEC_PUSH(&capture->pairs, struct weak_pair, holder, key, value));
    if (!value || capture->graph->failed) return;
    if (!key || *node_of(capture, key)) {
        need(capture, VEC_PUSH(&capture->ready, uint32_t, pair));
        return;
    }
    struct entry *entry = registry_find(&capture->waiting, key);
    if (!entry) entry = registry_add(&capture->waiting, key);
    need(capture, entry && VEC_PUSH(&capture->pending, struct pending_value, pair, entry->extra));
    if (entry) entry->extra = (uint32_t)capture->pending.count;
}

static void add_preview(struct capture *capture, const struct block *block, const char *cell) {
    char text[PREVIEW_SIZE];
    if (!(block->kind->flags & (KIND_SCANNED | KIND_IS_WEAK)) &&
        preview_of(cell, cell_size_at(capture->space, block, cell), text))
        need(capture, VEC_PUSH(&capture->graph->previews, struct graph_preview,
                               *node_of(capture, cell), graph_intern(capture->graph, text)));
}

static uint32_t node_for_cell(struct capture *capture, char *cell) {
    uint32_t *node = node_of(capture, cell);
    if (*node) return *node;
    const struct block *block = block_of(capture->space, cell);
    struct identity *identity =
        bit_test(capture->space->attached, granule_of(capture->space, cell))
            ? shards_find(&capture->snapshot->heap->attachments.identities, cell)
            : NULL;
    struct graph_node made = {.size = cell_size_at(capture->space, block, cell),
                              .name = graph_intern(capture->graph, block->kind->name),
                              .edges_end = identity ? identity->site : 0,
                              .type =
                                  block->kind->flags & KIND_UNNAMED ? NODE_UNNAMED : NODE_NAMED};
    made.id = id_of(capture, cell, identity);
    *node = add_node(capture, made);
    if (capture->space->config->previews) add_preview(capture, block, cell);
    wake_ephemerons(capture, cell);
    if (block->kind->flags & KIND_IS_WEAK)
        add_pair(capture, *node, (uintptr_t)((loam_weak *)cell)->key,
                 (uintptr_t)((loam_weak *)cell)->value);
    return *node;
}

static uint32_t node_for_root(struct capture *capture, unsigned type) {
    const loam_tracer *tracer = &capture->walk.tracer;
    struct named_root root = {.type = type};
    if (type == ROOT_STACK || type == ROOT_LOCAL || type == ROOT_THREAD_DATA)
        root.thread_id = tracer->thread_id;
    if (type == ROOT_STATIC && !tracer->object) root.type = ROOT_RANGE;
    if (root.type == ROOT_STATIC) root.file = graph_intern(capture->graph, tracer->object);
    void *key = (void *)((((uintptr_t)root.thread_id + root.file) * ROOT_TYPES + root.type) * 8);
    struct entry *entry = registry_find(&capture->roots, key);
    if (entry) return entry->extra;
    root.node = add_node(capture, (struct graph_node){.type = NODE_ROOT});
    entry = registry_add(&capture->roots, key);
    need(capture, entry && VEC_PUSH(&capture->snapshot->roots, struct named_root, root.node,
                                    root.type, root.thread_id, root.file));
    if (entry) entry->extra = root.node;
    return root.node;
}

static uint32_t next_index(struct capture *capture, uint32_t from) {
    if (capture->last_from != from) capture->unplaced = 0;
    capture->last_from = from;
    return capture->unplaced++;
}

static void link_from_root(struct capture *capture, const loam_word_ *slot,
                           struct graph_edge edge) {
    struct snapshot *snapshot = capture->snapshot;
    unsigned type = capture->pushing ? ROOT_PUSHED : capture->walk.tracer.root;
    uint32_t from = node_for_root(capture, type);
    /* These are scanned as if they might be integers only so that their targets stay in place. */
    if (type == ROOT_PIN) edge.type = EDGE_EXACT_INDEX;
    if (type == ROOT_STATIC || type == ROOT_RANGE || type == ROOT_CALLBACK || type == ROOT_PUSHED)
        need(capture,
             VEC_PUSH(&snapshot->root_slots, struct root_slot, slot, snapshot->links.count));
    edge.label = next_index(capture, from);
    add_link(capture, from, edge);
}

static void link_from_cell(struct capture *capture, const loam_word_ *slot,
                           struct graph_edge edge) {
    const char *source = capture->walk.source;
    const struct block *block = block_of(capture->space, source);
    uint32_t from = *node_of(capture, source);
    size_t offset = (uintptr_t)slot - (uintptr_t)source;
    size_t size = cell_size_at(capture->space, block, source);
    char name[128] = "";
    if (offset < size) kind_field_name(block->kind, source, offset, name, sizeof name);
    if (*name) {
        add_named_link(capture, from, edge.to, name,
                       edge_is_conservative(&edge) ? EDGE_CONSERVATIVE_NAME : EDGE_EXACT_NAME);
        return;
    }
    /* A callback may report slots that lie elsewhere. They are numbered after the cell's own. */
    edge.label = (uint32_t)(offset < size ? offset / sizeof *slot
                                          : size / sizeof *slot + next_index(capture, from));
    add_link(capture, from, edge);
}

/* Under stacks=off a stack is scanned only because its thread was interrupted, and its stale words
 * would blur an exact picture. The caller of loam_why_alive() does hold its object that way. */
static bool is_noise(const struct capture *capture) {
    return !capture->walk.source && capture->walk.tracer.root == ROOT_STACK &&
           !capture->space->config->stacks && !capture->snapshot->wanted;
}

static bool note_edge(struct walk *walk, loam_word_ *slot, char *cell) {
    struct capture *capture = (struct capture *)walk;
    if (capture->graph->failed || !exists(capture, cell) || is_noise(capture) ||
        (walk->source && (block_of(capture->space, walk->source)->kind->flags & KIND_IS_WEAK)))
        return false;
    struct graph_edge edge = {.to = node_for_cell(capture, cell),
                              .type = walk->tracer.strength == EXACT ? EDGE_EXACT_INDEX
                                                                     : EDGE_CONSERVATIVE_INDEX};
    if (walk->source)
        link_from_cell(capture, slot, edge);
    else if (!walk->owner)
        link_from_root(capture, slot, edge);
    else if (walk->owner != cell)
        add_named_link(capture, *node_of(capture, walk->owner), edge.to, "(fiber)",
                       edge_is_conservative(&edge) ? EDGE_CONSERVATIVE_NAME : EDGE_EXACT_NAME);
    return true;
}

static bool note_weak_edge(struct walk *walk, struct weak_slot slot, char *key) {
    struct capture *capture = (struct capture *)walk;
    (void)key;
    add_pair(capture,
             walk->source ? *node_of(capture, walk->source) : node_for_root(capture, ROOT_CALLBACK),
             read_slot(slot.key), slot.value ? read_slot(slot.value) : 0);
    return false;
}

static void add_pushed_roots(struct walk *walk) {
    struct capture *capture = (struct capture *)walk;
    if (!capture->snapshot->push_roots) return;
    walk->tracer.root = ROOT_CALLBACK;
    capture->pushing = true;
    capture->snapshot->push_roots(&walk->tracer);
    capture->pushing = false;
}

static void add_uncollectable_cells(struct capture *capture) {
    const struct space *space = capture->space;
    FOR_EACH_BLOCK (block, space) {
        if (!(block->kind->flags & KIND_ROOTED)) continue;
        FOR_EACH_CELL (granule, space->allocated, space, block) {
            if (bit_test(space->freed, granule)) continue;
            uint32_t from = node_for_root(capture, ROOT_UNCOLLECTABLE);
            uint32_t to = node_for_cell(capture, granule_address(space, granule));
            add_link(capture, from,
                     (struct graph_edge){to, next_index(capture, from), EDGE_EXACT_INDEX});
        }
    }
}

static void follow_ephemerons(struct capture *capture) {
    while (capture->ready.count && !capture->graph->failed) {
        uint32_t index = VEC_AT(&capture->ready, uint32_t, --capture->ready.count);
        struct weak_pair pair = VEC_AT(&capture->pairs, struct weak_pair, index);
        if (!exists(capture, pair.value)) continue;
        add_named_link(capture, pair.key ? *node_of(capture, pair.key) : pair.holder,
                       node_for_cell(capture, pair.value), "(ephemeron value)", EDGE_EXACT_NAME);
        need(capture, walk_on(&capture->walk, pair.value));
    }
}

static void link_weakly(struct capture *capture, uint32_t holder, const char *cell,
                        const char *name) {
    if (cell && *node_of(capture, cell))
        add_named_link(capture, holder, *node_of(capture, cell), name, EDGE_WEAK);
}

static void copy_sites(struct capture *capture) {
    struct snapshot *snapshot = capture->snapshot;
    size_t count = registry_count(snapshot->sites), size = count * sizeof(struct site);
    need(capture, vec_reserve(&snapshot->site_copies, size));
    if (!count || capture->graph->failed) return;
    memcpy(snapshot->site_copies.items, registry_at(snapshot->sites, 0), size);
    snapshot->site_copies.count = count;
}

static void capture_heap(struct capture *capture) {
    struct snapshot *snapshot = capture->snapshot;
    add_node(capture, (struct graph_node){
                          .name = graph_intern(capture->graph, ""), .id = 1, .type = NODE_ROOT});
    add_uncollectable_cells(capture);
    need(capture, walk_heap(&capture->walk));
    follow_ephemerons(capture);
    VEC_FOREACH (struct weak_pair, pair, &capture->pairs) {
        link_weakly(capture, pair->holder, pair->key, "key");
        link_weakly(capture, pair->holder, pair->value, "value");
    }
    copy_sites(capture);
    if (snapshot->wanted) snapshot->wanted_node = *node_of(capture, snapshot->wanted);
}

void snapshot_capture(void *arg) {
    struct snapshot *snapshot = arg;
    const struct space *space = &snapshot->heap->space;
    size_t size = (space->extent / GRANULE + 1) * sizeof(uint32_t);
    struct capture capture = {.walk = {.heap = snapshot->heap,
                                       .edge = note_edge,
                                       .weak_edge = note_weak_edge,
                                       .visit_more_roots = add_pushed_roots},
                              .snapshot = snapshot,
                              .graph = &snapshot->graph,
                              .space = space,
                              .nodes = os_map(size),
                              .roots = {.entry_size = sizeof(struct entry)},
                              .waiting = {.entry_size = sizeof(struct entry)}};
    need(&capture, capture.nodes != NULL);
    if (!capture.nodes) return;
    capture_heap(&capture);
    walk_destroy(&capture.walk);
    os_unmap(capture.nodes, size);
    registry_free(&capture.roots);
    registry_free(&capture.waiting);
    vec_free(&capture.pairs);
    vec_free(&capture.pending);
    vec_free(&capture.ready);
}
