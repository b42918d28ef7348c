/* The barrier under reference counting. A store counts its value, exchanges, and takes the count of
 * what came out, so of several threads that write one slot each drops a different reference. */
#include "collectors/refcount/counts.h"

enum { WORD = sizeof(void *) };

enum { WINDOW = 64 * WORD }; /* bytes whose slots fit in one mask */

struct window {
    loam_tracer tracer;
    loam_word_ *start;
    uint64_t slots;
};

static void note_in_window(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct window *window = (struct window *)tracer;
    window->slots |= bits_within(0, (size_t)(slot - window->start), (size_t)(end - window->start));
}

/* A type block is the program's own, and may list a slot twice, as for the members of a union. Its
 * cell's first word is set with `=`, even if it is listed. */
static void visit_typed(const struct block *block, char *cell, size_t from, size_t to,
                        loam_tracer *tracer) {
    for (from = max_size(from, WORD); from < to; from += WINDOW) {
        struct window window = {{.visit = note_in_window}, (loam_word_ *)(cell + from), 0};
        kind_trace(block->kind, cell, block->cell_size, from, min_size(to, from + WINDOW),
                   &window.tracer);
        for (size_t first = 0, end; (first = bits_find(&window.slots, first, 64, true)) < 64;
             first = end) {
            end = bits_find(&window.slots, first, 64, false);
            tracer->visit(tracer, window.start + first, window.start + end);
        }
    }
}

void visit_counted(const struct block *block, char *cell, size_t from, size_t to,
                   loam_tracer *tracer) {
    const struct kind *kind = block->kind;
    if (!(kind->flags & KIND_COUNTED)) return;
    if (kind->flags & LOAM_TYPED)
        visit_typed(block, cell, from, min_size(to, block->cell_size), tracer);
    else if (from < to)
        kind_trace(kind, cell, block->cell_size, from, to, tracer);
}

struct visitor {
    loam_tracer tracer;
    const loam_heap *heap;
    struct vec *dying;
    enum context context;
    bool visited;
};

static void drop_each(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const struct visitor *visitor = (struct visitor *)tracer;
    for (; slot < end; slot++) drop_slot(visitor->heap, slot, visitor->dying, visitor->context);
}

void drop_range(const loam_heap *heap, char *cell, size_t from, size_t to, struct vec *dying,
                enum context context) {
    struct visitor visitor = {{.visit = drop_each}, heap, dying, context, false};
    visit_counted(block_of(&heap->space, cell), cell, from, to, &visitor.tracer);
}

void refcount_truncate(loam_thread *self, char *cell, size_t from, size_t to) {
    thread_enter(self);
    drop_range(self->heap, cell, round_down(from, WORD), to, &self->dying, OUTSIDE_STOP);
    reap_and_leave(self);
}

static void count_each(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const loam_heap *heap = ((struct visitor *)tracer)->heap;
    for (; slot < end; slot++) {
        char *cell = target_of(&heap->space, *slot, EXACT);
        if (cell) count_up(heap, cell, OUTSIDE_STOP);
    }
}

void refcount_adopt(loam_thread *self, char *cell) {
    struct visitor visitor = {{.visit = count_each}, .heap = self->heap};
    visit_counted(block_of(&self->heap->space, cell), cell, 0, SIZE_MAX, &visitor.tracer);
}

/* ---- Which words are counted ---- */

static void note_visit(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    ((struct visitor *)tracer)->visited |= slot < end;
}

static NOINLINE bool layout_lists(const struct space *space, char *cell, size_t offset) {
    const loam_layout *layout = &block_of(space, cell)->kind->layout;
    if (layout->tail_field_count && layout->tail_stride == WORD && offset >= layout->tail_start)
        return true;
    struct visitor visitor = {.tracer = {.visit = note_visit}};
    visit_counted(block_of(space, cell), cell, offset, offset + WORD, &visitor.tracer);
    return visitor.visited;
}

/* Whether the page's slot mask shows that a slot is counted. To spare a multiplication, it looks
 * for the cell's start only in the slot's own bitmap word. */
ALWAYS_INLINE bool is_plainly_in_mask(const struct space *space, const void *slot) {
    if (!space_holds(space, slot)) return false;
    size_t offset = offset_of(space, slot), granule = offset / GRANULE;
    uint64_t starts = PEEK(space->allocated[granule / 64]) << (63 - granule % 64);
    if (!(starts >> 56)) return false;
    size_t index = (size_t)__builtin_clzll(starts) * 2 + offset / WORD % 2;
    struct page page = page_at(space->pages, offset);
    return (page.flags & PAGE_COUNTED) && (page.slot_mask >> index & 1);
}

/* The program may store into any memory, and into fields that its kind does not list. */
static bool is_counted(const struct space *space, const void *slot) {
    if (!space_holds(space, slot)) return false;
    size_t offset = offset_of(space, slot);
    struct page page = page_at(space->pages, offset);
    if (!(page.flags & PAGE_COUNTED)) return false;
    if (page.flags & PAGE_EVERY_WORD) return true;
    size_t start = cell_start(space, page, offset), index = (offset - start) / WORD;
    if (page.slot_mask) return index < 16 && (page.slot_mask >> index & 1);
    return layout_lists(space, space->start + start, offset - start);
}

/* ---- Writing ---- */

/* Under `verify` a released cell is not reused before a stop has looked for references to it. */
static NOINLINE void check_use(loam_heap *heap, const void *pointer, const char *use) {
    const struct space *space = &heap->space;
    char *cell = cell_at(space, pointer);
    if (cell && (cell_is_freed(space, cell) || (count_read(count_of(heap, cell)) & DEAD)))
        heap_misuse(heap, "use after release: a store %s object %p of kind '%s'", use, (void *)cell,
                    block_of(space, cell)->kind->name);
}

ALWAYS_INLINE void check_store(loam_heap *heap, const void *slot, const void *value) {
    if (LIKELY(!heap->config.verify) || !heap->config.counted) return;
    check_use(heap, slot, "into");
    check_use(heap, decode(&heap->space, (uintptr_t)value, EXACT), "of");
}

/* Returns the old word, whose count the caller now has. The exchange pairs with that of the store
 * before, whose count must be seen before it is taken away. */
ALWAYS_INLINE uintptr_t swap(const loam_heap *heap, loam_word_ *slot, uintptr_t word) {
    if (UNLIKELY(!refcount_of(heap)->solo))
        return __atomic_exchange_n(slot, word, __ATOMIC_ACQ_REL);
    uintptr_t old = PEEK(*slot);
    POKE(*slot, word);
    return old;
}

ALWAYS_INLINE uintptr_t exchange(const loam_heap *heap, loam_word_ *slot, uintptr_t word) {
    char *cell = target_of(&heap->space, word, EXACT);
    if (cell) count_up(heap, cell, OUTSIDE_STOP);
    return swap(heap, slot, word);
}

static NOINLINE void drop_and_leave(loam_thread *self, uintptr_t old) {
    size_t waiting = self->dying.count;
    drop_word(self->heap, old, &self->dying, OUTSIDE_STOP);
    if (self->dying.count != waiting) reap(self);
    thread_leave(self);
}

static NOINLINE void store_any(loam_thread *self, void *slot, const void *value) {
    loam_heap *heap = self->heap;
    check_store(heap, slot, value);
    if (!is_counted(&heap->space, slot)) {
        POKE(*(volatile loam_word_ *)slot, (uintptr_t)value);
        return;
    }
    thread_enter(self);
    drop_and_leave(self, exchange(heap, slot, (uintptr_t)value));
}

/* The common store calls nothing: a field of a small cell gets NULL or the start of a cell. */
void refcount_store(loam_thread *self, void *slot, const void *value) {
    const loam_heap *heap = self->heap;
    const struct space *space = &heap->space;
    if (UNLIKELY(!refcount_of(heap)->plain || !is_plainly_in_mask(space, slot) ||
                 (value && !is_cell_start(space, value)))) {
        store_any(self, slot, value);
        return;
    }
    thread_enter(self);
    if (value) count_up(heap, value, OUTSIDE_STOP);
    uintptr_t old = swap(heap, slot, (uintptr_t)value);
    if (old)
        drop_and_leave(self, old);
    else
        thread_leave(self);
}

bool refcount_compare_and_swap(loam_thread *self, void *slot, const void *expected,
                               const void *value) {
    loam_heap *heap = self->heap;
    check_store(heap, slot, value);
    thread_enter(self);
    bool counted = is_counted(&heap->space, slot);
    char *cell = counted ? target_of(&heap->space, (uintptr_t)value, EXACT) : NULL;
    if (cell) count_up(heap, cell, OUTSIDE_STOP);
    uintptr_t was = (uintptr_t)expected;
    /* As in exchange(); it also orders the program's own accesses, whatever they are. */
    bool swapped = __atomic_compare_exchange_n((volatile loam_word_ *)slot, &was, (uintptr_t)value,
                                               false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    if (cell && !swapped) count_down(heap, cell, REFERENCES, &self->dying, UNDOING);
    drop_and_leave(self, counted && swapped ? was : 0);
    return swapped;
}

/* Which of up to 64 words of a cell are counted, from one look at its layout. */
static uint64_t counted_among(const struct block *block, char *cell, loam_word_ *start,
                              size_t words) {
    struct window window = {{.visit = note_in_window}, start, 0};
    size_t from = (size_t)((char *)start - cell);
    visit_counted(block, cell, from, from + words * WORD, &window.tracer);
    return window.slots;
}

/* Leaves each cell that was referred to on the thread's list, with its count. */
static void copy_counting(loam_thread *self, char *cell, loam_word_ *to, const loam_word_ *from,
                          size_t words) {
    const loam_heap *heap = self->heap;
    const struct block *block = block_of(&heap->space, cell);
    bool upwards = (uintptr_t)to < (uintptr_t)from;
    for (size_t done = 0, count; (count = min_size(words - done, WINDOW / WORD)); done += count) {
        size_t first = upwards ? done : words - done - count;
        uint64_t counted = counted_among(block, cell, to + first, count);
        for (size_t step = 0; step < count; step++) {
            size_t index = upwards ? step : count - 1 - step;
            loam_word_ *slot = to + first + index;
            uintptr_t word = PEEK(from[first + index]);
            if (!(counted >> index & 1)) {
                POKE(*slot, word);
                continue;
            }
            char *old = target_of(&heap->space, exchange(heap, slot, word), EXACT);
            if (old) (void)VEC_PUSH(&self->dying, char *, old);
        }
    }
}

/* What is overwritten may be stored again by a later word, so its counts go last. Until then it
 * waits above the dying cells, where each entry makes room for the cell that it may add. */
void refcount_copy(loam_thread *self, void *to, const void *from, size_t size) {
    const loam_heap *heap = self->heap;
    struct vec *dying = &self->dying;
    thread_enter(self);
    size_t first = dying->count;
    char *cell = cell_at(&heap->space, to);
    if (cell && (block_of(&heap->space, cell)->kind->flags & KIND_COUNTED))
        copy_counting(self, cell, to, from, size / WORD);
    else
        memmove(to, from, size);
    size_t end = dying->count;
    dying->count = first;
    for (size_t index = first; index < end; index++)
        count_down(heap, VEC_AT(dying, char *, index), REFERENCES, dying, OUTSIDE_STOP);
    reap_and_leave(self);
}
