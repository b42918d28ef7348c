/* Allocation past the inline path, where the collector gets its turn. */
#include "runtime/bulk.h"
#include "runtime/misuse.h"

/* After this many collections in a row that each free less than this share, the heap is full. A
 * program that went on would spend nearly all its time collecting. */
enum { MOST_FUTILE = 3, FUTILE_DIVISOR = 64 };

enum { QUIET_SLICES_IN_GOAL = 6 }; /* as for assists: a request may meet several */

static bool may_collect(loam_heap *heap, bool exhausted) {
    return !heap->disabled && (!heap->may_collect || heap->may_collect(heap, exhausted));
}

struct order {
    struct kind *kind;
    size_t size, alignment;
    unsigned size_class;
    struct page_run pages; /* of a large cell */
};

/* Blocks that wait for their turn must not fill a heap that is near its limit. */
static unsigned blocks_at_a_time(const loam_heap *heap) {
    bool has_room = heap->space.used_bytes < heap->space.limit / 2;
    return has_room && world_has_threads(&heap->world, 2) ? MOST_OWNED : 1;
}

static void *try_to_place(loam_thread *self, struct order *order, enum placement placement) {
    if (order->kind->flags & KIND_UNCOUNTED) heap_note_unbarriered(self->heap);
    RULE(13, order->size_class == LARGE || order->size <= size_classes[order->size_class].size);
    self->allocator.most_blocks = blocks_at_a_time(self->heap);
    if (!self->allocator.runs.count) sizing_note_threads(self->heap); /* this one is new */
    self->allocator.starts_small = self->heap->sizing.has_many_threads;
    self->made_large = order->size_class == LARGE;
    void *cell = self->made_large ? allocate_large(self->allocator.space, order->kind, order->size,
                                                   order->alignment, &order->pages)
                                  : allocator_take_anew(&self->allocator, order->kind,
                                                        order->size_class, placement);
    thread_publish_runs(self);
    return cell;
}

/* A copying collector frees whole blocks, so its movable cells are born in empty ones. */
static void *try_to_allocate(loam_thread *self, struct order *order) {
    bool copied = self->heap->collector->copy_reserve &&
                  (order->kind->flags & (LOAM_MOVABLE | LOAM_TENURED)) == LOAM_MOVABLE;
    return try_to_place(self, order, copied ? IN_EMPTY_BLOCKS : IN_HOLES_FIRST);
}

/* Little may come of collecting though much is free: in holes of the wrong size, or on pages that
 * the system refuses. */
static void note_futility(loam_heap *heap) {
    const struct space *space = &heap->space;
    uint64_t reclaimed = space->allocated_bytes - space->old_bytes;
    bool futile = space->old_bytes > space->limit - space->limit / FUTILE_DIVISOR ||
                  reclaimed < heap->sizing.reclaimed + space->used_bytes / FUTILE_DIVISOR;
    heap->sizing.futile = futile ? heap->sizing.futile + 1 : 0;
    heap->sizing.reclaimed = reclaimed;
}

/* A heap that is all but full of live data would otherwise collect for every few objects. */
static bool collect_as_last_resort(loam_thread *self) {
    loam_heap *heap = self->heap;
    if (may_collect(heap, true)) {
        heap->collector->collect(heap, self, DEMAND_LAST_RESORT);
        blocks_offer_all(&heap->space);
        note_futility(heap);
    }
    return heap->sizing.futile <= MOST_FUTILE;
}

static void *allocate_when_exhausted(loam_thread *self, struct order *order) {
    loam_heap *heap = self->heap;
    bool worth_a_try = sizing_limit_has_risen(heap) || heap->collector->copy_reserve;
    void *cell = worth_a_try ? try_to_place(self, order, IN_HOLES_FIRST) : NULL;
    if (cell) return cell;
    return collect_as_last_resort(self) ? try_to_place(self, order, IN_HOLES_FIRST) : NULL;
}

/* The clock counts whole blocks, and after a stop each kind and size starts a new one. If
 * those first blocks could fill a nursery, a few kinds in turn would collect at every other
 * allocation. */
static bool is_first_block(loam_thread *self, const struct order *order) {
    const loam_heap *heap = self->heap;
    if (!heap->sticky_marks && !heap->collector->copy_reserve) return false;
    const run *cells = allocator_run(&self->allocator, order->kind->id, order->size_class);
    return cells && !cells->block && heap_clock(heap) - heap->due < heap->sizing.size / 4;
}

/* `request` is what is wanted at once, if that is more than a block. */
static bool collector_is_due(loam_thread *self, const struct order *order, size_t request) {
    loam_heap *heap = self->heap;
    return (heap->pressure.wanted || (heap_clock(heap) + request >= heap->due &&
                                      (request || !is_first_block(self, order)))) &&
           may_collect(heap, false);
}

static void give_collector_its_turn(loam_thread *self, size_t request) {
    loam_heap *heap = self->heap;
    heap->request = request;
    if (heap->pressure.wanted)
        pressure_relieve(heap, self);
    else if (heap->collector->advance)
        heap->collector->advance(heap, self);
    else
        heap->collector->collect(heap, self, DEMAND_FULL);
}

static void *allocate_collecting(loam_thread *self, struct order *order) {
    loam_heap *heap = self->heap;
    size_t large = order->size_class == LARGE ? order->size : 0;
    sizing_follow_limits(heap, large);
    if (large > heap->space.limit || order->alignment > heap->space.reserved) return NULL;
    if (collector_is_due(self, order, large))
        give_collector_its_turn(self, large);
    else if (quiet_has_work(heap) && may_collect(heap, false))
        quiet_work(heap, self, os_now() + pause_goal(heap) / QUIET_SLICES_IN_GOAL);
    void *cell = try_to_allocate(self, order);
    if (cell && !large) prefault_follow(heap, cell);
    if (cell && large) prefault_skip(&heap->prefaulter, (char *)cell + large);
    return cell ? cell : allocate_when_exhausted(self, order);
}

static void stress(loam_thread *self) {
    loam_heap *heap = self->heap;
    if (__atomic_add_fetch(&heap->stress_count, 1, __ATOMIC_RELAXED) % heap->config.stress) return;
    world_lock(&heap->world, self);
    if (may_collect(heap, false)) {
        if (heap->collector->stress)
            heap->collector->stress(heap, self);
        else
            heap->collector->collect(heap, self, DEMAND_FULL);
    }
    world_unlock(&heap->world);
}

static void zero_large(const struct order *order) {
    const struct page_run *pages = &order->pages;
    if (pages->dirty != pages->dirty_end)
        memset(pages->dirty, 0, (size_t)(pages->dirty_end - pages->dirty));
}

/* Lets go of the heap lock meanwhile. */
static void zero_hidden(loam_thread *self, struct order *order, char *cell) {
    struct page_run *pages = &order->pages;
    cell_hide(&self->heap->space, cell);
    world_unlock(self->world);
    bulk_zero(self, self, pages->dirty, (size_t)(pages->dirty_end - pages->dirty));
    pages->dirty_end = pages->dirty;
    cell_reveal(self, self, cell);
}

static NOINLINE void *allocate_with_lock(loam_thread *self, loam_kind kind, struct order order,
                                         bool *exhausted) {
    loam_heap *heap = self->heap;
    world_lock(&heap->world, self);
    order.kind = space_kind(&heap->space, kind);
    void *cell = order.kind ? allocate_collecting(self, &order) : NULL;
    if (cell && (size_t)(order.pages.dirty_end - order.pages.dirty) > BULK_PIECE)
        zero_hidden(self, &order, cell);
    size_t limit = heap->space.limit;
    self->latest = cell;
    thread_enter(self);
    world_unlock(&heap->world);
    zero_large(&order);
    thread_leave(self);
    if (!order.kind) {
        heap_misuse(heap, "allocation: %u is not a kind of this heap", kind);
    } else if (!cell) {
        if (heap->config.snapshot_on_oom) snapshots_note_exhaustion(self);
        set_error("out of memory for %zu bytes, in a heap of at most %zu", order.size, limit);
        if (exhausted) *exhausted = true;
    }
    return cell;
}

static unsigned size_class_for(size_t size, size_t alignment) {
    if (alignment > GRANULE) return size_class_aligned(size, alignment);
    return size > SMALL_MAX ? LARGE : size_class_of(size ? size : 1);
}

void *heap_allocate(loam_thread *self, loam_kind kind, size_t size, size_t alignment,
                    bool *exhausted) {
    if (!heap_admits(self, "allocation")) return NULL;
    if (UNLIKELY(PEEK(self->fast.stop_wanted))) thread_yield(self);
    if (UNLIKELY(self->heap->config.stress)) stress(self);
    unsigned size_class = size_class_for(size, alignment);
    run *cells = allocator_run(&self->allocator, kind, size_class);
    bool looks = --self->takes_left < 0 && quiet_is_worth_a_look(self);
    if (cells && self->fast.run_count && !looks) {
        thread_enter(self);
        void *cell = allocator_take(&self->allocator, cells, size_classes[size_class].size);
        self->latest = cell;
        thread_leave(self);
        if (cell) return cell;
    }
    return allocate_with_lock(
        self, kind, (struct order){.size = size, .alignment = alignment, .size_class = size_class},
        exhausted);
}

void *heap_allocate_locked(loam_thread *self, struct kind *kind, size_t size, size_t alignment) {
    if (size > self->heap->space.limit || alignment > self->heap->space.reserved) return NULL;
    struct order order = {.kind = kind,
                          .size = size,
                          .alignment = alignment,
                          .size_class = size_class_for(size, alignment)};
    if (self->takes_left < 0) quiet_is_worth_a_look(self); /* only to start the count again */
    void *cell = try_to_allocate(self, &order);
    zero_large(&order);
    return cell;
}

/* ---- Batches ---- */

static size_t fill_batch(loam_thread *self, struct order *order, void **objects, size_t made,
                         size_t count) {
    for (; made < count && (objects[made] = try_to_allocate(self, order)); made++)
        zero_large(order);
    return made;
}

void heap_drop_batch(const loam_heap *heap, void **objects, size_t made) {
    const struct kind *kind = made ? block_of(&heap->space, objects[0])->kind : NULL;
    for (size_t index = 0; index < made; index++) {
        if (kind->flags & KIND_ROOTED)
            cell_annotate(&heap->space, heap->space.freed, objects[index]);
        if (PEEK(kind->destructor)) cell_set_finalized(&heap->space, objects[index]);
        objects[index] = NULL;
    }
}

/* The objects of a batch are all made at one collection point. So if a collection has to come
 * in the middle, those before it are dropped. */
static size_t finish_batch(loam_thread *self, struct order *order, void **objects, size_t made,
                           size_t count) {
    loam_heap *heap = self->heap;
    size_t cell_size = max_size(order->size, GRANULE);
    size_t bytes = min_size(count, heap->space.reserved / cell_size) * cell_size;
    size_t request = bytes > SMALL_MAX ? bytes : 0;
    sizing_follow_limits(heap, request);
    if (collector_is_due(self, order, request)) {
        heap_drop_batch(heap, objects, made);
        give_collector_its_turn(self, request);
        made = 0;
    }
    made = fill_batch(self, order, objects, made, count);
    if (made == count) return made;
    heap_drop_batch(heap, objects, made);
    return collect_as_last_resort(self) ? fill_batch(self, order, objects, 0, count) : 0;
}

size_t heap_allocate_more(loam_thread *self, size_t size, void **objects, size_t count) {
    loam_heap *heap = self->heap;
    struct order order = {.kind = block_of(&heap->space, objects[0])->kind,
                          .size = size,
                          .alignment = GRANULE,
                          .size_class = size_class_for(size, GRANULE)};
    run *cells = allocator_run(&self->allocator, order.kind->id, order.size_class);
    size_t made = 1, cell_size = size_classes[order.size_class].size;
    thread_enter(self);
    while (cells && made < count &&
           (objects[made] = allocator_take(&self->allocator, cells, cell_size)))
        made++;
    thread_leave(self);
    if (made == count) return made;
    world_lock(&heap->world, NULL);
    made = finish_batch(self, &order, objects, made, count);
    world_unlock(&heap->world);
    return made;
}

bool heap_finalizers_dwindle(loam_heap *heap, size_t *left) {
    world_lock(&heap->world, NULL);
    size_t before = *left;
    *left = shards_count(&heap->attachments.finalizers) + heap->attachments.due_count;
    bool dwindle = heap->attachments.due_count && *left < before;
    if (dwindle) heap->sizing.futile = 0;
    world_unlock(&heap->world);
    return dwindle;
}
