/* What a marker does with a weak slot: if the target has not been reached, it notes the holder, and
 * has an ephemeron's value wait for its key. weak/slots.c clears them afterwards. */
#include "trace/marker.h"

enum {
    NEAR = 256,       /* bytes between two slots that are cheaper to scan than to note apart */
    MOST_PART = 4096, /* bytes, so that clearing can pause often */
};

/* ---- Waiting for keys ---- */

static void wake(struct marker *marker, uint32_t number) {
    VEC_AT(&marker->waiters, struct waiter, number - 1).next = marker->woken;
    marker->woken = number;
}

/* Without memory to chain it, a waiter is woken, and its value is kept this once. */
static void chain_waiters(struct marker *marker) {
    while (marker->chained < marker->waiters.count) {
        struct waiter *waiter = &VEC_AT(&marker->waiters, struct waiter, marker->chained++);
        struct entry *entry = registry_find(&marker->waiting, waiter->key);
        if (!entry) entry = registry_add(&marker->waiting, waiter->key);
        if (entry) {
            waiter->next = entry->extra;
            entry->extra = (uint32_t)marker->chained;
        } else {
            wake(marker, (uint32_t)marker->chained);
        }
    }
}

/* A cycle is shown the same slot in one minor collection after another. */
static bool waits_already(const struct marker *marker, struct waiter waiter) {
    const struct entry *entry = registry_find(&marker->waiting, waiter.key);
    return entry && entry->extra &&
           VEC_AT(&marker->waiters, struct waiter, entry->extra - 1).what == waiter.what;
}

/* By the time that a stop gets here, most keys that it has not reached are dead. So it chains no
 * waiter until some key is reached. A cycle could not pause in the middle of that. */
bool marker_await(struct marker *marker, char *key, struct waiter waiter) {
    bool chains = marker->role == MARKER_OF_CYCLE;
    waiter.key = key;
    if (chains && waits_already(marker, waiter)) return true;
    if (!VEC_PUSH(&marker->waiters, struct waiter, key, waiter.what, 0, waiter.is_word))
        return false;
    if (chains) chain_waiters(marker);
    if (!bit_test(marker->space->attached, granule_of(marker->space, key)))
        cell_annotate(marker->space, marker->space->attached, key);
    return true;
}

void marker_wake(struct marker *marker, const char *key) {
    chain_waiters(marker);
    struct entry *entry = registry_find(&marker->waiting, key);
    while (entry && entry->extra) {
        uint32_t number = entry->extra;
        entry->extra = VEC_AT(&marker->waiters, struct waiter, number - 1).next;
        wake(marker, number);
    }
}

/* ---- Slots ---- */

void marker_scan_part(struct marker *marker, struct extent part) {
    char *cell = cell_at(marker->space, part.low);
    marker_scan(marker, block_of(marker->space, cell), cell, (size_t)(part.low - cell),
                (size_t)(part.high - cell));
}

static bool add_part(struct vec *parts, const struct block *block, char *holder, char *slot) {
    struct extent part = {holder, holder + block->cell_size};
    if (!block->kind->trace && extent_holds(part, slot))
        part = (struct extent){slot, slot + sizeof(void *)};
    struct extent none = {0};
    struct extent *last = parts->count ? &VEC_AT(parts, struct extent, parts->count - 1) : &none;
    if (last->low >= holder && last->low <= part.low) {
        if (part.high <= last->high) return true;
        if (part.low - last->high <= NEAR && part.high - last->low <= MOST_PART) {
            last->high = part.high;
            return true;
        }
    }
    return VEC_PUSH(parts, struct extent, part.low, part.high);
}

/* `holder` is NULL for a root. */
static bool note_holder(struct marker *judge, char *holder, struct weak_slot slot) {
    struct weak_holders *holders = &judge->holders;
    holders->any_plain |= !slot.is_ephemeron;
    const struct block *block = holder ? block_of(judge->space, holder) : NULL;
    holders->read_plainly |= !block || !(block->kind->flags & LOAM_WEAK_LOADS);
    if (!block) return holders->in_roots = true;
    /* A remembered set may name a slot many times, and each clearing remembers it again. Without
     * this, the set would double with each collection. */
    bool once = judge->role == MARKER_OF_CYCLE ? block->kind->trace != NULL
                                               : mode_remembers(judge->view.mode);
    void *name = block->kind->trace ? holder : (void *)slot.key;
    if (once && registry_find(&holders->whole, name)) return true;
    if (!add_part(&holders->parts, block, holder, (char *)slot.key)) return false;
    if (once) registry_add(&holders->whole, name); /* or it is only cleared twice */
    return true;
}

static bool hold_back_value(struct marker *marker, struct marker *judge, char *key,
                            struct weak_slot slot) {
    uintptr_t word = read_slot(slot.value);
    char *value = weak_target(marker->space, &word);
    if (!value) return true;
    if (marker_is_dead(judge, value)) {
        if (judge->may_wait)
            return marker_await(judge, key, (struct waiter){.what = (void *)word, .is_word = true});
        if (!marker->holder) return judge->holders.unweighed_roots = true;
        return add_part(&judge->holders.unweighed, block_of(judge->space, marker->holder),
                        marker->holder, (char *)slot.key);
    }
    /* To a minor collection the key lives, whatever the cycle will find. */
    if (judge != marker && bit_test(marker->view.white, granule_of(marker->space, value)))
        marker->tracer.visit(&marker->tracer, slot.value, slot.value + 1);
    return true;
}

/* The judge is the marker that has yet to reach the key: this one, or the cycle's that it greys
 * for. Without memory to note it, a slot is strong this once. */
bool marker_visit_weak(loam_tracer *tracer, struct weak_slot slot) {
    struct marker *marker = (struct marker *)tracer, *judge = marker;
    /* Nothing may move until all the ambiguous roots have been seen. */
    if (!marker->holder && tracer->strength != EXACT && !marker->may_wait &&
        mode_evacuates(marker->view.mode)) {
        marker->holders.unweighed_roots = true;
        return false;
    }
    char *key = weak_target(marker->space, slot.key);
    if (key && !marker_is_dead(judge, key)) judge = marker->greying;
    enum strength strength = tracer->strength;
    tracer->strength = EXACT;
    if (!key || !judge || !marker_is_dead(judge, key)) {
        if (key && mode_needs_slots(marker->view.mode))
            tracer->visit(tracer, slot.key, slot.key + 1);
        if (slot.value && read_slot(slot.value)) tracer->visit(tracer, slot.value, slot.value + 1);
    } else if (!note_holder(judge, marker->holder, slot) ||
               (slot.value && !hold_back_value(marker, judge, key, slot))) {
        tracer_visit_strongly(tracer, slot);
    }
    tracer->strength = strength;
    return false;
}
