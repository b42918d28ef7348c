/* Allocating, resizing and freeing objects.
 *
 * The fast path bumps one of the calling thread's runs. A thread that is inside GC_do_blocking()
 * shows no runs, and one that is not attached has no handle, so both come to the slow path. */
#include "libgc/adaptor.h"
#include "runtime/quick.h"
#include "runtime/resize.h"

#include <errno.h>

enum { BATCH_BYTES = 4096, FREED_BATCH = 64 * 1024 };

/* The common case of such a function then takes the fewest lines of the instruction cache. */
#define HOT __attribute__((aligned(CACHE_LINE)))

struct order {
    loam_kind kind;
    size_t size, alignment;
};

static size_t padded(size_t size) {
    return size + (size != SIZE_MAX ? PEEK(gc.padding) : 0);
}

static bool is_uncollectable(loam_kind kind) {
    return kind == UNCOLLECTABLE || kind == ATOMIC_UNCOLLECTABLE;
}

/* At the limit, the finalizers that are due may free enough. */
static void *take_running(void *arg) {
    const struct order *order = arg;
    loam_thread *self = own_threads;
    bool exhausted = false;
    void *cell = heap_allocate(self, order->kind, order->size, order->alignment, &exhausted);
    for (size_t left = SIZE_MAX;
         UNLIKELY(exhausted) && !cell && heap_finalizers_dwindle(gc.heap, &left);) {
        gc_offer_finalizers();
        if (GC_should_invoke_finalizers()) break;
        cell = heap_allocate(self, order->kind, order->size, order->alignment, NULL);
    }
    return heap_sample(self, cell, NULL);
}

/* libgc does not really lock until there is a second thread, so programs do allocate like this. */
static void *take_locked(loam_thread *self, const struct order *order) {
    struct kind *kind = space_kind(&gc.heap->space, order->kind);
    if (!kind || gc.collecting || self->parker) return NULL;
    return heap_allocate_locked(self, kind, order->size, order->alignment);
}

/* Returns NULL if there is no room, and asks nobody. */
static void *take(loam_thread *self, struct order order) {
    if (!order.size) order.size = 1;
    if (world_is_locked_by_caller(self->world)) return take_locked(self, &order);
    void *object =
        UNLIKELY(self->parker) ? gc_call_running(self, take_running, &order) : take_running(&order);
    if (UNLIKELY(PEEK(GC_on_heap_resize) || PEEK(gc.on_growth))) gc_announce_size();
    if (UNLIKELY(PEEK(gc.heap->attachments.due_count))) gc_offer_finalizers();
    return object;
}

static NOINLINE void *take_again(loam_thread *self, struct order order) {
    for (GC_word tries = PEEK(GC_max_retries); self && tries; tries--) {
        void *object = take(self, order);
        if (object) return object;
    }
    if (PEEK(gc.on_growth)) {
        LOCK_SCOPE();
        if (gc.on_growth) gc.on_growth(NULL, order.size);
    }
    gc_warn(WARNING("Out of Memory! Heap size: %" PRIuPTR " MiB. Returning NULL!"),
            GC_get_heap_size() / MIB);
    errno = ENOMEM;
    return NULL;
}

static void *take_or_warn(loam_thread *self, struct order order) {
    void *object = self ? take(self, order) : NULL;
    return LIKELY(object) ? object : take_again(self, order);
}

static void count_uncollectable(size_t change) {
    __atomic_fetch_add(&GC_non_gc_bytes, change, __ATOMIC_RELAXED); /* only a statistic */
}

static void *allocate_or_give_up(loam_kind kind, size_t size, size_t alignment) {
    loam_thread *self = gc_self();
    bool kept = is_uncollectable(kind);
    void *object = take_or_warn(self, (struct order){kind, kept ? size : padded(size), alignment});
    if (UNLIKELY(!object)) return GC_get_oom_fn()(size);
    if (kept) count_uncollectable(gc_block(object)->cell_size);
    return object;
}

static void *allocate_slowly(loam_kind kind, size_t size, size_t alignment) {
    return (void *)CALL_WIPED(allocate_or_give_up, kind, size, alignment);
}

static NOINLINE void *allocate_out_of_line(size_t size, loam_kind kind) {
    loam_thread *self = own_threads;
    void *object = self && size < SMALL_MAX
                       ? allocate_quickly(self, kind, max_size(size + PEEK(gc.padding), 1))
                       : NULL;
    return LIKELY(object) ? object : allocate_slowly(kind, size, GRANULE);
}

static NOINLINE void *allocate_after_yielding(size_t size, loam_kind kind) {
    thread_yield(NULL);
    return allocate_out_of_line(size, kind);
}

static NOINLINE void *yield_holding(void *cell) {
    thread_yield(NULL);
    return cell;
}

/* A stop empties the list, so it is looked at only once that is put off. Every call is a jump, so
 * that nothing has to be saved. */
ALWAYS_INLINE void *reuse(loam_thread *self, run *cells, loam_kind kind, size_t size) {
    thread_enter(self);
    if (LIKELY(cells->freed && may_take_quickly(self))) {
        void *cell = self->latest = run_take_freed(cells);
        return UNLIKELY(thread_leave_late(self)) ? yield_holding(cell) : cell;
    }
    return UNLIKELY(thread_leave_late(self)) ? allocate_after_yielding(size, kind)
                                             : allocate_out_of_line(size, kind);
}

/* Not for the uncollectable kinds, which are counted. */
ALWAYS_INLINE void *allocate(loam_kind kind, size_t size) {
    loam_thread *self = own_threads;
    if (LIKELY(self && size < LOAM_INLINE_MAX_)) {
        size_t granules = (size + PEEK(gc.padding) + GRANULE - 1) / GRANULE;
        size_t index = (size_t)kind * LOAM_RUNS_PER_KIND_ + granules;
        if (LIKELY(index < self->fast.run_count)) {
            run *cells = &self->fast.runs[index];
            if (LIKELY(cells->next != cells->end)) return loam_bump_(cells, granules * GRANULE);
            void *cell = loam_take_hole_(cells, granules * GRANULE);
            return cell ? cell : reuse(self, cells, kind, size);
        }
    }
    return allocate_out_of_line(size, kind);
}

void *gc_allocate(loam_kind kind, size_t size) {
    return is_uncollectable(kind) ? allocate_slowly(kind, size, GRANULE) : allocate(kind, size);
}

HOT void *GC_malloc(size_t size) {
    return allocate(NORMAL, size);
}

HOT void *GC_malloc_atomic(size_t size) {
    return allocate(ATOMIC, size);
}

void *GC_malloc_uncollectable(size_t size) {
    return allocate_slowly(UNCOLLECTABLE, size, GRANULE);
}

void *GC_malloc_atomic_uncollectable(size_t size) {
    return allocate_slowly(ATOMIC_UNCOLLECTABLE, size, GRANULE);
}

void *GC_generic_malloc(size_t size, int kind) {
    return gc_allocate(kind_numbered(kind), size);
}

/* A pointer to any part of an object keeps it, so there is nothing to gain from these promises. */
#define SAME_AS(other) __attribute__((alias(#other)))
void *GC_malloc_ignore_off_page(size_t size) SAME_AS(GC_malloc);
void *GC_malloc_stubborn(size_t size) SAME_AS(GC_malloc);
void *GC_malloc_atomic_ignore_off_page(size_t size) SAME_AS(GC_malloc_atomic);
void *GC_generic_malloc_ignore_off_page(size_t size, int kind) SAME_AS(GC_generic_malloc);
void *GC_generic_or_special_malloc(size_t size, int kind) SAME_AS(GC_generic_malloc);
void *GC_malloc_kind(size_t size, int kind) SAME_AS(GC_generic_malloc);
void *GC_malloc_kind_global(size_t size, int kind) SAME_AS(GC_generic_malloc);

void *GC_generic_malloc_uncollectable(size_t size, int kind) {
    void *object = GC_generic_malloc(size, kind);
    char *cell = gc_cell(object);
    if (!cell || is_uncollectable(kind_numbered(kind))) return object;
    LOCK_SCOPE();
    struct registry *pins = shards_lock(&gc.heap->roots.pins, cell);
    bool pinned = roots_pin(&gc.heap->roots, pins, cell);
    shard_unlock(pins);
    return pinned ? object : NULL;
}

void *GC_memalign(size_t alignment, size_t size) {
    size_t power = GRANULE;
    while (power < alignment && power <= SIZE_MAX / 2) power *= 2;
    return allocate_slowly(NORMAL, size, power);
}

int GC_posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || (alignment & (alignment - 1))) return EINVAL;
    void *object = GC_memalign(alignment, size);
    if (!object) return ENOMEM;
    *result = object;
    return 0;
}

char *GC_strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = GC_malloc_atomic(length + 1);
    if (!copy) return NULL;
    copy[length] = '\0';
    return memcpy(copy, text, length);
}

char *GC_strdup(const char *text) {
    return text ? GC_strndup(text, PTRDIFF_MAX) : NULL;
}

/* ---- Lists of objects, linked through their first words ---- */

/* Links the cells from `cell` up to `end` after `last`, and returns the last. The next batch is
 * fetched all at once, and more lines can be on their way to the outer cache than to the inner. */
ALWAYS_INLINE void **link_cells(void **last, char *cell, const char *end, size_t size) {
    if (size <= CACHE_LINE) /* a refill does so for the others */
        for (const char *line = cell; line < end; line += CACHE_LINE)
            __builtin_prefetch(line + BATCH_BYTES, 0, 2);
    for (; cell != end; cell += size) last = *last = cell;
    return last;
}

/* Appends what the thread's own block has left, up to a batch. */
static void extend_list(loam_thread *self, void **last, loam_kind kind, unsigned size_class) {
    size_t size = size_classes[size_class].size, inverse = size_classes[size_class].inverse;
    size_t wanted = (BATCH_BYTES * inverse >> 32) * size - size;
    run *cells = allocator_run(&self->allocator, kind, size_class);
    bool refills = !self->heap->config.sites; /* a run may end at a cell that is to be sampled */
    while (wanted && (!run_is_empty(cells) || cells->freed ||
                      (refills && allocator_refill(&self->allocator, cells)))) {
        char *cell = cells->next;
        size_t bytes = min_size(wanted, (size_t)(cells->end - cell));
        if (bytes) last = link_cells(last, cell, cells->next = cell + bytes, size);
        for (wanted -= bytes; wanted && (cell = loam_take_hole_(cells, size)); wanted -= size)
            last = *last = cell;
        for (; wanted && cells->freed; wanted -= size) last = *last = run_take_freed(cells);
    }
    *last = NULL;
}

static void allocate_list(size_t size, int number, void **result) {
    loam_thread *self = gc_self();
    loam_kind kind = kind_numbered(number);
    void **first = take_or_warn(self, (struct order){kind, size, GRANULE});
    if (first) *first = NULL;
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* a mark procedure may walk the list in any stop */
    *result = first;
    if (!first) return;
    if (is_uncollectable(kind)) {
        count_uncollectable(gc_block(first)->cell_size);
    } else if (size && size <= BATCH_BYTES / 2 && !self->parker && !gc.heap->config.stress) {
        /* A stop in the middle would find cells that only a pointer-free neighbour refers to. */
        thread_enter(self);
        extend_list(self, first, kind, size_class_of(size));
        thread_leave(self);
    }
}

void GC_generic_malloc_many(size_t size, int number, void **result) {
    CALL_WIPED(allocate_list, size, number, result);
}

void *GC_malloc_many(size_t size) {
    void *list = NULL;
    gc_self();
    GC_generic_malloc_many(padded(size), GC_I_NORMAL, &list);
    return list;
}

/* ---- Freeing and resizing ---- */

static void *free_running(void *object) {
    return heap_free(own_threads, object) == FREED ? object : NULL;
}

void *gc_free_locked(char *cell) {
    const struct space *space = &gc.heap->space;
    const struct block *block = gc_block(cell);
    if (gc.collecting || !cell_annotate(space, space->freed, cell)) return NULL;
    attachments_forget(&gc.heap->attachments, cell);
    return block->kind->flags & KIND_SCANNED ? memset(cell, 0, gc_cell_size(cell)) : cell;
}

ALWAYS_INLINE void count_freed(loam_kind kind, size_t size) {
    if (UNLIKELY(is_uncollectable(kind))) count_uncollectable(-size);
    gc_freed_bytes += size;
    if (UNLIKELY(gc_freed_bytes > FREED_BATCH)) gc_count_freed();
}

static NOINLINE void free_slowly(void *object) {
    if (!object || gc_cell(object) != object) return;
    loam_thread *self = gc_self();
    const struct block *block = gc_block(object);
    size_t size = gc_cell_size(object);
    loam_kind kind = block->kind->id;
    void *freed;
    if (UNLIKELY(!self || world_is_locked_by_caller(self->world))) {
        LOCK_SCOPE();
        freed = gc_free_locked(object);
    } else {
        freed = UNLIKELY(self->parker) ? gc_call_running(self, free_running, object)
                                       : free_running(object);
    }
    if (freed) count_freed(kind, size);
}

static NOINLINE void free_out_of_line(void *object, loam_thread *self) {
    struct home home = home_if_freed_quickly(self, object);
    const struct block *block = home.block;
    if (!block) {
        thread_leave(self);
        free_slowly(object);
        return;
    }
    loam_kind kind = block->kind->id;
    size_t size = block->cell_size;
    allocator_give(&self->allocator, &self->fast.runs[home.run], block, object);
    thread_leave(self);
    count_freed(kind, size);
}

ALWAYS_INLINE bool is_run_of(size_t index, loam_kind kind) {
    return index - (size_t)kind * LOAM_RUNS_PER_KIND_ < LOAM_RUNS_PER_KIND_;
}

/* It keeps to the two usual kinds, and its every call is a jump, so that nothing has to be saved.
 */
HOT void GC_free(void *object) {
    loam_thread *self = own_threads;
    if (!object) return;
    if (UNLIKELY(!self || PEEK(gc.collecting))) {
        free_slowly(object);
        return;
    }
    thread_enter(self);
    struct home home = home_if_freed_quickly(self, object);
    size_t index = home.run, size = home.block ? home.block->cell_size : 0;
    bool zeroes = is_run_of(index, NORMAL);
    if (UNLIKELY(zeroes ? size > MOST_ZEROED_INLINE : !is_run_of(index, ATOMIC))) {
        free_out_of_line(object, self);
        return;
    }
    if (zeroes) zero_rest(object, size);
    allocator_list(&self->allocator, &self->fast.runs[index], object);
    gc_freed_bytes += size;
    if (UNLIKELY(thread_leave_late(self)))
        thread_yield(NULL);
    else if (UNLIKELY(gc_freed_bytes > FREED_BATCH))
        gc_count_freed();
}

static void *allocate_larger(loam_kind kind, size_t size, size_t cell_size) {
    if (cell_size < SMALL_MAX) return gc_allocate(kind, size);
    loam_thread *self = gc_self();
    size_t roomy = self ? size_to_grow_into(gc.heap, cell_size, padded(size)) : 0;
    void *object =
        self && roomy > padded(size) ? take(self, (struct order){kind, roomy, GRANULE}) : NULL;
    if (!object) return gc_allocate(kind, size);
    if (is_uncollectable(kind)) count_uncollectable(gc_block(object)->cell_size);
    resize_in_place(block_of(&gc.heap->space, object), padded(size));
    return object;
}

/* A branch on this spares what follows the wait for the cell's lookup. */
ALWAYS_INLINE bool is_start_of_cell(const void *object) {
    const loam_heap *heap = gc_heap_if_any();
    return LIKELY(heap && space_holds(&heap->space, object) && !((uintptr_t)object % GRANULE) &&
                  bit_test(heap->space.allocated, granule_of(&heap->space, object)));
}

void *GC_realloc(void *object, size_t size) {
    if (!object) return GC_malloc(size);
    if (!size) {
        GC_free(object);
        return NULL;
    }
    char *cell = is_start_of_cell(object) ? object : gc_cell(object);
    if (!cell) gc_abort("GC_realloc: the pointer is not to an object");
    struct block *block = block_of(&gc.heap->space, cell);
    const struct kind *kind = block->kind;
    size_t offset = (size_t)((char *)object - cell), room = gc_cell_size(cell) - offset;
    size_t usable = usable_size(&gc.heap->space, cell),
           old_size = usable - min_size(offset, usable);
    if (padded(size) <= room && size >= room / 2) {
        /* What is cut off must keep nothing alive, and must read as zero if it grows back. */
        if (!(kind->flags & LOAM_UNZEROED) && size < old_size)
            memset((char *)object + size, 0, old_size - size);
        resize_in_place(block, offset + padded(size));
        return object;
    }
    void *moved = allocate_larger(kind->id, size, room);
    if (!moved) return NULL;
    memcpy(moved, object, min_size(size, old_size));
    GC_free(object);
    return moved;
}
