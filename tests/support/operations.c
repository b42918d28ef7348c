/* What the random mutator does. Each operation changes heap and model alike, keeps references in
 * local handles across collection points, and never leaves a pointer to an object that it frees. */
#include "model.h"

#include "harness.h"

#include <string.h>

enum { MAX_ANCHORS = 48, MAX_IMMORTALS = 24, MAX_BATCH = 48 };

/* A slot of an object, or with no holder a root. */
struct place {
    struct ref holder;
    size_t index;
};

static struct edge *edge_at(struct graph *graph, struct place place) {
    struct record *holder = place.holder.record;
    return holder ? &holder->edges[place.index] : &graph->roots[place.index];
}

static void **slot_at(struct graph *graph, struct place place) {
    return place.holder.record ? slot_of(place.holder, place.index)
                               : graph->root_slots[place.index];
}

static inline __attribute__((always_inline)) struct ref
load(struct graph *graph, struct actor *actor, struct place place) {
    struct ref object =
        follow(actor, place.holder.record, slot_at(graph, place), *edge_at(graph, place));
    actor->tally.loads++;
    if (!object.record || object.record->role != ORDINARY) return object;
    const struct seal *seal = &object.record->seal;
    uint64_t found = ((const loam_word_ *)(void *)object.address)[seal->word];
    if ((found & seal->mask) != seal->bits)
        diverged(actor, object.record, "%p holds %#zx in word %zu, not %#zx",
                 (void *)object.address, found, seal->word, seal->bits);
    return object;
}

static void set_edge(struct edge *edge, struct edge to) {
    if (to.target) to.target->referrers++;
    if (edge->target) edge->target->referrers--;
    *edge = to;
}

/* A reference may point into its object, and carries a tag or a box where the heap has them. */
static uintptr_t pick_bits(struct actor *actor, const struct record *target) {
    static const uintptr_t tags[] = {0, 3, 5};
    uintptr_t offset = by_chance(actor, 8) ? draw(actor, target->size) : 0;
    if (actor->plan->encoding == TAGGED_REFERENCES)
        return offset / 8 * 8 + tags[draw(actor, COUNT(tags))];
    if (actor->plan->encoding == BOXED_REFERENCES) return offset + (draw(actor, 4) << 48);
    return offset;
}

static void write_slot(struct graph *graph, struct actor *actor, struct place place, void *word) {
    void **slot = slot_at(graph, place);
    const struct record *holder = place.holder.record;
    bool needs_barrier = holder && (holder->sort->flags & LOAM_BARRIERED);
    actor->changed = true;
    if (holder && holder->generator) {
        generator_write(actor, place.holder, place.index, word);
    } else if (holder && holder->sort->tagged && by_chance(actor, 2)) {
        struct {
            uint8_t tag;
            void *word;
        } *pair = (void *)(slot - 1);
        LOAM_STORE_TAGGED(actor->self, pair, word, word, tag, pair->tag);
    } else if (by_chance(actor, 8)) {
        if (!loam_compare_and_swap(actor->self, slot, *slot, word))
            diverged(actor, holder, "compare-and-swap failed on an uncontended slot");
    } else if (needs_barrier || by_chance(actor, 8)) {
        LOAM_STORE(actor->self, (struct { void *word; } *)slot, word, word);
    } else {
        __atomic_store_n(slot, word, __ATOMIC_RELAXED); /* `=`, which a marker may be reading */
    }
}

static void store(struct graph *graph, struct actor *actor, struct place place, struct ref value) {
    struct edge edge = {value.record, value.record ? pick_bits(actor, value.record) : 0};
    write_slot(graph, actor, place, (void *)((uintptr_t)value.address + edge.bits));
    set_edge(edge_at(graph, place), edge);
    loam_keep_alive(value.address);
}

static struct place any_root(struct actor *actor) {
    return (struct place){.index = 1 + draw(actor, ROOTS - 1)};
}

void graph_set_root(struct graph *graph, struct actor *actor, struct ref object) {
    store(graph, actor, any_root(actor), object);
}

/* Reading a weak reference may revive an object that a marking cycle has already passed by. */
static struct ref through_weak(struct actor *actor, struct ref weak) {
    struct ref key = {weak.record->key, read_weak(actor, weak, NULL)};
    if (!key.address) return (struct ref){0};
    if (!key.record || key.record->freed)
        diverged(actor, weak.record, "a cleared weak reference gives %p", (void *)key.address);
    return key;
}

static inline struct ref load_spine(struct graph *graph, struct actor *actor) {
    struct ref spine = load(graph, actor, (struct place){.index = 0});
    if (!spine.record) diverged(actor, NULL, "the model has lost its spine");
    return spine;
}

/* Walks at random from the spine or another root. It is never the spine's own root. */
static struct place pick_place(struct graph *graph, struct actor *actor) {
    struct place place = any_root(actor);
    if (!by_chance(actor, 4)) {
        place.holder = load_spine(graph, actor);
        place.index = draw(actor, place.holder.record->slot_count);
    }
    while (!by_chance(actor, 6)) {
        struct ref next = load(graph, actor, place);
        if (next.record && next.record->role == WEAK) next = through_weak(actor, next);
        if (!next.record || next.record->slot_count == 0) break;
        struct place deeper = {next, draw(actor, next.record->slot_count)};
        if (!edge_at(graph, deeper)->target && by_chance(actor, 2)) break;
        place = deeper;
    }
    return place;
}

static struct ref pick_object(struct graph *graph, struct actor *actor) {
    struct ref object = load(graph, actor, pick_place(graph, actor));
    if (object.record && object.record->role == WEAK && by_chance(actor, 2))
        return through_weak(actor, object);
    return object;
}

static bool is_growing(const struct graph *graph, const struct actor *actor) {
    return graph->population < actor->plan->population;
}

static size_t pick_size(struct actor *actor, const struct sort *sort) {
    size_t limit = 64;
    if (by_chance(actor, 16)) limit = 320;
    if (by_chance(actor, 128)) limit = 4 * KIB;
    if (by_chance(actor, 1024)) limit = 80 * KIB;
    return sort->least_size + draw(actor, limit);
}

static bool is_anchored(const struct sort *sort) {
    return sort->flags & (LOAM_UNCOLLECTABLE | LOAM_IMMORTAL);
}

static void expect_zeros(struct actor *actor, struct ref object, size_t from) {
    if (object.record->sort->flags & LOAM_UNZEROED) return;
    for (size_t i = from; i < object.record->size; i++)
        if (object.address[i])
            diverged(actor, object.record, "byte %zu of new %p is set", i, (void *)object.address);
}

static struct ref adopt(struct graph *graph, struct actor *actor, struct ref object) {
    const struct sort *sort = object.record->sort;
    if (!object.address) diverged(actor, object.record, "no memory: %s", loam_error());
    pattern_begin(actor, object);
    actor->changed = true;
    if (!(sort->flags & LOAM_MOVABLE)) object.record->fixed_at = (uintptr_t)object.address;
    if (is_anchored(sort)) records_add(&graph->anchors, object.record);
    graph->immortals += (sort->flags & LOAM_IMMORTAL) != 0;
    return object;
}

static struct ref allocate(struct graph *graph, struct actor *actor, const struct sort *sort,
                           size_t size) {
    struct ref object = {record_new(graph, sort, size), NULL};
    if (by_chance(actor, 128)) {
        object.record->alignment = (size_t)32 << draw(actor, 10);
        object.address =
            loam_alloc_aligned(actor->self, sort->kind, size, object.record->alignment);
    } else if (sort->kind == LOAM_WORDS) {
        object.address = loam_malloc(actor->self, size);
    } else {
        object.address = loam_alloc(actor->self, sort->kind, size);
    }
    return adopt(graph, actor, object);
}

static void initialise(struct actor *actor, struct ref object, size_t index, struct ref value) {
    if (!value.record || index >= object.record->slot_count) return;
    struct edge edge = {value.record, pick_bits(actor, value.record)};
    LOAM_INIT(actor->self, (struct { uintptr_t word; } *)slot_of(object, index), word,
              (uintptr_t)value.address + edge.bits);
    set_edge(&object.record->edges[index], edge);
    loam_keep_alive(value.address);
}

/* Puts a new object at a place. With `keep`, it takes over what was there. */
static void create_at(struct graph *graph, struct actor *actor, struct place place, bool keep) {
    const struct sort *sort = sort_pick(actor);
    if (is_anchored(sort) && graph->anchors.count >= MAX_ANCHORS) return;
    if ((sort->flags & LOAM_IMMORTAL) && graph->immortals >= MAX_IMMORTALS) return;
    struct ref peer = by_chance(actor, 4) ? pick_object(graph, actor) : (struct ref){0};
    LOAM_LOCAL(actor->self, place.holder.address);
    LOAM_LOCAL(actor->self, peer.address);
    struct ref object = allocate(graph, actor, sort, pick_size(actor, sort));
    size_t slots = object.record->slot_count;
    struct ref displaced = load(graph, actor, place);
    if (keep && displaced.record && slots == 0) return;
    if (slots > 1) initialise(actor, object, 1 + draw(actor, slots - 1), peer);
    if (keep) initialise(actor, object, 0, displaced);
    store(graph, actor, place, object);
}

static void create(struct graph *graph, struct actor *actor) {
    bool keep = is_growing(graph, actor) || by_chance(actor, 4);
    create_at(graph, actor, pick_place(graph, actor), keep);
}

static void create_short_lived(struct graph *graph, struct actor *actor) {
    create_at(graph, actor, any_root(actor), by_chance(actor, 2));
}

/* Makes a batch, chains it with LOAM_INIT, and puts it in a root. */
static void create_batch(struct graph *graph, struct actor *actor) {
    const struct sort *sort = sort_pick(actor);
    if (is_anchored(sort)) return;
    void *batch[MAX_BATCH] = {0};
    size_t size = pick_size(actor, sort);
    size_t count = 1 + draw(actor, size < KIB && by_chance(actor, 8) ? MAX_BATCH : 4);
    if (!loam_add_roots(actor->self, batch, sizeof batch, LOAM_CONSERVATIVE) ||
        loam_alloc_many(actor->self, sort->kind, size + (sort->kind == LOAM_WORDS), batch, count) !=
            count)
        diverged(actor, NULL, "no batch of %zu: %s", count, loam_error());
    struct ref chain = {0};
    for (size_t i = 0; i < count; i++) {
        struct ref object =
            adopt(graph, actor, (struct ref){record_new(graph, sort, size), batch[i]});
        initialise(actor, object, 0, chain);
        chain = object;
    }
    graph_set_root(graph, actor, chain);
    loam_remove_roots(actor->self, batch);
}

static void share(struct graph *graph, struct actor *actor) {
    struct place to = pick_place(graph, actor);
    if (is_growing(graph, actor) && edge_at(graph, to)->target) to = any_root(actor);
    store(graph, actor, to, pick_object(graph, actor));
}

/* The move that hides an object from a marker: copy a reference, then erase the original. */
static void rewire(struct graph *graph, struct actor *actor) {
    struct place from = pick_place(graph, actor), to = pick_place(graph, actor);
    struct ref moved = load(graph, actor, from), displaced = load(graph, actor, to);
    store(graph, actor, to, moved);
    store(graph, actor, from, is_growing(graph, actor) ? displaced : (struct ref){0});
}

/* Stores a word that is no reference. Where the heap can tell, it looks much like one. */
static void store_immediate(struct graph *graph, struct actor *actor) {
    struct place place = pick_place(graph, actor);
    if (is_growing(graph, actor) && edge_at(graph, place)->target) return;
    const struct record *holder = place.holder.record;
    bool exact = holder ? !(holder->sort->flags & LOAM_CONSERVATIVE)
                        : !graph->root_is_conservative[place.index];
    uintptr_t decoy = (uintptr_t)pick_object(graph, actor).address, bits = (uintptr_t)graph;
    if (exact && actor->plan->encoding == TAGGED_REFERENCES) bits = decoy + 1;
    if (exact && actor->plan->encoding == BOXED_REFERENCES) bits = decoy + (0x4010ULL << 48);
    write_slot(graph, actor, place, (void *)bits);
    set_edge(edge_at(graph, place), (struct edge){NULL, bits});
}

static void copy_slots(struct graph *graph, struct actor *actor) {
    struct place from = pick_place(graph, actor);
    struct place to = by_chance(actor, 4) ? from : pick_place(graph, actor);
    struct record *source = from.holder.record, *target = to.holder.record;
    if (!source || !target || source->sort->stride != 1 || target->sort->stride != 1) return;
    /* A decoy would become a reference in a conservative object. */
    if (target->sort->flags & ~source->sort->flags & LOAM_CONSERVATIVE) return;
    if (source == target && to.index + 1 < target->slot_count) to.index++;
    struct edge edges[12];
    size_t count = draw(actor, is_growing(graph, actor) ? 3 : COUNT(edges));
    if (count > source->slot_count - from.index) count = source->slot_count - from.index;
    if (count > target->slot_count - to.index) count = target->slot_count - to.index;
    loam_copy(actor->self, slot_at(graph, to), slot_at(graph, from), count * WORD);
    actor->changed = count > 0;
    memcpy(edges, &source->edges[from.index], count * sizeof *edges);
    for (size_t i = 0; i < count; i++) set_edge(&target->edges[to.index + i], edges[i]);
}

/* A doubted object's finalizer may be due already, or running on another thread. */
static bool may_cancel_finalizer(const struct record *record) {
    return record->finalizer == NO_FINALIZER || !record->doubted;
}

static bool may_free(const struct record *record, size_t referrers) {
    return record && record->role == ORDINARY && record->referrers == referrers && !record->pins &&
           !record->in_weak_slot && !record->generator && may_cancel_finalizer(record);
}

static void free_object(struct actor *actor, struct ref object) {
    if (!loam_free(actor->self, object.address))
        diverged(actor, object.record, "cannot free: %s", loam_error());
    object.record->freed = true;
    object.record->finalizer = NO_FINALIZER;
}

static void unlink_and_free(struct graph *graph, struct actor *actor) {
    struct place place = pick_place(graph, actor);
    struct ref object = load(graph, actor, place);
    if (!may_free(object.record, 1) || is_anchored(object.record->sort)) return;
    store(graph, actor, place, (struct ref){0});
    free_object(actor, object);
}

static void resize(struct graph *graph, struct actor *actor) {
    struct place place = pick_place(graph, actor);
    struct ref object = load(graph, actor, place);
    struct record *record = object.record;
    /* Whether these carry over depends on whether the result is the same object. */
    if (!may_free(record, 1) || is_anchored(record->sort) || record->finalizer || record->hash ||
        record->weakly_held || record == place.holder.record)
        return;
    size_t size = pick_size(actor, record->sort) / WORD * WORD + WORD;
    size_t kept = size < record->size ? size : record->size;
    LOAM_LOCAL(actor->self, place.holder.address);
    store(graph, actor, place, (struct ref){0});
    object.address = loam_realloc(actor->self, object.address, size);
    if (!object.address) diverged(actor, record, "cannot resize: %s", loam_error());
    pattern_check(actor, object, kept);
    record_resize(record, size);
    expect_zeros(actor, object, kept);
    /* The old end of the pattern may lie in what is now a slot. */
    for (size_t i = sort_slot_count(record->sort, kept); i < record->slot_count; i++)
        __atomic_store_n(slot_of(object, i), NULL, __ATOMIC_RELAXED); /* as in write_slot() */
    pattern_write(object);
    record->alignment = 16;
    if (record->fixed_at) record->fixed_at = (uintptr_t)object.address;
    store(graph, actor, place, object);
}

static void pin(struct graph *graph, struct actor *actor) {
    struct ref object = pick_object(graph, actor);
    if (!object.record || graph->anchors.count >= MAX_ANCHORS) return;
    do {
        if (!loam_pin(actor->self, object.address))
            diverged(actor, object.record, "cannot pin: %s", loam_error());
        actor->changed = true;
        object.record->pins++;
        object.record->fixed_at = (uintptr_t)object.address;
        records_add(&graph->anchors, object.record);
    } while (by_chance(actor, 4));
}

/* Undoes a pin, or frees an uncollectable object. */
static void weigh_anchor(struct graph *graph, struct actor *actor) {
    struct records *anchors = &graph->anchors;
    if (anchors->count == 0) return;
    size_t index = draw(actor, anchors->count);
    struct record *record = anchors->at[index];
    struct ref object = {record, (char *)record->fixed_at};
    if (record->pins) {
        if (!loam_unpin(actor->self, object.address))
            diverged(actor, record, "cannot unpin: %s", loam_error());
        if (--record->pins == 0 && (record->sort->flags & LOAM_MOVABLE)) record->fixed_at = 0;
    } else if ((record->sort->flags & LOAM_UNCOLLECTABLE) && may_free(record, 0)) {
        free_object(actor, object);
    } else {
        return;
    }
    actor->changed = true;
    anchors->at[index] = anchors->at[--anchors->count];
}

static void take_hash(struct graph *graph, struct actor *actor) {
    struct ref object = pick_object(graph, actor);
    if (!object.record || object.record->hash) return;
    object.record->hash = loam_hash(actor->self, object.address);
    actor->changed = true;
    if (!object.record->hash) diverged(actor, object.record, "no hash: %s", loam_error());
}

static void make_weak(struct graph *graph, struct actor *actor) {
    static const struct sort weak_sort = {.name = "weak", .flags = LOAM_MOVABLE, .stride = 1};
    struct ref key =
        by_chance(actor, 2) ? load(graph, actor, any_root(actor)) : pick_object(graph, actor);
    struct place place = pick_place(graph, actor);
    if (!key.record || (is_growing(graph, actor) && edge_at(graph, place)->target)) return;
    LOAM_LOCAL(actor->self, place.holder.address);
    struct ref weak = {record_new(graph, &weak_sort, 1), NULL};
    weak.record->key = key.record;
    key.record->weakly_held = true;
    if (by_chance(actor, 2)) {
        weak.record->role = WEAK;
        weak.address = (char *)loam_weak_new(actor->self, key.address);
    } else {
        struct ref value = load(graph, actor, any_root(actor));
        weak.record->role = EPHEMERON;
        weak.record->value = value.record;
        if (value.record) value.record->referrers++;
        weak.address = (char *)loam_ephemeron_new(actor->self, key.address, value.address);
    }
    if (!weak.address) diverged(actor, key.record, "no weak reference: %s", loam_error());
    store(graph, actor, place, weak);
}

/* As for ephemerons, a value counts as referred to for good. */
static void write_weak_slot(struct actor *actor, struct ref weak, size_t index, struct ref target) {
    *(index ? &weak.record->value : &weak.record->key) = target.record;
    if (target.record && index) target.record->referrers++;
    if (target.record && !index) target.record->in_weak_slot = true;
    actor->changed = true;
    loam_store(actor->self, (void **)(void *)weak.address + index, target.address);
}

static void make_weak_slot(struct graph *graph, struct actor *actor) {
    bool is_ephemeron = by_chance(actor, 2);
    const struct sort *sort =
        &actor->sorts->weak[is_ephemeron][draw(actor, actor->sorts->weak_count)];
    struct ref weak = {record_new(graph, sort, 1), loam_alloc(actor->self, sort->kind, 2 * WORD)};
    if (!weak.address) diverged(actor, weak.record, "no memory: %s", loam_error());
    weak.record->role = is_ephemeron ? EPHEMERON : WEAK;
    struct ref key =
        by_chance(actor, 2) ? load(graph, actor, any_root(actor)) : pick_object(graph, actor);
    struct place place = pick_place(graph, actor);
    if (!key.record || (is_growing(graph, actor) && edge_at(graph, place)->target)) return;
    write_weak_slot(actor, weak, 0, key);
    if (is_ephemeron) write_weak_slot(actor, weak, 1, load(graph, actor, any_root(actor)));
    store(graph, actor, place, weak);
    loam_keep_alive(key.address);
}

/* Gives a weak slot another target, or an ephemeron another value. */
static void change_weak(struct graph *graph, struct actor *actor) {
    struct ref weak = {0}, target = pick_object(graph, actor);
    for (int tries = 0; tries < 4 && (!weak.record || weak.record->role == ORDINARY); tries++)
        weak = load(graph, actor, pick_place(graph, actor));
    if (!weak.record || weak.record->role == ORDINARY) return;
    bool has_slots = weak.record->sort->kind != 0;
    if (weak.record->role == WEAK) {
        if (has_slots && target.record) write_weak_slot(actor, weak, 0, target);
    } else if (has_slots) {
        void *key = read_weak(actor, weak, NULL);
        if (key) write_weak_slot(actor, weak, 1, target);
        loam_keep_alive(key);
    } else if (loam_ephemeron_set(actor->self, (void *)weak.address, target.address)) {
        actor->changed = true;
        weak.record->value = target.record;
        if (target.record) target.record->referrers++;
    }
}

static void watch(struct graph *graph, struct actor *actor) {
    size_t index = draw(actor, MAX_WATCHED);
    if (!actor->plan->hooked || graph->watching[index]) return;
    struct ref object = pick_object(graph, actor);
    if (!object.record || object.record->watched_at) return;
    actor->changed = true;
    graph->watching[index] = object.record->in_weak_slot = true;
    object.record->watched_at = &graph->watched[index];
    *object.record->watched_at = object.address;
    loam_keep_alive(object.address);
}

/* Their stacks last until the end of the run, so they are spread over it. */
static void make_generator(struct graph *graph, struct actor *actor) {
    if (graph->shared || actor->plan->on_fibers ||
        graph->generator_count > (MAX_GENERATORS - 1) * actor->step / (actor->plan->steps + 1))
        return;
    const struct sort *sort = &actor->sorts->generator;
    struct ref owner = adopt(
        graph, actor,
        (struct ref){record_new(graph, sort, WORD), loam_alloc(actor->self, sort->kind, WORD)});
    generator_start(graph, actor, owner);
    struct place place = pick_place(graph, actor);
    store(graph, actor, (struct place){owner, 0}, load(graph, actor, place));
    store(graph, actor, place, owner);
}

static void toggle_finalizer(struct graph *graph, struct actor *actor) {
    struct ref object = pick_object(graph, actor);
    struct record *record = object.record;
    if (!record || record->role != ORDINARY || record->sort->destructible ||
        !may_cancel_finalizer(record))
        return;
    bool cancel = record->finalizer != NO_FINALIZER, ordered = by_chance(actor, 16);
    record->finalizer = ordered ? ORDERED_FINALIZER : UNORDERED_FINALIZER;
    actor->changed = true;
    if (cancel) record->finalizer = NO_FINALIZER;
    if (!loam_set_finalizer(actor->self, object.address, cancel ? NULL : hand_back, record,
                            ordered          ? LOAM_ORDERED
                            : record->id % 4 ? LOAM_UNORDERED
                                             : LOAM_NEWEST_FIRST))
        diverged(actor, record, "cannot set a finalizer: %s", loam_error());
}

/* ---- Bursts: a program's loops, which fill runs with cells of one shape and store densely. ----
 */

/* Pushes new objects on a list, and returns how many. */
static size_t push_many(struct graph *graph, struct actor *actor, size_t count) {
    const struct sort *sort = sort_pick(actor);
    size_t size = sort->least_size + draw(actor, 32);
    if (is_anchored(sort) || sort->destructible || sort_slot_count(sort, size) == 0) return 0;
    struct place head = by_chance(actor, 16) ? pick_place(graph, actor) : any_root(actor);
    LOAM_LOCAL(actor->self, head.holder.address);
    if (!head.holder.record) store(graph, actor, head, (struct ref){0});
    for (size_t i = 0; i < count; i++) {
        struct ref object = {record_new(graph, sort, size), NULL};
        object.address = sort->kind == LOAM_WORDS ? loam_malloc(actor->self, size)
                                                  : loam_alloc(actor->self, sort->kind, size);
        adopt(graph, actor, object);
        initialise(actor, object, 0, load(graph, actor, head));
        store(graph, actor, head, object);
    }
    return count;
}

/* Swaps what the slots of two objects hold, and returns how many swaps moved a reference. */
static size_t swap_many(struct graph *graph, struct actor *actor, size_t count) {
    struct place one = pick_place(graph, actor);
    struct place other = {.holder = load_spine(graph, actor)};
    if (!one.holder.record || one.holder.record->generator) return 0;
    size_t swaps = 0;
    for (size_t i = 0; i < count; i++) {
        one.index = draw(actor, one.holder.record->slot_count);
        other.index = draw(actor, other.holder.record->slot_count);
        struct ref first = load(graph, actor, one), second = load(graph, actor, other);
        if (first.record == second.record) continue;
        store(graph, actor, one, second);
        store(graph, actor, other, first);
        swaps++;
    }
    return swaps;
}

static void burst(struct graph *graph, struct actor *actor) {
    size_t count = 1 + draw(actor, actor->plan->burst);
    size_t done = (by_chance(actor, 2) ? push_many : swap_many)(graph, actor, count);
    actor->tally.operations += done;
    actor->tally.in_bursts += done;
    graph->steps_since_check += done / 4; /* they add little to what a check has to go through */
}

/* ---- The choice ---- */

void graph_populate(struct graph *graph, struct actor *actor) {
    size_t population = actor->plan->population;
    struct ref spine = allocate(graph, actor, &actor->sorts->all[0], (population / 6 + 2) * WORD);
    store(graph, actor, (struct place){.index = 0}, spine);
    for (size_t i = 0; i < population; i++) create(graph, actor);
}

void graph_mutate(struct graph *graph, struct actor *actor) {
    static const struct {
        void (*run)(struct graph *graph, struct actor *actor);
        size_t percent;
    } operations[] = {
        {create, 24},
        {rewire, 22},
        {create_short_lived, 16},
        {create_batch, 2},
        {share, 8},
        {copy_slots, 4},
        {make_weak, 3},
        {make_weak_slot, 3},
        {change_weak, 2},
        {watch, 1},
        {make_generator, 1},
        {store_immediate, 3},
        {weigh_anchor, 3},
        {unlink_and_free, 2},
        {resize, 2},
        {toggle_finalizer, 2},
        {pin, 1},
        {take_hash, 1},
    };
    if (actor->plan->burst && by_chance(actor, 8)) burst(graph, actor);
    size_t roll = draw(actor, 100), i = 0;
    for (; roll >= operations[i].percent; i++) roll -= operations[i].percent;
    actor->changed = false;
    operations[i].run(graph, actor);
    actor->tally.operations += actor->changed;
    graph->steps_since_check++;
}
