/* Clearing weak slots, by tracing their holders again. A slot whose target lives goes back to the
 * marker, if that has to rewrite it, remember it or show it to a cycle. */
#include "weak/weak.h"

/* Parts are taken from the last down, and are mostly scattered over a large table. */
static struct extent part_at(const struct vec *parts, size_t index) {
    enum { AHEAD = 8 }; /* parts take about as long as a miss in the cache does */
    if (index >= AHEAD) __builtin_prefetch(VEC_AT(parts, struct extent, index - AHEAD).low);
    return VEC_AT(parts, struct extent, index);
}

void slots_weigh(struct weak_pass *pass) {
    struct marker *marker = pass->marker;
    struct weak_holders *holders = &marker->holders;
    marker->may_wait = true;
    if (holders->unweighed_roots) roots_visit_callbacks(pass->roots, &marker->tracer);
    holders->unweighed_roots = false;
    marker->postponing = true;
    while (holders->unweighed.count)
        marker_scan_part(marker, part_at(&holders->unweighed, --holders->unweighed.count));
    marker->postponing = false;
    marker_catch_up(marker);
}

struct clearer {
    loam_tracer tracer;
    struct weak_pass *pass;
    bool ephemerons;
};

static void ignore(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    (void)tracer, (void)slot, (void)end;
}

/* The program has overwritten a dead key that a cycle had yet to clear, but not yet its value. */
static bool value_is_orphaned(const struct marker *marker, struct weak_slot slot) {
    if (!slot.value || marker->role != MARKER_OF_CYCLE) return false;
    char *value = weak_target(marker->space, slot.value);
    return value && marker_is_dead(marker, value);
}

static bool clear_if_dead(loam_tracer *tracer, struct weak_slot slot) {
    const struct clearer *clearer = (struct clearer *)tracer;
    struct marker *marker = clearer->pass->marker;
    if (slot.is_ephemeron && !clearer->ephemerons) return false;
    if (value_is_orphaned(marker, slot)) *slot.value = 0;
    char *key = weak_target(marker->space, slot.key);
    if (!key) return false;
    if (!marker_is_dead(marker, key))
        return (mode_needs_slots(marker->view.mode) || marker->greying) &&
               marker_visit_weak(&marker->tracer, slot);
    *slot.key = 0;
    if (slot.value) *slot.value = 0;
    clearer->pass->slots_cleared++;
    return true;
}

void slots_clear(struct weak_pass *pass, size_t index, bool ephemerons) {
    struct marker *marker = pass->marker;
    struct clearer clearer = {{.visit = ignore, .visit_weak = clear_if_dead}, pass, ephemerons};
    if (index == marker->holders.parts.count) {
        roots_visit_callbacks(pass->roots, &clearer.tracer);
        return;
    }
    struct extent part = part_at(&marker->holders.parts, index);
    char *cell = cell_at(marker->space, part.low);
    const struct block *block = block_of(marker->space, cell);
    marker->holder = cell;
    marker->traced = block->kind->trace ? cell : NULL;
    marker->postponing = true;
    kind_trace(block->kind, cell, block->cell_size, (size_t)(part.low - cell),
               (size_t)(part.high - cell), &clearer.tracer);
    marker->holder = marker->traced = NULL;
    marker->postponing = false;
    marker_catch_up(marker);
}
