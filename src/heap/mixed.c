#include "heap/mixed.h"

enum {
    /* Cells in a mixed block take longer to trace, so few should be there from the start. */
    SPARSE_DIVISOR = 2,
    /* After this part of a round, what a class has taken says what it is going to need. */
    TELLING_DIVISOR = 16,
    /* A class stops mixing blocks for the round once so many in a row have given it under this part
     * of themselves. By chance alone that is rare. */
    MOST_IN_VAIN = 16,
    VAIN_DIVISOR = 16,
};

void mixing_begin_round(struct space *space, size_t room) {
    space->round.start = space->allocated_bytes;
    space->round.room = room;
    VEC_FOREACH (struct kind *, kind, &space->kinds) {
        struct mixing *mixing = *kind ? (*kind)->mixing : NULL;
        for (unsigned index = 0; mixing && index < CLASS_COUNT; index++)
            mixing->taken[index] = mixing->in_vain[index] = 0;
    }
}

/* ---- Holes ---- */

/* The first at or after a granule that lies inside no allocated cell. */
static struct granules next_hole(const struct space *space, size_t from, size_t end) {
    while (from < end && bit_test(space->allocated, from))
        from = bits_find(space->ends, from, end, true) + 1;
    return (struct granules){from, bits_find(space->allocated, from, end, true)};
}

/* The part of the first hole that whole cells of a class can take. */
static struct granules next_place(const struct space *space, size_t from, size_t end, size_t size) {
    size_t step = size / GRANULE, alignment = min_size(size & -size, PAGE) / GRANULE;
    while (from < end) {
        struct granules hole = next_hole(space, from, end);
        from = (hole.from + alignment - 1) & -alignment;
        if (from + step <= hole.to)
            return (struct granules){from, hole.to - (uint32_t)(hole.to - from) % (uint32_t)step};
        from = hole.to;
    }
    return (struct granules){end, end};
}

static size_t mixed_room(const struct space *space, const struct block *block,
                         unsigned size_class) {
    size_t end = block_last_granule(space, block), granules = 0;
    for (struct granules place = {.to = block_first_granule(space, block)}; place.to < end;) {
        place = next_place(space, place.to, end, size_classes[size_class].size);
        granules += place.to - place.from;
    }
    return granules * GRANULE;
}

/* The bit before the run comes first, so that a stray pointer into it never finds a live cell. */
struct granules mixed_place_run(const struct space *space, const struct block *block,
                                const struct size_class *size_class) {
    size_t first = block_first_granule(space, block);
    struct granules run = next_place(space, first + block->cursor, block_last_granule(space, block),
                                     size_class->size);
    if (run.from == run.to) return run;
    run.to = min_size(run.to, run.from + size_class->run_size / GRANULE);
    if (run.from != first) bit_set(space->ends, run.from - 1);
    bits_fill(space->ends, run.from, run.to - 1, false);
    bits_set_for_cells(space->ends, size_class, run.from + size_class->size / GRANULE - 1, run.to);
    return run;
}

/* Adding its start to the granules that end no cell carries through a cell, and changes each bit.
 */
size_t mixed_bytes_in(const struct space *space, const struct block *block, const uint64_t *cells) {
    size_t granules = 0, end = block_last_granule(space, block) / 64;
    uint64_t carry = 0;
    for (size_t word = block_first_granule(space, block) / 64; word < end; word++) {
        uint64_t inner = ~PEEK(space->ends[word]), sum = inner + PEEK(cells[word]) + carry;
        carry = sum < inner;
        granules += (size_t)__builtin_popcountll(sum ^ inner);
    }
    return granules * GRANULE;
}

/* ---- Which blocks ---- */

static size_t widest_hole(const struct space *space, const struct block *block) {
    size_t end = block_last_granule(space, block), widest = 0;
    for (struct granules hole = {.to = block_first_granule(space, block)}; hole.to < end;) {
        hole = next_hole(space, hole.to, end);
        widest = max_size(widest, hole.to - hole.from);
    }
    return min_size(widest * GRANULE, SMALL_MAX);
}

struct block_list *mixing_list_for(const struct space *space, struct block *block) {
    struct mixing *mixing = block->kind->mixing;
    if (block->mixed) {
        size_t widest = widest_hole(space, block);
        if (!widest) return NULL;
        unsigned size_class = size_class_of(widest);
        return &mixing->mixed[size_class - (size_classes[size_class].size > widest)];
    }
    block->mixable = block->live <= block->cells / SPARSE_DIVISOR;
    mixing->sparse_count[block->size_class] += block->mixable;
    return &(block->mixable ? mixing->sparse : block->kind->available)[block->size_class];
}

/* The class that will have the most sparse blocks left at the end of the round, if any will. Its
 * holes have to be wide enough on the whole, which the first of them shows. */
static struct block *spare_block(const struct space *space, const struct mixing *mixing,
                                 size_t size) {
    const struct round *round = &space->round;
    size_t spent = space->allocated_bytes - round->start;
    if (!round->crowded || space->used_bytes < round->crowded ||
        spent <= round->room / TELLING_DIVISOR)
        return NULL;
    double to_come = (double)(round->room - min_size(spent, round->room)) / (double)spent, most = 0;
    struct block *chosen = NULL;
    for (unsigned index = 1; index < CLASS_COUNT; index++) {
        struct block *block = LIST_FIRST(&mixing->sparse[index]);
        double spare = mixing->sparse_count[index] - (mixing->taken[index] + 1) * to_come;
        if (!block || spare <= most) continue;
        size_t mean_hole = (block->cells - block->live) * block->cell_size / (block->live + 1);
        if (2 * max_size(mean_hole, block->cell_size) < size) continue;
        most = spare;
        chosen = block;
    }
    return chosen;
}

struct block *mixing_choose(const struct space *space, struct mixing *mixing, unsigned size_class) {
    for (unsigned index = size_class; mixing->has_mixed && index < CLASS_COUNT; index++)
        if (!LIST_EMPTY(&mixing->mixed[index])) return LIST_FIRST(&mixing->mixed[index]);
    if (mixing->in_vain[size_class] == MOST_IN_VAIN) return NULL;
    return spare_block(space, mixing, size_classes[size_class].size);
}

size_t mixing_note_taken(const struct space *space, const struct block *block) {
    struct mixing *mixing = block->kind->mixing;
    mixing->taken[block->run_class]++;
    if (!block->mixed) return block_room(block);
    size_t room = mixed_room(space, block, block->run_class);
    uint8_t *in_vain = &mixing->in_vain[block->run_class];
    *in_vain = room < block_capacity(block) / VAIN_DIVISOR
                   ? (uint8_t)min_size(*in_vain + 1U, MOST_IN_VAIN)
                   : 0;
    return room;
}

void block_mix(struct space *space, struct block *block) {
    size_t first = block_first_granule(space, block), step = block->cell_size / GRANULE;
    bits_set_for_cells(space->ends, &size_classes[block->size_class], first + step - 1,
                       first + block->cells * step);
    block->mixed_bytes = (uint32_t)(block->live * block->cell_size);
    block->kind->mixing->has_mixed = true;
    POKE(block->run, NO_RUN);
    /* Both pair with ends_are_visible(). */
    __atomic_store_n(&block->mixed, true, __ATOMIC_RELEASE);
    struct page *pages = &space->pages[offset_of(space, block->start) / PAGE];
    for (uint32_t index = 0; index < block->pages; index++) {
        struct page page = pages[index];
        page.flags |= PAGE_MIXED;
        page.slot_mask = 0;
        __atomic_store(&pages[index], &page, __ATOMIC_RELEASE);
    }
}
