#include "heap/allocator.h"

#include "heap/increment.h"
#include "heap/mixed.h"

enum {
    COPIER_PATIENCE =
        4, /* blocks looked at for one in the right increment: each look misses the cache */
    GROWING_BLOCKS =
        3, /* double from one page to a full block, so a rare size costs 4 KiB, not 32 */
};

/* A run of fewer cells and fewer bytes than these costs more to find than a window of holes does.
 */
enum { SHORT_RUN_CELLS = 8, SHORT_RUN_BYTES = 1024 };

/* Blocks count as allocated once they are taken, so a stop should find few that were not begun. */
enum { FILLED_PER_SPARE = 8 };

bool allocator_reach(struct allocator *allocator, loam_kind kind) {
    size_t kinds = allocator->copying ? allocator->space->kinds.count : (size_t)kind + 1;
    size_t count = kinds * LOAM_RUNS_PER_KIND_;
    if (!vec_reserve(&allocator->runs, max_size(count * sizeof(run), 64 * KIB))) return false;
    allocator->runs.count = allocator->runs.mapped / sizeof(run);
    return true;
}

/* In a child forked meanwhile, the run must look empty or whole. */
static void fill_run(run *cells, char *next, char *end, uint32_t holes) {
    POKE(cells->end, NULL);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    POKE(cells->next, next);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    POKE(cells->end, end);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    POKE(cells->holes, holes);
}

/* Takes the free cells that start between two granules, a bitmap word at a time. The first is
 * free, and they span no more than a window. */
static void take_holes(const struct space *space, run *cells, size_t from, size_t to) {
    struct block *block = run_block(space, cells);
    const struct size_class *size_class = &size_classes[block->size_class];
    size_t size = size_class->size, inverse = size_class->inverse;
    bool zeroes = !(block->kind->flags & LOAM_UNZEROED);
    char *first = granule_address(space, from), *cell = first;
    uint32_t holes = 0;
    do {
        size_t word = from / 64;
        uint64_t starts = size_class->starts << from % 64, allocated = space->allocated[word];
        if (to < word * 64 + 64) starts &= bit_mask(to) - 1;
        char *base = granule_address(space, word * 64);
        for (uint64_t rest = starts & ~allocated; rest; rest &= rest - 1) {
            cell = base + (size_t)__builtin_ctzll(rest) * GRANULE;
            holes |= (uint32_t)1 << ((size_t)(cell - first) * inverse >> 32);
            if (!zeroes) continue;
            memset(cell, 0, GRANULE);
            zero_rest(cell, size);
        }
        POKE(space->allocated[word], allocated | starts);
        from = word * 64 + 63 - (size_t)__builtin_clzll(starts) + size / GRANULE;
    } while (from < to);
    block->cursor = (uint32_t)(from - block_first_granule(space, block));
    block->holes = holes << __builtin_clz(holes);
    fill_run(cells, cell + size, cell + size, block->holes);
}

static char *hole_at(const struct space *space, const run *cells, int bit) {
    return cells->end - (size_t)(LOAM_WINDOW_ - bit) * run_block(space, cells)->cell_size;
}

char *run_frontier(const struct space *space, const run *cells) {
    uint32_t given = cells->holes ? run_block(space, cells)->holes & ~cells->holes : 0;
    return given ? hole_at(space, cells, LOAM_WINDOW_ - __builtin_clz(given)) : cells->next;
}

static bool may_take_holes(const struct allocator *allocator) {
    const struct config *config = allocator->space->config;
    return !allocator->copying && !config->stress && !config->sites && !allocator->space->checker;
}

static NOINLINE bool refill_from_mixed(const struct space *space, struct block *block, run *cells) {
    const struct size_class *size_class = &size_classes[block->run_class];
    struct granules place = mixed_place_run(space, block, size_class);
    char *start = granule_address(space, place.from), *stop = granule_address(space, place.to);
    block->cursor = (uint32_t)(place.to - block_first_granule(space, block));
    if (start == stop) return false;
    if (!(block->kind->flags & LOAM_UNZEROED)) memset(start, 0, (size_t)(stop - start));
    bits_set_for_cells(space->allocated, size_class, place.from, place.to);
    fill_run(cells, start, stop, 0);
    return true;
}

static bool refill_from_block(const struct allocator *allocator, run *cells) {
    const struct space *space = allocator->space;
    struct block *block = run_block(space, cells);
    if (!block) return false;
    if (UNLIKELY(block->mixed)) return refill_from_mixed(space, block, cells);
    const struct size_class *size_class = &size_classes[block->size_class];
    uint64_t *allocated = space->allocated;
    size_t step = size_class->size / GRANULE, first = block_first_granule(space, block);
    size_t from = first + block->cursor, end = first + block->cells * step;
    while (from < end && bit_test(allocated, from)) from += step;
    if (from >= end) {
        block->cursor = (uint32_t)(end - first);
        return false;
    }
    /* Under stress every allocation has to come through the slow path, to be counted. */
    size_t most = space->config->stress ? step : size_class->run_size / GRANULE;
    size_t to = bits_find(allocated, from + step, min_size(end, from + most), true);
    if (to - from < min_size(SHORT_RUN_CELLS * step, SHORT_RUN_BYTES / GRANULE) && to < end &&
        may_take_holes(allocator)) {
        take_holes(space, cells, from,
                   min_size(end, from + min_size(2 * most, LOAM_WINDOW_ * step)));
        return true;
    }
    char *start = granule_address(space, from), *stop = granule_address(space, to);
    if (UNLIKELY(space->checker)) os_allow(start, (size_t)(stop - start));
    if (!block->zeroed && !allocator->copying && !(block->kind->flags & LOAM_UNZEROED))
        memset(start, 0, (size_t)(stop - start));
    /* Taking a cell fetches one line of a later run, which is enough only for small ones. */
    if (size_class->size > CACHE_LINE)
        for (const char *ahead = stop; ahead < stop + (stop - start); ahead += CACHE_LINE)
            __builtin_prefetch(ahead, 0, 2);
    bits_set_for_cells(allocated, size_class, from, to);
    block->cursor = (uint32_t)(to - first);
    fill_run(cells, start, stop, 0);
    return true;
}

/* Only a block that has not been begun has its cursor at 0. */
bool allocator_refill(struct allocator *allocator, run *cells) {
    while (!refill_from_block(allocator, cells)) {
        const struct block *block = run_block(allocator->space, cells);
        if (!block || allocator->space->blocks[block->fellow].cursor) return false;
        POKE(cells->block, block->fellow);
    }
    return true;
}

void allocator_cut_run(const struct space *space, run *cells, char *end) {
    struct block *block = run_block(space, cells);
    size_t from = granule_of(space, end);
    bits_fill(space->allocated, from, granule_of(space, cells->end), false);
    block->cursor = (uint32_t)(from - block_first_granule(space, block));
    POKE(cells->end, end);
}

static void give_up(struct block *block) {
    LIST_REMOVE(block, link);
    block->owned = block->zeroed = false;
}

/* Leaves a block alone in its ring. */
static void give_up_fellows(const struct space *space, struct block *block) {
    for (struct block *fellow; (fellow = &space->blocks[block->fellow]) != block;) {
        block->fellow = fellow->fellow;
        give_up(fellow);
    }
}

static void disown(const struct space *space, run *cells) {
    struct block *block = run_block(space, cells);
    if (cells->holes) cells->next = run_frontier(space, cells);
    if (block) {
        give_up_fellows(space, block);
        give_up(block);
    }
    cells->block = cells->holes = 0;
    cells->end = cells->next;
}

static struct block *available_block(struct allocator *allocator, struct kind *kind,
                                     unsigned size_class) {
    struct space *space = allocator->space;
    struct block *block = LIST_FIRST(&kind->available[size_class]);
    if (allocator->copying) {
        for (int seen = 0; block && block->increment != allocator->into; seen++)
            block = seen < COPIER_PATIENCE ? LIST_NEXT(block, link) : NULL;
    }
    if (!block && kind->mixing) block = LIST_FIRST(&kind->mixing->sparse[size_class]);
    if (!block && kind->mixing) block = mixing_choose(space, kind->mixing, size_class);
    if (!block) return NULL;
    block_withdraw(block);
    block_catch_up(space, block);
    if (block->size_class != size_class && !block->mixed) block_mix(space, block);
    block_stop_logging_holes(space, block);
    block_make_young(space, block);
    return block;
}

static struct block *fresh_block(struct allocator *allocator, struct kind *kind,
                                 unsigned size_class, size_t most_pages) {
    struct space *space = allocator->space;
    size_t least = round_up(size_classes[size_class].size, PAGE) / PAGE;
    size_t pages = min_size(size_classes[size_class].block_pages, max_size(most_pages, least));
    uint8_t filled = kind->blocks_filled[size_class];
    if (filled < GROWING_BLOCKS) pages = min_size(pages, least << filled);
    struct page_run taken;
    struct block *block = block_new(space, kind, size_class, pages, PAGE, &taken);
    if (!block && pages > least) block = block_new(space, kind, size_class, least, PAGE, &taken);
    if (block && allocator->copying) block_set_increment(block, allocator->into);
    return block;
}

/* Adds a block to the ring after `last`, if that is not NULL. */
static struct block *own_block(struct allocator *allocator, struct kind *kind, unsigned size_class,
                               enum placement placement, size_t most_pages, struct block *last) {
    struct space *space = allocator->space;
    struct block *block =
        placement == IN_HOLES_FIRST ? available_block(allocator, kind, size_class) : NULL;
    if (!block) block = fresh_block(allocator, kind, size_class, most_pages);
    if (!block) return NULL;
    uint32_t id = (uint32_t)(block - space->blocks);
    block->owned = true;
    block->run_class = (uint8_t)size_class;
    block->cursor = 0;
    block->idle = 0;
    block->fellow = last ? last->fellow : id;
    if (last) last->fellow = id;
    LIST_INSERT_HEAD(&allocator->owned, block, link);
    if (!allocator->copying)
        space->allocated_bytes +=
            kind->mixing ? mixing_note_taken(space, block) : block_room(block);
    return block;
}

void *allocator_take_anew(struct allocator *allocator, struct kind *kind, unsigned size_class,
                          enum placement placement) {
    if (!allocator_run(allocator, kind->id, size_class) && !allocator_reach(allocator, kind->id))
        return NULL;
    run *cells = allocator_run(allocator, kind->id, size_class);
    for (;;) {
        void *cell = allocator_take(allocator, cells, size_classes[size_class].size);
        if (cell) return cell;
        if (cells->block && kind->blocks_filled[size_class] < GROWING_BLOCKS)
            kind->blocks_filled[size_class]++;
        struct space *space = allocator->space;
        const struct block *last = run_block(space, cells);
        size_t filled = last ? last->streak : 0, had = last ? last->pages : 0;
        size_t most = allocator->starts_small ? 2 * had : SIZE_MAX;
        disown(space, cells);
        struct block *block = own_block(allocator, kind, size_class, placement, most, NULL);
        if (!block) return NULL;
        cells->block = (uint32_t)(block - space->blocks);
        size_t wanted = min_size(1 + filled / FILLED_PER_SPARE, allocator->most_blocks);
        if (most < size_classes[size_class].block_pages) wanted = 1;
        for (size_t count = 1; block; count++) {
            block->streak = (uint8_t)min_size(filled + count, UINT8_MAX);
            if (count >= wanted) break;
            block = own_block(allocator, kind, size_class, placement, most, block);
        }
    }
}

void *allocate_large(struct space *space, struct kind *kind, size_t size, size_t alignment,
                     struct page_run *pages) {
    size_t count = max_size(round_up(size, PAGE) / PAGE, 1);
    struct block *block = block_new(space, kind, LARGE, count, alignment, pages);
    if (!block) return NULL;
    if (UNLIKELY(space->checker)) os_allow(block->start, block->cell_size);
    if (kind->flags & LOAM_UNZEROED) pages->dirty_end = pages->dirty;
    bit_set(space->allocated, block_first_granule(space, block));
    space->allocated_bytes += block->cell_size;
    return block->start;
}

static void drop_freed_cells(struct allocator *allocator) {
    struct space *space = allocator->space;
    VEC_FOREACH (run, cells, &allocator->runs) {
        while (cells->freed) {
            struct freed_cell *cell = cells->freed;
            cells->freed = cell->next;
            cell->seal = 0; /* an unzeroed kind would show it to the next loam_free() */
            bit_clear(space->allocated, granule_of(space, cell));
            bit_clear(space->old, granule_of(space, cell));
        }
    }
    allocator->has_freed = false;
}

static run *run_of(const struct allocator *allocator, const struct block *block) {
    return allocator_run(allocator, block->kind->id, block->run_class);
}

static void unmark_unused(const struct space *space, const run *cells) {
    if (cells->end)
        bits_fill(space->allocated, granule_of(space, cells->next), granule_of(space, cells->end),
                  false);
    for (uint32_t rest = cells->holes; rest; rest &= rest - 1)
        bit_clear(space->allocated, granule_of(space, hole_at(space, cells, __builtin_ctz(rest))));
}

void allocator_suspend(struct allocator *allocator) {
    if (allocator->has_freed) drop_freed_cells(allocator);
    while (!LIST_EMPTY(&allocator->owned)) {
        run *cells = run_of(allocator, LIST_FIRST(&allocator->owned));
        unmark_unused(allocator->space, cells);
        disown(allocator->space, cells);
    }
}

/* Giving up an empty run changes nothing that the inline allocator reads. */
static void set_aside(const struct space *space, const run *cells, struct block_list *kept) {
    struct block *block = run_block(space, cells);
    if (run_is_empty(cells) || size_classes[block->run_class].size > LOAM_INLINE_MAX_) return;
    give_up_fellows(space, block);
    LIST_REMOVE(block, link);
    LIST_INSERT_HEAD(kept, block, link);
}

/* `next` may be held as the cell before it, from which it was computed. */
static void set_aside_around(struct allocator *allocator, const char *address,
                             struct block_list *kept) {
    if (!space_holds(allocator->space, address)) return;
    const struct block *block = block_of(allocator->space, address);
    const run *cells = block->owned ? run_of(allocator, block) : NULL;
    if (cells && run_block(allocator->space, cells) == block &&
        address + size_classes[block->run_class].size >= cells->next && address < cells->end)
        set_aside(allocator->space, cells, kept);
}

void allocator_set_aside(struct allocator *allocator, uintptr_t word, struct block_list *kept) {
    size_t index = (word - (uintptr_t)allocator->runs.items) / sizeof(run);
    if (index < allocator->runs.count)
        set_aside(allocator->space, &VEC_AT(&allocator->runs, run, index), kept);
    set_aside_around(allocator, (const char *)word, kept);
    set_aside_around(allocator, (const char *)(word - 1), kept); /* for `end` */
}

void allocator_keep(struct allocator *allocator, struct block_list *kept) {
    for (struct block *block; (block = LIST_FIRST(kept));) {
        unmark_unused(allocator->space, run_of(allocator, block));
        LIST_REMOVE(block, link);
        LIST_INSERT_HEAD(&allocator->owned, block, link);
    }
}

void allocator_resume(struct allocator *allocator) {
    const struct space *space = allocator->space;
    struct block *block;
    LIST_FOREACH (block, &allocator->owned, link) {
        const run *cells = run_of(allocator, block);
        if (cells->next != cells->end)
            bits_set_for_cells(space->allocated, &size_classes[block->run_class],
                               granule_of(space, cells->next), granule_of(space, cells->end));
        for (uint32_t rest = cells->holes; rest; rest &= rest - 1)
            bit_set(space->allocated,
                    granule_of(space, hole_at(space, cells, __builtin_ctz(rest))));
    }
}
