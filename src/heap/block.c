#include "heap/block.h"

#include "heap/increment.h"
#include "heap/mixed.h"

#include <string.h>

/* A block with less than this share free yields too few cells to repay taking the lock for it. */
enum { WORTHWHILE_DIVISOR = 12 };

/* The bitmap words that hold the block's cells' bits. */
struct words {
    size_t first, end;
};

static struct words words_of(const struct space *space, const struct block *block) {
    return (struct words){block_first_granule(space, block) / 64,
                          (block_last_granule(space, block) + 63) / 64};
}

static void set_pages(struct space *space, const struct block *block, struct page page) {
    size_t first = offset_of(space, block->start) / PAGE;
    struct page *pages = &space->pages[first];
    uint32_t id = block->kind ? (uint32_t)(block - space->blocks) : 0;
    for (uint32_t index = 0; index < block->pages; index++) {
        POKE(space->block_ids[first + index], id);
        page.index = block->kind ? index : 0;
        __atomic_store(&pages[index], &page, __ATOMIC_RELAXED); /* read whole by page_at() */
    }
}

struct block *block_new(struct space *space, struct kind *kind, unsigned size_class, size_t pages,
                        size_t alignment, struct page_run *taken) {
    if (!pages_take(space, pages, alignment, taken)) return NULL;
    struct block *block = LIST_FIRST(&space->unused);
    if (block)
        LIST_REMOVE(block, link);
    else
        block = &space->blocks[space->block_count++];
    size_t cell_size = size_class == LARGE ? pages * PAGE : size_classes[size_class].size;
    *block = (struct block){
        .kind = kind,
        .start = space->start + taken->first * PAGE,
        .cell_size = cell_size,
        .pages = (uint32_t)pages,
        .cells = (uint32_t)(pages * PAGE / cell_size),
        .run = size_class == LARGE || (kind->flags & LOAM_IMMORTAL)
                   ? NO_RUN
                   : kind->id * LOAM_RUNS_PER_KIND_ + size_class,
        .size_class = (uint8_t)size_class,
        .run_class = (uint8_t)size_class,
        .epoch = space->epoch,
        .zeroed = taken->dirty == taken->dirty_end,
    };
    huge_pages_choose(space, block, taken);
    LIST_INSERT_HEAD(&kind->blocks, block, kind_link);
    kind->block_bytes += pages * PAGE;
    if (!(kind->flags & (KIND_ROOTED | LOAM_TENURED)))
        block_set_increment(block, space->birthplace);
    block_make_young(space, block);
    set_pages(space, block,
              (struct page){
                  .size_class = (uint8_t)size_class,
                  .flags = (uint8_t)((kind->flags & KIND_SCANNED ? PAGE_SCANNED : 0) |
                                     (kind->flags & LOAM_CONSERVATIVE ? PAGE_AMBIGUOUS : 0) |
                                     (kind->flags & KIND_COUNTED ? PAGE_COUNTED : 0) |
                                     (kind->flags & KIND_ROOTED ? PAGE_ROOTED : 0) |
                                     (kind->trace ? PAGE_TRACED_WHOLE : 0) |
                                     (kind->flags & KIND_EVERY_WORD ? PAGE_EVERY_WORD : 0)),
                  .slot_mask = kind_slot_mask(kind, cell_size),
              });
    return block;
}

void block_make_young(struct space *space, struct block *block) {
    if (block->young_index) return;
    space->young[space->young_count++] = block;
    block->young_index = (uint32_t)space->young_count;
}

static void leave_young(struct space *space, struct block *block) {
    if (!block->young_index) return;
    struct block *last = space->young[--space->young_count];
    space->young[block->young_index - 1] = last;
    last->young_index = block->young_index;
    block->young_index = 0;
}

void block_withdraw(struct block *block) {
    if (block->available) LIST_REMOVE(block, link);
    if (block->mixable) block->kind->mixing->sparse_count[block->size_class]--;
    block->available = block->mixable = false;
}

static void set_live(struct space *space, struct block *block, size_t live) {
    size_t bytes =
        block->mixed ? mixed_bytes_in(space, block, space->old) : live * block->cell_size;
    size_t change = bytes - block_old_bytes(block); /* wraps for a decrease */
    space->old_cells += live - block->live;
    space->old_bytes += change;
    block->kind->old_bytes += change;
    if (block->inherited) space->inherited_bytes += change;
    block->live = (uint32_t)live;
    block->mixed_bytes = (uint32_t)bytes;
}

static void clear_unlogged(struct space *space, struct block *block) {
    size_t first = block_first_granule(space, block);
    if (block->unlogged)
        bits_fill(space->unlogged, first, first + (size_t)block->pages * PAGE / GRANULE, false);
    block->unlogged = false;
}

void block_release(struct space *space, struct block *block) {
    RULE(2, !block->owned);
    if (block->size_class == LARGE) {
        uint64_t *bitmaps[] = {space->allocated, space->old, space->cycle_white};
        size_t granule = block_first_granule(space, block);
        for (size_t i = 0; i < sizeof bitmaps / sizeof *bitmaps; i++)
            bits_fill(bitmaps[i], granule, granule + 1, false);
    }
    clear_unlogged(space, block);
    set_live(space, block, 0);
    if (block->mixed)
        bits_fill(space->ends, block_first_granule(space, block), block_last_granule(space, block),
                  false);
    block_withdraw(block);
    leave_young(space, block);
    block_set_increment(block, NULL);
    LIST_REMOVE(block, kind_link);
    block->kind->block_bytes -= (size_t)block->pages * PAGE;
    block->kind = NULL;
    set_pages(space, block, (struct page){0});
    pages_return(space, offset_of(space, block->start) / PAGE, block->pages);
    LIST_INSERT_HEAD(&space->unused, block, link);
}

/* Where pages are tracked, filling a hole has all its neighbours scanned again. Where they are
 * shared with another process, it has them copied. */
static size_t least_room(const struct space *space, const struct block *block) {
    if (block->inherited) return (block->cells - block->cells / 4) * block->cell_size;
    bool tracked =
        space->tracked && (block->kind->flags & (KIND_SCANNED | LOAM_BARRIERED)) == KIND_SCANNED;
    return block->cells / (tracked ? 2 : WORTHWHILE_DIVISOR) * block->cell_size;
}

static void offer(const struct space *space, struct block *block, size_t least) {
    size_t room = block_room(block);
    if (!room || room < least || block->available || (block->increment && block->increment->closed))
        return;
    struct block_list *list = block->kind->mixing ? mixing_list_for(space, block)
                                                  : &block->kind->available[block->size_class];
    if (!list) return;
    LIST_INSERT_HEAD(list, block, link);
    block->available = true;
}

void block_recycle(struct space *space, struct block *block) {
    if (block->owned || block->young_index) return;
    if (block->live)
        offer(space, block, least_room(space, block));
    else
        block_release(space, block);
}

void cell_poison(const struct space *space, char *cell, size_t size) {
    if (space->checker) os_allow(cell, size);
    memset(cell, POISON, size);
    if (space->checker) os_forbid(cell, size);
}

/* Outside a stop, a marker's reads of slots go unchecked, but not those of a callback or a key. */
void cell_forbid_freed(const struct block *block, const char *cell) {
    if (!(block->kind->flags & (LOAM_CONCURRENT | KIND_IS_WEAK))) os_forbid(cell, block->cell_size);
}

void blocks_allow_freed(const struct space *space, bool allowed) {
    FOR_EACH_BLOCK (block, space) {
        if (!block->annotated) continue;
        FOR_EACH_CELL (granule, space->freed, space, block) {
            if (allowed)
                os_allow(granule_address(space, granule), block->cell_size);
            else
                cell_forbid_freed(block, granule_address(space, granule));
        }
    }
}

void block_whiten(struct space *space, struct block *block, bool all) {
    struct words words = words_of(space, block);
    uint64_t *restrict white = space->white;
    const uint64_t *restrict allocated = space->allocated, *restrict old = space->old;
    if (all || !block->live)
        memcpy(white + words.first, allocated + words.first, (words.end - words.first) * 8);
    else
        for (size_t i = words.first; i < words.end; i++) white[i] = allocated[i] & ~old[i];
}

static void poison(const struct space *space, const struct block *block, const uint64_t *dead) {
    FOR_EACH_CELL (granule, dead, space, block) {
        char *cell = granule_address(space, granule);
        cell_poison(space, cell, cell_size_at(space, block, cell));
    }
}

/* Shared, since outside a stop the program may be annotating a live cell in the same word. */
static void forget_annotations(struct space *space, struct block *block) {
    if (!PEEK(block->annotated)) return;
    struct words words = words_of(space, block);
    uint64_t *annotations[] = ANNOTATIONS(space);
    for (uint64_t **bits = annotations; bits < annotations + ANNOTATION_COUNT; bits++) {
        for (size_t i = words.first; i < words.end; i++) {
            uint64_t kept = space->allocated[i], set = PEEK((*bits)[i]);
            if (set & ~kept) __atomic_fetch_and(&(*bits)[i], kept, __ATOMIC_RELAXED);
        }
    }
}

/* A cell that starts at bit s covers the bits 2^(s + step) - 2^s, so one long subtraction spreads
 * every start over its cell. `step` is below 64. */
struct spreading {
    uint64_t previous, borrow;
};

ALWAYS_INLINE uint64_t spread(struct spreading *state, uint64_t starts, size_t step) {
    uint64_t ends = starts << step | state->previous >> (64 - step);
    uint64_t covered = ends - starts - state->borrow;
    *state = (struct spreading){starts, ends < starts || (ends == starts && state->borrow)};
    return covered;
}

static void unlog_old_cells(struct space *space, struct block *block) {
    size_t step = block->cell_size / GRANULE, first = block_first_granule(space, block);
    if (step >= 64) {
        if (block->size_class != LARGE) clear_unlogged(space, block);
        FOR_EACH_CELL (granule, space->old, space, block)
            bits_fill(space->unlogged, granule, granule + step, true);
    } else {
        struct spreading state = {0};
        size_t end = first / 64 + (size_t)block->pages * PAGE / GRANULE / 64;
        for (size_t i = first / 64; i < end; i++)
            space->unlogged[i] = spread(&state, space->old[i], step);
    }
    block->unlogged = true;
}

/* Shared, since the barrier may be clearing the bits of a neighbour. */
static void stop_logging(struct space *space, size_t word, uint64_t granules) {
    if (PEEK(space->unlogged[word]) & granules)
        __atomic_fetch_and(&space->unlogged[word], ~granules, __ATOMIC_RELAXED);
}

void block_stop_logging_holes(struct space *space, const struct block *block) {
    size_t step = block->cell_size / GRANULE, first = block_first_granule(space, block);
    size_t end = first + (size_t)block->pages * PAGE / GRANULE;
    struct spreading state = {0};
    if (!block->unlogged) return;
    for (size_t i = first / 64; step < 64 && i < end / 64; i++)
        stop_logging(space, i, ~spread(&state, space->old[i], step));
    for (size_t cell = first; step >= 64 && cell + step <= end; cell += step)
        for (size_t i = cell / 64; !bit_test(space->old, cell) && i * 64 < cell + step; i++)
            stop_logging(space, i, bits_within(i, cell, cell + step));
}

/* Under verify, cells that were moved away are not reused before the next check, unless the heap
 * has run out. */
static bool is_quarantined(const struct space *space, const struct block *block) {
    if (!block->evacuating || !space->config->verify) return false;
    size_t end = block_last_granule(space, block);
    return bits_find(space->moved, block_first_granule(space, block), end, true) < end;
}

void block_sweep(struct space *space, struct block *block, struct upkeep upkeep) {
    struct words words = words_of(space, block);
    uint64_t *restrict white = space->white, *restrict allocated = space->allocated;
    uint64_t *restrict old = space->old;
    size_t live = 0, bytes = (words.end - words.first) * 8;
    block->quarantined = is_quarantined(space, block);
    if (space->poisons) poison(space, block, white);
    for (size_t i = words.first; i < words.end; i++) {
        uint64_t kept = allocated[i] & ~white[i];
        allocated[i] = old[i] = kept;
        white[i] = 0;
        live += (size_t)__builtin_popcountll(kept);
    }
    if (upkeep.whiten && (live || block->live))
        memcpy(space->cycle_white + words.first, old + words.first, bytes);
    if (block->evacuating) {
        memset(space->pinned + words.first, 0, bytes);
        memset(space->moved + words.first, 0, bytes);
    }
    forget_annotations(space, block);
    block->survivors = (uint32_t)live;
    unsigned barriered = KIND_SCANNED | LOAM_BARRIERED;
    if (upkeep.unlog && live && (block->kind->flags & barriered) == barriered)
        unlog_old_cells(space, block);
    else
        clear_unlogged(space, block);
}

void block_catch_up(struct space *space, struct block *block) {
    if (block->epoch == space->epoch) return;
    struct words words = words_of(space, block);
    size_t live = 0;
    if (space->poisons) poison(space, block, space->cycle_white);
    for (size_t i = words.first; i < words.end; i++) {
        uint64_t dead = space->cycle_white[i], kept = space->old[i] & ~dead;
        POKE(space->allocated[i], space->allocated[i] & ~dead);
        POKE(space->old[i], kept);
        POKE(space->cycle_white[i], kept);
        live += (size_t)__builtin_popcountll(kept);
    }
    forget_annotations(space, block);
    set_live(space, block, live);
    block->epoch = space->epoch;
}

/* From the end, so that the blocks are offered in the order in which they were filled. */
void blocks_file_swept(struct space *space) {
    for (size_t index = space->young_count; index-- > 0;) {
        struct block *block = space->young[index];
        set_live(space, block, block->survivors);
        block->condemned = block->evacuating = false;
        if (block->owned || block->quarantined) continue;
        leave_young(space, block);
        block_recycle(space, block);
    }
}

void blocks_offer_all(struct space *space) {
    FOR_EACH_BLOCK (block, space) {
        if (block->owned) continue;
        size_t first = block_first_granule(space, block), end = block_last_granule(space, block);
        if (block->young_index && bits_count(space->allocated, first, end) != block->live) continue;
        leave_young(space, block); /* if it was in quarantine */
        block_recycle(space, block);
        if (block->kind) offer(space, block, 0);
    }
}

void blocks_set_inherited(struct space *space, bool inherited) {
    space->inherited_bytes = inherited ? space->old_bytes : 0;
    FOR_EACH_BLOCK (block, space) {
        block->inherited = inherited;
        if (inherited && block_room(block) < least_room(space, block)) block_withdraw(block);
    }
}

void block_trim(struct space *space, struct block *block) {
    char *gap = block->start;
    huge_pages_advise(space, offset_of(space, gap), offset_of(space, block_extent(block).high),
                      false);
    FOR_EACH_CELL (granule, space->allocated, space, block) {
        char *cell = granule_address(space, granule);
        os_release(gap, (size_t)(cell - gap));
        gap = cell + cell_size_at(space, block, cell);
    }
    os_release(gap, (size_t)(block_extent(block).high - gap));
}
