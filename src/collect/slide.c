/* Sliding compaction, in place and with no reserve.
 *
 * The blocks of each movable kind and size class form a chain in order of address, leaving out any
 * that hold a pin. A cell's new place is its rank in the chain, which is a count of `old`
 * bits, and a table has the count up to each word of those. So every reference is rewritten first,
 * and only then do the cells move. A crew shares both, and for it long chains are cut into parts.
 *
 * A new address looks just like an old one, so a slot that is reported twice must be rewritten
 * once. The bitmaps `moved` and `pinned`, which are clear after a sweep, keep track of that. */
#include "collect/phases.h"

/* Indexed like the block descriptors. */
struct route {
    struct block *next; /* in the chain */
    struct block *to;   /* where its first cell goes; NULL if it does not slide */
    size_t index;
    bool is_surveyed; /* some of its cells have their bits set for that */
    bool changes;     /* some cell leaves it, or comes to it */
};

/* Indexed like the words of a bitmap. Zero if no cell that starts there moves. */
struct signpost {
    uint64_t cells; /* the old bits */
    uint64_t way; /* where the first goes, in granules; how many follow it there; the size class */
};

enum { CLASS_BITS = 8, FITTING_BITS = 8 };

enum {
    BLOCKS_AT_A_TIME = 8, /* some tens of microseconds of rewriting */
    PARTS_FOR_EACH = 4,   /* marker, so that they finish at about the same time */
};

#define LEAST_PART                                                                                 \
    (2 * MIB) /* each ends in a block that is partly empty, which wastes under 1%                  \
               */

/* Indexed by kind and size class: where the next cell goes. */
struct chain {
    struct block *last, *to;
    size_t index, bytes;
};

/* Keyed by a slot outside the heap. */
struct outside_slot {
    struct entry entry;
    char *cell;        /* that the survey last saw there */
    uintptr_t written; /* what it was last rewritten to */
};

struct slider {
    loam_tracer tracer;
    struct space *space;
    const struct registry *initialising;
    struct route *routes;
    struct signpost *signposts;
    struct block **heads; /* of the chains */
    size_t head_count;
    bool has_rewritten_in_heap; /* so some of those bits are set */
    struct registry outside;    /* struct outside_slot */
    struct vec surveyed;        /* size_t: the granules whose bits the survey of one cell has set */
    char *outermost_frame;      /* those of callbacks lie below it */
};

static struct route *route_of(const struct slider *slider, const struct block *block) {
    return &slider->routes[block - slider->space->blocks];
}

static bool can_slide(const struct block *block) {
    return block_may_move(block) && !block->pinned;
}

/* The next block from page `*page` on, in order of address. */
static struct block *next_block(const struct space *space, size_t *page) {
    size_t end = space->extent / PAGE;
    *page = bits_find(space->used_pages, max_size(*page, 1), end, true);
    if (*page == end) return NULL;
    struct block *block = block_of(space, space->start + *page * PAGE);
    *page += block->pages;
    return block;
}

static void carry(const struct slider *slider, struct block **block, size_t *index) {
    while (*index >= (*block)->cells) {
        *index -= (*block)->cells;
        *block = route_of(slider, *block)->next;
    }
}

/* Moves the chain's end past a block's cells. Those of a dense prefix stay where they are. */
static void route_block(struct slider *slider, struct chain *chain, struct block *block) {
    const struct space *space = slider->space;
    size_t first = block_first_granule(space, block), end = block_last_granule(space, block);
    carry(slider, &chain->to, &chain->index);
    struct route *route = route_of(slider, block);
    route->to = chain->to;
    route->index = chain->index;
    if (chain->to == block && !chain->index && block->live == block->cells) {
        chain->index = block->cells;
        return;
    }
    route->changes = route_of(slider, chain->to)->changes = true;
    for (size_t word = first / 64; word * 64 < end; word++) {
        if (!space->old[word]) continue;
        carry(slider, &chain->to, &chain->index);
        size_t to = granule_of(space, chain->to->start + chain->index * block->cell_size);
        size_t fitting = min_size(chain->to->cells - chain->index, 64);
        slider->signposts[word] = (struct signpost){
            space->old[word], (to << FITTING_BITS | fitting) << CLASS_BITS | block->size_class};
        chain->index += (size_t)__builtin_popcountll(space->old[word]);
    }
}

static void plan_routes(struct slider *slider, struct chain *chains, size_t part_size) {
    size_t page = 0;
    for (struct block *block; (block = next_block(slider->space, &page));) {
        if (!can_slide(block)) continue;
        struct chain *chain = &chains[(size_t)block->kind->id * CLASS_COUNT + block->size_class];
        if (chain->last && chain->bytes < part_size)
            route_of(slider, chain->last)->next = block;
        else
            *chain = (struct chain){.to = slider->heads[slider->head_count++] = block};
        chain->last = block;
        chain->bytes += block->live * block->cell_size;
        route_block(slider, chain, block);
    }
}

static NOINLINE char *place_in_later_block(const struct slider *slider, size_t granule,
                                           size_t index) {
    struct block *block = block_of(slider->space, granule_address(slider->space, granule));
    index += (granule - block_first_granule(slider->space, block)) * GRANULE / block->cell_size;
    carry(slider, &block, &index);
    return block->start + index * block->cell_size;
}

ALWAYS_INLINE char *new_address(const struct slider *slider, char *cell) {
    size_t granule = granule_of(slider->space, cell);
    struct signpost post = slider->signposts[granule / 64];
    if (!post.way) return cell;
    size_t before = (size_t)__builtin_popcountll(post.cells & (bit_mask(granule) - 1));
    size_t to = post.way >> (FITTING_BITS + CLASS_BITS);
    if (UNLIKELY(before >= (uint8_t)(post.way >> CLASS_BITS)))
        return place_in_later_block(slider, to, before);
    return granule_address(slider->space, to) + before * size_classes[(uint8_t)post.way].size;
}

char *slid_to(const struct collection *c, char *cell) {
    return new_address(c->slider, cell);
}

/* ---- Slots that are reported more than once ---- */

/* A callback may copy a reference to a variable of its own, report that, and copy it back. */
static bool is_temporary(const struct slider *slider, const loam_word_ *slot) {
    struct extent frames = {__builtin_frame_address(0), slider->outermost_frame};
    char *real_frame = os_fake_frame(os_fake_stack(), slot, &(struct extent){0});
    return real_frame ? real_frame < frames.high : extent_holds(frames, slot);
}

/* A word that shows one cell and then another is a temporary too, wherever it lies. Those cells
 * stay where they are, and so do any that there is no memory to note. */
static void survey_outside(struct slider *slider, loam_word_ *slot, char *cell) {
    struct outside_slot *seen = registry_find(&slider->outside, slot);
    if (!seen) seen = registry_add(&slider->outside, slot);
    if (seen && seen->cell && seen->cell != cell)
        block_of(slider->space, seen->cell)->pinned = true;
    if (!seen || (seen->cell && seen->cell != cell)) block_of(slider->space, cell)->pinned = true;
    if (seen) seen->cell = cell;
}

/* Nothing tells which slot a temporary stands for. So if a cell is reported through one and also in
 * any other way, that may be one slot twice, and the cell stays where it is. */
static void survey(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct slider *slider = (struct slider *)tracer;
    struct space *space = slider->space;
    uint64_t *reported = space->moved, *by_temporary = space->pinned;
    bool temporary = is_temporary(slider, slot);
    for (; slot < end; slot++) {
        char *cell = cell_referred_to(space, read_slot(slot), EXACT);
        if (!cell || !block_may_move(block_of(space, cell))) continue;
        size_t granule = granule_of(space, cell);
        route_of(slider, block_of(space, cell))->is_surveyed = true;
        if (!temporary && !space_holds(space, slot)) survey_outside(slider, slot, cell);
        if (temporary) bit_set(by_temporary, granule);
        if (!bit_test(reported, granule)) {
            bit_set(reported, granule);
            (void)VEC_PUSH(&slider->surveyed, size_t, granule); /* or it only pins more */
        } else if (bit_test(by_temporary, granule)) {
            block_of(space, cell)->pinned = true;
        }
    }
}

/* No other cell reports the slots of one that contains them all. */
static void end_survey_of(struct slider *slider, unsigned kind_flags) {
    if (kind_flags & KIND_SELF_CONTAINED) {
        VEC_FOREACH (size_t, granule, &slider->surveyed) {
            bit_clear(slider->space->moved, *granule);
            bit_clear(slider->space->pinned, *granule);
        }
    }
    slider->surveyed.count = 0;
}

/* A granule has two slots, and a bit in each bitmap. */
ALWAYS_INLINE bool claim_slot(const struct space *space, const loam_word_ *slot) {
    uint64_t *rewritten = (uintptr_t)slot % GRANULE ? space->pinned : space->moved;
    if (bit_test(rewritten, granule_of(space, slot))) return false;
    bit_set(rewritten, granule_of(space, slot));
    return true;
}

static bool is_first_report(struct slider *slider, loam_word_ *slot, uintptr_t rewritten_word) {
    const struct space *space = slider->space;
    if (!space_holds(space, slot)) {
        struct outside_slot *seen = registry_find(&slider->outside, slot);
        if (seen && seen->written == read_slot(slot)) return false;
        if (seen) seen->written = rewritten_word;
        return true;
    }
    slider->has_rewritten_in_heap = true;
    return claim_slot(space, slot);
}

static void clear_bitmaps(const struct space *space, const struct block *block) {
    size_t first = block_first_granule(space, block),
           end = granule_of(space, block_extent(block).high);
    bits_fill(space->moved, first, end, false);
    bits_fill(space->pinned, first, end, false);
}

/* ---- Rewriting references ---- */

/* How far the cell that a word refers to will move. Most references are to the start of one. */
ALWAYS_INLINE uintptr_t distance_for(const struct slider *slider, uintptr_t word) {
    const struct space *space = slider->space;
    char *cell = decode(space, word, EXACT);
    if (!space_holds(space, cell)) return 0;
    size_t granule = granule_of(space, cell);
    bool is_start = slider->signposts[granule / 64].cells >> granule % 64 & 1;
    if (is_start && !space->displacements)
        cell = granule_address(space, granule);
    else if (!(cell = cell_referred_to(space, word, EXACT)))
        return 0;
    return (uintptr_t)(new_address(slider, cell) - cell);
}

static void rewrite(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct slider *slider = (struct slider *)tracer;
    bool temporary = is_temporary(slider, slot);
    for (; slot < end; slot++) {
        uintptr_t word = read_slot(slot), distance = distance_for(slider, word);
        if (distance && (temporary || is_first_report(slider, slot, word + distance)))
            *slot = word + distance;
    }
}

static void trace_cells(const struct space *space, const struct block *block, loam_tracer *tracer,
                        struct slider *surveyor) {
    FOR_EACH_CELL (granule, space->allocated, space, block) {
        kind_trace(block->kind, granule_address(space, granule), block->cell_size, 0,
                   block->cell_size, tracer);
        if (surveyor) end_survey_of(surveyor, block->kind->flags);
    }
}

static bool has_exact_slots(const struct kind *kind) {
    return kind && (kind->flags & (KIND_SCANNED | LOAM_CONSERVATIVE)) == KIND_SCANNED;
}

/* Visits the slots that may lie anywhere: the exact roots, and what callbacks report. */
static NOINLINE void visit_reported(struct slider *slider, struct roots *roots,
                                    __typeof__(rewrite) *visit) {
    slider->outermost_frame = __builtin_frame_address(0);
    slider->tracer.visit = visit;
    roots_visit_exact(roots, &slider->tracer, false);
    roots_visit_owned_fibers(roots, &slider->tracer, EXACT, false);
    end_survey_of(slider, 0);
    FOR_EACH_BLOCK (block, slider->space)
        if (has_exact_slots(block->kind) && block->kind->trace)
            trace_cells(slider->space, block, &slider->tracer, slider);
}

/* The other slots lie in their own cells, so blocks can be rewritten side by side. */
struct lister {
    loam_tracer tracer;
    const struct slider *slider;
    bool may_repeat;
};

ALWAYS_INLINE void rewrite_slot(const struct slider *slider, loam_word_ *slot, bool may_repeat) {
    uintptr_t word = read_slot(slot), distance = distance_for(slider, word);
    if (distance && (!may_repeat || claim_slot(slider->space, slot))) *slot = word + distance;
}

static void rewrite_listed(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const struct lister *lister = (struct lister *)tracer;
    for (; slot < end; slot++) rewrite_slot(lister->slider, slot, lister->may_repeat);
}

static void rewrite_by_mask(const struct slider *slider, const struct block *block, unsigned mask) {
    const struct space *space = slider->space;
    FOR_EACH_CELL (granule, space->allocated, space, block) {
        loam_word_ *cell = (loam_word_ *)granule_address(space, granule);
        for (unsigned rest = mask; rest; rest &= rest - 1)
            rewrite_slot(slider, cell + __builtin_ctz(rest), slider->has_rewritten_in_heap);
    }
}

static void rewrite_blocks(struct marker *marker, size_t from, size_t to, void *data) {
    const struct slider *slider = data;
    const struct space *space = marker->space;
    for (const struct block *block = &space->blocks[from]; block < &space->blocks[to]; block++) {
        if (!block->kind) continue;
        bool may_repeat = slider->has_rewritten_in_heap;
        if (has_exact_slots(block->kind) && !block->kind->trace) {
            unsigned mask = page_at(space->pages, offset_of(space, block->start)).slot_mask;
            may_repeat |= !mask && !(block->kind->flags & KIND_EVERY_WORD);
            if (mask)
                rewrite_by_mask(slider, block, mask);
            else
                trace_cells(space, block,
                            &(struct lister){{.visit = rewrite_listed}, slider, may_repeat}.tracer,
                            NULL);
        }
        if (may_repeat) clear_bitmaps(space, block);
    }
}

static void rekey(const struct slider *slider, struct shards *table) {
    FOR_EACH_SHARD (shard, table) {
        for (size_t index = 0; index < registry_count(shard); index++) {
            struct entry *entry = registry_at(shard, index);
            char *moved = new_address(slider, entry->key);
            if (moved != entry->key) registry_rekey(shard, entry, moved);
        }
    }
    shards_rehome(table);
}

/* ---- Moving ---- */

static void move_bit(const struct space *space, uint64_t *bits, size_t from, const char *to) {
    if (!bit_test(bits, from)) return;
    bit_clear(bits, from);
    cell_annotate(space, bits, to);
}

/* Cells only ever move down, so the bits that are set here have already been passed. */
static void move_cells(const struct slider *slider, struct block *block, uint64_t *moved_bytes) {
    struct space *space = slider->space;
    struct route route = *route_of(slider, block);
    uint64_t *annotations[] = ANNOTATIONS(space);
    FOR_EACH_CELL (granule, space->allocated, space, block) {
        carry(slider, &route.to, &route.index);
        char *from = granule_address(space, granule);
        char *to = route.to->start + route.index++ * block->cell_size;
        if (to == from) continue;
        RULE(4, !registry_find(slider->initialising, from));
        if (UNLIKELY(space->checker)) os_allow(to, block->cell_size);
        copy_cell(to, from, block->cell_size);
        if (space->poisons) cell_poison(space, from, block->cell_size);
        bit_clear(space->allocated, granule);
        bit_set(space->allocated, granule_of(space, to));
        for (int i = 0; block->annotated && i < ANNOTATION_COUNT; i++)
            move_bit(space, annotations[i], granule, to);
        *moved_bytes += block->cell_size;
    }
}

static void move_chains(struct marker *marker, size_t from, size_t to, void *data) {
    const struct slider *slider = data;
    for (size_t head = from; head < to; head++)
        for (struct block *block = slider->heads[head]; block;
             block = route_of(slider, block)->next)
            if (route_of(slider, block)->changes) move_cells(slider, block, &marker->moved_bytes);
}

static void slide_along_routes(struct slider *slider, loam_heap *heap) {
    struct collection *c = &heap->collection;
    struct space *space = slider->space;
    visit_reported(slider, &heap->roots, rewrite);
    crew_for_each(&c->crew, &c->marker, space->block_count, BLOCKS_AT_A_TIME, rewrite_blocks,
                  slider);
    rekey(slider, &heap->attachments.finalizers);
    rekey(slider, &heap->attachments.identities);
    crew_for_each(&c->crew, &c->marker, slider->head_count, 1, move_chains, slider);
    FOR_EACH_BLOCK (block, space) {
        if (!route_of(slider, block)->changes) continue;
        block_withdraw(block);
        block_make_young(space, block);
    }
    heap->collection.slider = slider;
    observers_notify(&heap->observers, PHASE_MOVED, NULL);
    heap->collection.slider = NULL;
    sweep_young_blocks(c);
}

void slide(struct collection *c) {
    loam_heap *heap = c->heap;
    struct space *space = &heap->space;
    size_t posts = space->extent / GRANULE / 64, chains = space->kinds.count * CLASS_COUNT;
    size_t size = posts * sizeof(struct signpost) + chains * sizeof(struct chain) +
                  space->block_count * (sizeof(struct route) + sizeof(struct block *));
    size_t movable = space_usage(space, LOAM_MOVABLE, 0).old_bytes;
    size_t part_size = movable / ((size_t)(c->crew.size + 1) * PARTS_FOR_EACH);
    struct slider slider = {.space = space,
                            .initialising = &heap->incoming.were_initialising,
                            .outside = {.entry_size = sizeof(struct outside_slot)}};
    if (movable && (slider.signposts = os_map(size))) {
        slider.routes = (struct route *)(slider.signposts + posts);
        slider.heads = (struct block **)(slider.routes + space->block_count);
        pin_for_sliding(heap);
        visit_reported(&slider, &heap->roots, survey);
        FOR_EACH_BLOCK (block, space)
            if (slider.routes[block - space->blocks].is_surveyed) clear_bitmaps(space, block);
        plan_routes(&slider, (struct chain *)(slider.heads + space->block_count),
                    c->crew.size ? max_size(part_size, LEAST_PART) : SIZE_MAX);
        slide_along_routes(&slider, heap);
    }
    registry_free(&slider.outside);
    vec_free(&slider.surveyed);
    os_unmap(slider.signposts, size);
    observers_notify(&heap->observers, PHASE_SLID, NULL);
}
