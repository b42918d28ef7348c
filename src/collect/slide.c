/* Sliding compaction, in place and with no reserve.
 *
 * The blocks of each movable kind and size class form a chain in order of address, leaving out any
 * that hold a pin. A cell's new place is its rank in the chain, which is a count of `old`
 * bits. So every reference is rewritten first, and only then do the cells move.
 *
 * A new address looks just like an old one, so a slot that is reported twice must be rewritten
 * once. The bitmaps `moved` and `pinned`, which are clear after a sweep, keep track of that. */
#include "collect/phases.h"

/* Indexed like the block descriptors. */
struct route {
    struct block *next; /* in the chain */
    struct block *to;   /* where its first cell goes; NULL if it does not slide */
    size_t index;
};

/* Indexed by kind and size class: where the next cell goes. */
struct chain {
    struct block *last, *to;
    size_t index;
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
    struct registry outside; /* struct outside_slot */
    struct vec surveyed;     /* size_t: the granules whose bits the survey of one cell has set */
    char *outermost_frame;   /* those of callbacks lie below it */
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

static void plan_routes(struct slider *slider, struct chain *chains) {
    size_t page = 0;
    for (struct block *block; (block = next_block(slider->space, &page));) {
        if (!can_slide(block)) continue;
        struct chain *chain = &chains[(size_t)block->kind->id * CLASS_COUNT + block->size_class];
        if (chain->last)
            route_of(slider, chain->last)->next = block;
        else
            chain->to = block;
        chain->last = block;
        carry(slider, &chain->to, &chain->index);
        *route_of(slider, block) = (struct route){.to = chain->to, .index = chain->index};
        chain->index += block->live;
    }
}

static char *new_address(const struct slider *slider, char *cell) {
    const struct space *space = slider->space;
    const struct block *block = block_of(space, cell);
    struct route route = *route_of(slider, block);
    if (!route.to) return cell;
    route.index +=
        bits_count(space->old, block_first_granule(space, block), granule_of(space, cell));
    carry(slider, &route.to, &route.index);
    return route.to->start + route.index * block->cell_size;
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

static bool is_first_report(struct slider *slider, loam_word_ *slot, uintptr_t rewritten_word) {
    const struct space *space = slider->space;
    if (!space_holds(space, slot)) {
        struct outside_slot *seen = registry_find(&slider->outside, slot);
        if (seen && seen->written == read_slot(slot)) return false;
        if (seen) seen->written = rewritten_word;
        return true;
    }
    /* A granule has two slots, and a bit in each bitmap. */
    uint64_t *rewritten = (uintptr_t)slot % GRANULE ? space->pinned : space->moved;
    if (bit_test(rewritten, granule_of(space, slot))) return false;
    bit_set(rewritten, granule_of(space, slot));
    return true;
}

static void clear_bitmaps(const struct space *space) {
    FOR_EACH_BLOCK (block, space) {
        size_t first = block_first_granule(space, block),
               end = granule_of(space, block_extent(block).high);
        bits_fill(space->moved, first, end, false);
        bits_fill(space->pinned, first, end, false);
    }
}

/* ---- Rewriting references ---- */

static void rewrite_slots(struct slider *slider, loam_word_ *slot, loam_word_ *end,
                          bool temporary) {
    for (; slot < end; slot++) {
        uintptr_t word = read_slot(slot);
        char *cell = cell_referred_to(slider->space, word, EXACT);
        char *moved = cell ? new_address(slider, cell) : NULL;
        if (moved != cell &&
            (temporary || is_first_report(slider, slot, word + (uintptr_t)(moved - cell))))
            *slot = word + (uintptr_t)(moved - cell);
    }
}

static void rewrite(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct slider *slider = (struct slider *)tracer;
    rewrite_slots(slider, slot, end, is_temporary(slider, slot));
}

static void rewrite_listed(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    rewrite_slots((struct slider *)tracer, slot, end, false);
}

/* Gives `reported` the exact roots and what callbacks report, and `listed`, unless it is NULL, the
 * slots of layouts. */
static NOINLINE void visit_exact_slots(struct slider *slider, struct roots *roots,
                                       __typeof__(rewrite) *reported, __typeof__(rewrite) *listed) {
    const struct space *space = slider->space;
    slider->outermost_frame = __builtin_frame_address(0);
    slider->tracer.visit = reported;
    roots_visit_exact(roots, &slider->tracer, false);
    roots_visit_owned_fibers(roots, &slider->tracer, EXACT, false);
    end_survey_of(slider, 0);
    FOR_EACH_BLOCK (block, space) {
        const struct kind *kind = block->kind;
        slider->tracer.visit = kind->trace ? reported : listed;
        if ((kind->flags & (KIND_SCANNED | LOAM_CONSERVATIVE)) != KIND_SCANNED ||
            !slider->tracer.visit)
            continue;
        FOR_EACH_CELL (granule, space->allocated, space, block) {
            kind_trace(kind, granule_address(space, granule), block->cell_size, 0, block->cell_size,
                       &slider->tracer);
            end_survey_of(slider, kind->flags);
        }
    }
    clear_bitmaps(space);
}

static void rekey(const struct slider *slider, struct registry *registry) {
    for (size_t index = 0; index < registry_count(registry); index++) {
        struct entry *entry = registry_at(registry, index);
        char *moved = new_address(slider, entry->key);
        if (moved != entry->key) registry_rekey(registry, entry, moved);
    }
}

/* ---- Moving ---- */

static void move_bit(const struct space *space, uint64_t *bits, size_t from, const char *to) {
    if (!bit_test(bits, from)) return;
    bit_clear(bits, from);
    cell_annotate(space, bits, to);
}

/* Cells only ever move down, so the bits that are set here have already been passed. */
static void move_cells(struct slider *slider, struct block *block, uint64_t *moved_bytes) {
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
        memcpy(to, from, block->cell_size);
        if (space->poisons) cell_poison(space, from, block->cell_size);
        bit_clear(space->allocated, granule);
        bit_set(space->allocated, granule_of(space, to));
        for (int i = 0; block->annotated && i < ANNOTATION_COUNT; i++)
            move_bit(space, annotations[i], granule, to);
        *moved_bytes += block->cell_size;
    }
    block_withdraw(block);
    block_make_young(space, block);
}

static void slide_along_routes(struct slider *slider, loam_heap *heap) {
    visit_exact_slots(slider, &heap->roots, rewrite, rewrite_listed);
    rekey(slider, &heap->attachments.finalizers);
    rekey(slider, &heap->attachments.identities);
    size_t page = 0;
    for (struct block *block; (block = next_block(slider->space, &page));)
        if (route_of(slider, block)->to)
            move_cells(slider, block, &heap->collection.marker.moved_bytes);
    heap->collection.slider = slider;
    observers_notify(&heap->observers, PHASE_MOVED, NULL);
    heap->collection.slider = NULL;
    blocks_sweep_young(slider->space, heap_upkeep(heap));
}

void slide(struct collection *c) {
    loam_heap *heap = c->heap;
    struct space *space = &heap->space;
    size_t routes_size = space->block_count * sizeof(struct route);
    size_t size = routes_size + space->kinds.count * CLASS_COUNT * sizeof(struct chain);
    struct slider slider = {.space = space,
                            .initialising = &heap->incoming.were_initialising,
                            .outside = {.entry_size = sizeof(struct outside_slot)}};
    if (space_usage(space, LOAM_MOVABLE, 0).block_bytes && (slider.routes = os_map(size))) {
        pin_for_sliding(heap);
        visit_exact_slots(&slider, &heap->roots, survey, NULL);
        plan_routes(&slider, (struct chain *)((char *)slider.routes + routes_size));
        slide_along_routes(&slider, heap);
    }
    registry_free(&slider.outside);
    vec_free(&slider.surveyed);
    os_unmap(slider.routes, size);
    observers_notify(&heap->observers, PHASE_SLID, NULL);
}
