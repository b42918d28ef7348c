/* Clearing weak slots, by tracing their holders again. A slot whose target lives goes back to the
 * marker, which rewrites and remembers it. */
#include "weak/weak.h"

void slots_weigh(struct weak_pass *pass) {
    struct marker *marker = pass->marker;
    struct weak_holders *holders = &marker->holders;
    marker->may_wait = true;
    if (holders->unweighed_roots) roots_visit_callbacks(pass->roots, &marker->tracer);
    holders->unweighed_roots = false;
    while (holders->unweighed.count)
        marker_scan_part(marker,
                         VEC_AT(&holders->unweighed, struct extent, --holders->unweighed.count));
}

struct clearer {
    loam_tracer tracer;
    struct weak_pass *pass;
    bool ephemerons;
};

static void ignore(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    (void)tracer, (void)slot, (void)end;
}

static bool clear_if_dead(loam_tracer *tracer, struct weak_slot slot) {
    const struct clearer *clearer = (struct clearer *)tracer;
    struct marker *marker = clearer->pass->marker;
    if (slot.is_ephemeron && !clearer->ephemerons) return false;
    char *key = cell_referred_to(marker->space, read_slot(slot.key), EXACT);
    if (!key || !marker_is_dead(marker, key)) return marker_visit_weak(&marker->tracer, slot);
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
    struct extent part = VEC_AT(&marker->holders.parts, struct extent, index);
    char *cell = cell_at(marker->space, part.low);
    const struct block *block = block_of(marker->space, cell);
    marker->holder = cell;
    marker->traced = block->kind->trace ? cell : NULL;
    kind_trace(block->kind, cell, block->cell_size, (size_t)(part.low - cell),
               (size_t)(part.high - cell), &clearer.tracer);
    marker->holder = marker->traced = NULL;
}
