/* The table of finalizers, and the queue of those that are due. */
#include "weak/attachments.h"

#include <stdlib.h>

/* An entry that changes is added afresh, so that the next minor collection sees its data. */
static bool set_in(struct attachments *attachments, struct registry *shard, char *cell,
                   const struct finalizer *finalizer, struct finalizer *previous) {
    struct finalizer *entry = registry_find(shard, cell);
    struct finalizer was = entry ? *entry : (struct finalizer){0};
    if (entry) registry_remove(shard, entry);
    if (finalizer->fn) {
        entry = registry_add(shard, cell);
        if (!entry) return false;
        /* Relaxed: calls that the program has ordered get their numbers in that order. */
        uint64_t made = __atomic_add_fetch(&attachments->finalizers_made, 1, __ATOMIC_RELAXED);
        entry->entry.extra = finalizer->entry.extra;
        entry->fn = finalizer->fn;
        entry->data = finalizer->data;
        entry->serial = made * 2 + finalizer->serial % 2;
        cell_attach(attachments->space, cell);
    }
    if (previous) *previous = was;
    return true;
}

bool finalizer_set(struct attachments *attachments, loam_thread *self, char *cell,
                   struct finalizer finalizer, struct finalizer *previous) {
    struct shards *table = &attachments->finalizers;
    if (finalizer.fn && finalizer.data) os_excuse_leak(finalizer.data);
    struct registry *shard = self ? shard_enter(self, table, cell) : shards_lock(table, cell);
    bool set = set_in(attachments, shard, cell, &finalizer, previous);
    if (self)
        shard_leave(self, shard);
    else
        shard_unlock(shard);
    return set;
}

static bool enqueue(struct attachments *attachments, const struct finalizer *finalizer) {
    if (!VEC_PUSH(&attachments->due, struct finalizer, finalizer->entry, finalizer->fn,
                  finalizer->data, finalizer->serial))
        return false;
    attachments->unsorted |= finalizer->serial % 2;
    POKE(attachments->due_count, attachments->due_count + 1);
    return true;
}

bool finalizer_make_due(struct attachments *attachments, struct registry *shard,
                        struct finalizer *finalizer) {
    if (!enqueue(attachments, finalizer)) return false;
    registry_remove(shard, finalizer);
    return true;
}

bool finalizer_make_due_for(struct attachments *attachments, const char *cell, bool in_stop) {
    struct shards *table = &attachments->finalizers;
    struct registry *shard = in_stop ? shards_of(table, cell) : shards_lock(table, cell);
    struct finalizer *finalizer = registry_find(shard, cell);
    bool queued = finalizer && finalizer_make_due(attachments, shard, finalizer);
    if (!in_stop) shard_unlock(shard);
    return queued;
}

void finalizers_note_resurrected(struct attachments *attachments, size_t bytes) {
    attachments->resurrected_bytes = attachments->due_bytes + bytes;
    attachments->due_bytes = attachments->due_count ? attachments->resurrected_bytes : 0;
}

/* ---- Destructors ---- */

static void run_destructor(loam_thread *self, void *object, void *unused) {
    const struct kind *kind = block_of(self->allocator.space, object)->kind;
    loam_finalizer_fn *destructor =
        __atomic_load_n(&kind->destructor, __ATOMIC_ACQUIRE); /* with its data */
    (void)unused;
    destructor(self, object, kind->destructor_data);
}

bool destructor_is_next(struct attachments *attachments, const struct block *block,
                        const char *cell) {
    const struct space *space = attachments->space;
    return cell_awaits_destructor(space, block, cell) &&
           !(PEEK(block->annotated) && bit_test(space->attached, granule_of(space, cell)) &&
             shards_has(&attachments->finalizers, cell));
}

/* Only an annotated cell can be an exception. */
uint64_t destructors_next_among(struct attachments *attachments, const struct block *block,
                                size_t word, uint64_t cells) {
    const struct space *space = attachments->space;
    if (!cells || !PEEK(block->annotated)) return cells;
    cells &= ~(PEEK(space->finalized[word]) | PEEK(space->freed[word]));
    for (uint64_t rest = cells & PEEK(space->attached[word]); rest; rest &= rest - 1) {
        size_t granule = word * 64 + (size_t)__builtin_ctzll(rest);
        if (shards_has(&attachments->finalizers, granule_address(space, granule)))
            cells &= ~bit_mask(granule);
    }
    return cells;
}

bool destructors_make_due(struct attachments *attachments, size_t word, uint64_t cells) {
    const struct space *space = attachments->space;
    struct vec *due = &attachments->due;
    size_t count = (size_t)__builtin_popcountll(cells);
    if (!vec_reserve(due, (due->count + count) * sizeof(struct finalizer))) return false;
    for (uint64_t rest = cells; rest; rest &= rest - 1)
        VEC_AT(due, struct finalizer, due->count++) = (struct finalizer){
            {.key = granule_address(space, word * 64 + (size_t)__builtin_ctzll(rest))},
            .fn = (void (*)(void))run_destructor};
    POKE(attachments->due_count, attachments->due_count + count);
    /* As cell_set_finalized() does. Relaxed: the lock publishes them. */
    POKE(block_of(space, granule_address(space, word * 64))->annotated, true);
    __atomic_fetch_or(&space->attached[word], cells, __ATOMIC_RELAXED);
    __atomic_fetch_or(&space->finalized[word], cells, __ATOMIC_RELAXED);
    return true;
}

bool destructor_make_due(struct attachments *attachments, char *cell) {
    size_t granule = granule_of(attachments->space, cell);
    return destructors_make_due(attachments, granule / 64, bit_mask(granule));
}

bool destructor_attach(struct attachments *attachments, char *cell) {
    if (!finalizer_set(
            attachments, NULL, cell,
            (struct finalizer){{.extra = DESTRUCTOR}, .fn = (void (*)(void))run_destructor}, NULL))
        return false;
    cell_set_finalized(attachments->space, cell);
    return true;
}

static bool is_destructor_of(const struct finalizer *finalizer, const char *cell) {
    return finalizer && finalizer->entry.key == cell &&
           finalizer->fn == (void (*)(void))run_destructor;
}

/* Each of many destructors may ask, so the queue is indexed. Without memory the rest is searched.
 */
static struct finalizer *queued_destructor(struct attachments *attachments, const char *cell) {
    struct finalizer *queue = attachments->due.items;
    struct entry *place;
    size_t index = max_size(attachments->placed, attachments->first_due);
    for (; index < attachments->due.count &&
           (place = registry_add(&attachments->places, queue[index].entry.key));
         index++)
        place->extra = (uint32_t)index;
    for (attachments->placed = index; index < attachments->due.count; index++)
        if (is_destructor_of(&queue[index], cell)) return &queue[index];
    for (place = registry_find(&attachments->places, cell); place;
         place = registry_find_next(&attachments->places, place))
        if (place->extra >= attachments->first_due && is_destructor_of(&queue[place->extra], cell))
            return &queue[place->extra];
    return NULL;
}

static void forget_places(struct attachments *attachments) {
    if (attachments->placed) registry_free(&attachments->places);
    attachments->placed = 0;
}

static void run_nothing(loam_thread *self, void *object, void *data) {
    (void)self, (void)object, (void)data;
}

/* The entry stays in the queue, since under `refcount` it holds a count. */
bool destructor_withdraw(struct attachments *attachments, const char *cell) {
    struct registry *shard = shards_lock(&attachments->finalizers, cell);
    struct finalizer *finalizer = registry_find(shard, cell);
    if (!is_destructor_of(finalizer, cell)) finalizer = queued_destructor(attachments, cell);
    if (finalizer) finalizer->fn = (void (*)(void))run_nothing;
    shard_unlock(shard);
    return finalizer != NULL;
}

/* ---- The queue ---- */

static int newest_first(const void *a, const void *b) {
    uint64_t first = ((const struct finalizer *)a)->serial,
             second = ((const struct finalizer *)b)->serial;
    return (first < second) - (first > second);
}

/* The table is mostly in order of age, and so the queue often needs only to be turned round. */
static void sort_queue(struct attachments *attachments) {
    struct finalizer *queue = &VEC_AT(&attachments->due, struct finalizer, attachments->first_due);
    size_t count = attachments->due_count, rising = 1;
    while (rising < count && queue[rising - 1].serial <= queue[rising].serial) rising++;
    attachments->unsorted = false;
    attachments->settled_due = 0;
    forget_places(attachments);
    if (rising < count) {
        qsort(queue, count, sizeof *queue, newest_first);
        return;
    }
    for (size_t index = 0; index < count / 2; index++) {
        struct finalizer oldest = queue[index];
        queue[index] = queue[count - 1 - index];
        queue[count - 1 - index] = oldest;
    }
}

bool finalizer_take(struct attachments *attachments, struct finalizer *finalizer) {
    if (!attachments->due_count) return false;
    if (UNLIKELY(attachments->unsorted)) sort_queue(attachments);
    *finalizer = VEC_AT(&attachments->due, struct finalizer, attachments->first_due++);
    attachments->due_bytes -= attachments->due_bytes / attachments->due_count;
    POKE(attachments->due_count, attachments->due_count - 1);
    if (!attachments->due_count) {
        vec_clear(&attachments->due);
        forget_places(attachments);
        attachments->first_due = attachments->settled_due = 0;
    }
    return true;
}

static void visit_word(loam_tracer *tracer, void **word) {
    tracer_visit(tracer, word, word + 1);
}

/* Finalizers mostly have no data, or all the same. */
static void visit_data(loam_tracer *tracer, struct finalizer *finalizer, void **last) {
    if (finalizer->data != *last) visit_word(tracer, &finalizer->data);
    *last = finalizer->data;
}

void finalizers_visit(struct attachments *attachments, loam_tracer *tracer, bool nursery_only) {
    void *last = NULL;
    size_t first = nursery_only ? attachments->settled_due : 0;
    tracer->root = ROOT_FINALIZER;
    tracer->strength = ON_STACK;
    for (size_t index = max_size(first, attachments->first_due); index < attachments->due.count;
         index++) {
        struct finalizer *finalizer = &VEC_AT(&attachments->due, struct finalizer, index);
        visit_word(tracer, &finalizer->entry.key);
        visit_data(tracer, finalizer, &last);
    }
    FOR_EACH_SHARD (shard, &attachments->finalizers)
        for (size_t index = nursery_only ? shard->settled : 0; index < registry_count(shard);
             index++)
            visit_data(tracer, registry_at(shard, index), &last);
}
