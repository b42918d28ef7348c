/* Sliding compaction, in place and with no reserve.
 *
 * The blocks of each movable kind and size class form a chain in order of address, leaving out any
 * that hold a pin. A cell's new place is its rank in the chain, which is a count of `allocated`
 * bits. So every reference is rewritten first, and only then do the cells move. */
#include "collect/trace.h"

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

struct slider {
    loam_tracer tracer;
    struct space *space;
    struct route *routes;
    /* A slot outside the cell being traced may be reported twice, and must be rewritten once. */
    struct registry rewritten;
    size_t outside_slots;
    struct extent cell, frames;
    bool counting;
};

static struct route *route_of(const struct slider *slider, const struct block *block) {
    return &slider->routes[block - slider->space->blocks];
}

static bool can_slide(const struct block *block) {
    return (block->kind->flags & LOAM_MOVABLE) && block->size_class != LARGE && !block->pinned;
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
        bits_count(space->allocated, block_first_granule(space, block), granule_of(space, cell));
    carry(slider, &route.to, &route.index);
    return route.to->start + route.index * block->cell_size;
}

/* A callback's own variables come and go, and are rewritten each time. */
static bool is_first_report(struct slider *slider, loam_word_ *slot) {
    slider->frames.low = __builtin_frame_address(0);
    if (extent_holds(slider->cell, slot) || extent_holds(slider->frames, slot))
        return !slider->counting;
    char *real_frame = os_fake_frame(os_fake_stack(), slot, &(struct extent){0});
    if (real_frame && real_frame < slider->frames.high) return !slider->counting;
    if (slider->counting) {
        slider->outside_slots++;
        return false;
    }
    return !registry_find(&slider->rewritten, slot) && registry_add(&slider->rewritten, slot);
}

static void rewrite(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct slider *slider = (struct slider *)tracer;
    for (; slot < end; slot++) {
        uintptr_t word = read_slot(slot);
        char *cell = cell_referred_to(slider->space, word, EXACT);
        char *moved = cell ? new_address(slider, cell) : NULL;
        if (moved != cell && is_first_report(slider, slot))
            *slot = word + (uintptr_t)(moved - cell);
    }
}

static NOINLINE void rewrite_references(struct slider *slider, struct roots *roots) {
    const struct space *space = slider->space;
    slider->frames.high = __builtin_frame_address(0);
    slider->cell = (struct extent){0};
    roots_visit_exact(roots, &slider->tracer);
    FOR_EACH_BLOCK (block, space) {
        unsigned flags = block->kind->flags;
        if (!(flags & KIND_SCANNED) || (flags & LOAM_CONSERVATIVE) ||
            (slider->counting && (flags & KIND_SELF_CONTAINED)))
            continue;
        FOR_EACH_CELL (granule, space->allocated, space, block) {
            char *cell = granule_address(space, granule);
            slider->cell = (struct extent){cell, cell + block->cell_size};
            kind_trace(block->kind, cell, block->cell_size, 0, block->cell_size, &slider->tracer);
        }
    }
}

static void rekey(const struct slider *slider, struct registry *registry) {
    for (size_t index = 0; index < registry_count(registry); index++) {
        struct entry *entry = registry_at(registry, index);
        char *moved = new_address(slider, entry->key);
        if (moved != entry->key) registry_rekey(registry, entry, moved);
    }
}

static void move_bit(const struct space *space, uint64_t *bits, size_t from, const char *to) {
    if (!bit_test(bits, from)) return;
    bit_clear(bits, from);
    cell_annotate(space, bits, to);
}

/* Cells only ever move down, so the bits that are set here have already been passed. */
static void move_cells(struct slider *slider, struct block *block, uint64_t *moved_bytes) {
    struct space *space = slider->space;
    struct route route = *route_of(slider, block);
    FOR_EACH_CELL (granule, space->allocated, space, block) {
        carry(slider, &route.to, &route.index);
        char *from = granule_address(space, granule);
        char *to = route.to->start + route.index++ * block->cell_size;
        if (to == from) continue;
        if (UNLIKELY(space->checker)) os_allow(to, block->cell_size);
        memcpy(to, from, block->cell_size);
        if (space->poisons) cell_poison(space, from, block->cell_size);
        bit_clear(space->allocated, granule);
        bit_set(space->allocated, granule_of(space, to));
        if (block->annotated) {
            move_bit(space, space->attached, granule, to);
            move_bit(space, space->freed, granule, to);
        }
        *moved_bytes += block->cell_size;
    }
    block_withdraw(block);
    block_make_young(space, block);
}

static void slide_along_routes(struct slider *slider, struct trace *trace) {
    slider->counting = true;
    rewrite_references(slider, trace->roots);
    if (!registry_reserve(&slider->rewritten, slider->outside_slots)) return;
    slider->counting = false;
    rewrite_references(slider, trace->roots);
    rekey(slider, &trace->finalizers);
    rekey(slider, &trace->identities);
    size_t page = 0;
    for (struct block *block; (block = next_block(slider->space, &page));)
        if (route_of(slider, block)->to) move_cells(slider, block, &trace->marker.moved_bytes);
    blocks_sweep_young(slider->space);
}

void slide(struct trace *trace) {
    struct space *space = trace->space;
    size_t routes_size = space->block_count * sizeof(struct route);
    size_t size = routes_size + space->kinds.count * CLASS_COUNT * sizeof(struct chain);
    struct slider slider = {.tracer = {.visit = rewrite},
                            .space = space,
                            .routes = os_map(size),
                            .rewritten = {.entry_size = sizeof(struct entry)}};
    if (!slider.routes) return;
    plan_routes(&slider, (struct chain *)((char *)slider.routes + routes_size));
    slide_along_routes(&slider, trace);
    registry_free(&slider.rewritten);
    os_unmap(slider.routes, size);
}
