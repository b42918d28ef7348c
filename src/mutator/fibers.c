#include "mutator/fibers.h"

#include <stdlib.h>

/* ---- Finding a stack by an address ----
 *
 * A stack's scale is the logarithm of its size, rounded down, and its key is its low end rounded
 * down to that scale. So stacks share a key only if they overlap, and an address has three keys to
 * try at each scale. */

enum { LEAST_SCALE = 6 }; /* leaves room in a key for the scale itself */

struct place_of_stacks {
    struct entry entry;
    loam_fiber *newest;
};

static unsigned scale_of(const loam_fiber *fiber) {
    uint64_t size = (uint64_t)(fiber->stack.high - fiber->stack.low);
    return 63 - (unsigned)__builtin_clzll(size | 1 << LEAST_SCALE);
}

static void *key_at(const char *address, unsigned scale, uintptr_t back) {
    return (void *)((((uintptr_t)address >> scale) - back) << scale | scale);
}

/* Offers the stacks that hold an address, smallest first, and returns the one that is taken. */
static loam_fiber *search(const struct fibers *fibers, const char *address,
                          bool (*takes)(loam_fiber *fiber, void *arg), void *arg) {
    for (uint64_t scales = fibers->scales; scales; scales &= scales - 1) {
        for (uintptr_t back = 0; back < 3; back++) {
            const struct place_of_stacks *place = registry_find(
                &fibers->by_address, key_at(address, (unsigned)__builtin_ctzll(scales), back));
            for (loam_fiber *fiber = place ? place->newest : NULL; fiber; fiber = fiber->older)
                if (extent_holds(fiber->stack, address) && (!takes || takes(fiber, arg)))
                    return fiber;
        }
    }
    return NULL;
}

const loam_fiber *fiber_at(const struct fibers *fibers, const char *address) {
    return search(fibers, address, NULL, NULL);
}

static bool note_occupied(loam_fiber *fiber, void *fibers) {
    fiber->occupied_at = ((struct fibers *)fibers)->stops;
    fiber_wake(fibers, fiber);
    return false;
}

void fibers_note_occupied(struct fibers *fibers, const char *address) {
    search(fibers, address, note_occupied, fibers);
}

/* Those in one list overlap, as when copied coroutines share a stack, and may be any number. So it
 * is left at one that has been told already, or that only repeats a stack which is not around. */
static void tell_list(loam_fiber *outer, const loam_fiber *inner) {
    for (; outer; outer = outer->older) {
        const loam_fiber *next = outer->older;
        bool is_around = fiber_is_inside(inner, outer);
        if (is_around ? outer->has_inner_stack
                      : next && next->stack.low == outer->stack.low &&
                            next->stack.high == outer->stack.high)
            return;
        outer->has_inner_stack |= is_around;
    }
}

static void tell_outer_fibers(const struct fibers *fibers, const loam_fiber *inner) {
    for (uint64_t scales = fibers->scales & UINT64_MAX << scale_of(inner); scales;
         scales &= scales - 1) {
        for (uintptr_t back = 0; back < 3; back++) {
            const struct place_of_stacks *place =
                registry_find(&fibers->by_address,
                              key_at(inner->stack.low, (unsigned)__builtin_ctzll(scales), back));
            if (place) tell_list(place->newest, inner);
        }
    }
}

static bool add_address(struct fibers *fibers, loam_fiber *fiber) {
    tell_outer_fibers(fibers, fiber);
    void *key = key_at(fiber->stack.low, scale_of(fiber), 0);
    fibers->by_address.entry_size = sizeof(struct place_of_stacks);
    struct place_of_stacks *place = registry_find(&fibers->by_address, key);
    if (!place) place = registry_add(&fibers->by_address, key);
    if (!place) return false;
    fiber->older = place->newest;
    if (fiber->older) fiber->older->newer = fiber;
    place->newest = fiber;
    fibers->scales |= UINT64_C(1) << scale_of(fiber);
    return true;
}

static void remove_address(struct fibers *fibers, const loam_fiber *fiber) {
    if (fiber->older) fiber->older->newer = fiber->newer;
    if (fiber->newer) {
        fiber->newer->older = fiber->older;
        return;
    }
    struct place_of_stacks *place =
        registry_find(&fibers->by_address, key_at(fiber->stack.low, scale_of(fiber), 0));
    place->newest = fiber->older;
    if (!place->newest) registry_remove(&fibers->by_address, place);
}

/* ---- The table ---- */

loam_fiber *fiber_in_turn(const struct fibers *fibers, size_t index) {
    /* About as many misses as a core can have in flight, and the lines of a shallow stack. */
    enum { AHEAD = 6, LINE = 64, MOST_FETCHED = 8 * LINE };
    if (index + 2 * (size_t)AHEAD < fibers->all.count) {
        __builtin_prefetch(fiber_numbered(fibers, index + 2 * (size_t)AHEAD));
        const loam_fiber *soon = fiber_numbered(fibers, index + AHEAD);
        uintptr_t from = round_down((uintptr_t)soon->suspended_at, LINE);
        uintptr_t end = from ? min_size(from + MOST_FETCHED, (uintptr_t)soon->stack.high) : 0;
        for (; from < end; from += LINE) __builtin_prefetch((const void *)from);
    }
    return fiber_numbered(fibers, index);
}

static void exchange(struct fibers *fibers, loam_fiber *fiber, size_t index) {
    loam_fiber *other = fiber_numbered(fibers, index);
    VEC_AT(&fibers->all, loam_fiber *, other->index = fiber->index) = other;
    VEC_AT(&fibers->all, loam_fiber *, fiber->index = index) = fiber;
}

bool fiber_add(struct fibers *fibers, loam_fiber *fiber) {
    fiber->index = fibers->all.count;
    if (!VEC_PUSH(&fibers->all, loam_fiber *, fiber)) return false;
    if (add_address(fibers, fiber)) return true;
    fibers->all.count--;
    return false;
}

void fiber_set_owner(struct fibers *fibers, loam_fiber *fiber, void *owner) {
    fiber_wake(fibers, fiber);
    fibers->owned += (size_t)(owner != NULL) - (fiber->owner != NULL);
    fiber->owner = owner;
}

void fiber_retire(struct fibers *fibers, loam_fiber *fiber) {
    loam_fiber **list =
        fiber->awaited && fibers->any_awaited ? &fibers->dead_but_awaited : &fibers->dead;
    fiber_set_owner(fibers, fiber, NULL);
    fibers_take_woken(fibers);
    exchange(fibers, fiber, --fibers->all.count);
    remove_address(fibers, fiber);
    fiber->next = *list;
    *list = fiber;
}

void fibers_take_woken(struct fibers *fibers) {
    if (!PEEK(fibers->woken) && !fibers->woken_lost) return;
    /* Pairs with fiber_wake(). */
    loam_fiber *fiber = __atomic_exchange_n(&fibers->woken, NULL, __ATOMIC_ACQUIRE);
    for (; fiber; fiber = fiber->next)
        if (fiber->index < fibers->settled) exchange(fibers, fiber, --fibers->settled);
    for (size_t index = fibers->woken_lost ? fibers->settled : 0; index-- > 0;)
        if (!fiber_is_settled(fiber_numbered(fibers, index)))
            exchange(fibers, fiber_numbered(fibers, index), --fibers->settled);
    fibers->woken_lost = false;
}

void fiber_settle(struct fibers *fibers, loam_fiber *fiber) {
    exchange(fibers, fiber, fibers->settled++);
    POKE(fiber->state, FIBER_SETTLED); /* the end of the stop publishes it */
}

void fibers_end_waiting(struct fibers *fibers) {
    fibers->any_awaited = false;
}

static void free_chain(loam_fiber **list) {
    for (loam_fiber *fiber; (fiber = *list); free(fiber)) *list = fiber->next;
}

void fibers_free_dead(struct fibers *fibers) {
    free_chain(&fibers->dead);
    if (!fibers->any_awaited) free_chain(&fibers->dead_but_awaited);
}

void fibers_destroy(struct fibers *fibers) {
    free_chain(&fibers->dead);
    free_chain(&fibers->dead_but_awaited);
    VEC_FOREACH (loam_fiber *, fiber, &fibers->all) free(*fiber);
    vec_free(&fibers->all);
    registry_free(&fibers->by_address);
}

/* ---- Waking and claiming ---- */

/* Acquiring pairs with fiber_unclaim(). */
static bool change_state(loam_fiber *fiber, enum fiber_state from, enum fiber_state to) {
    return __atomic_compare_exchange_n(&fiber->state, &from, to, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

bool fiber_unsettle(loam_fiber *fiber) {
    enum { SPINS = 200 }; /* a stack of a few pages is scanned by then */
    for (unsigned spins = 0; fiber_is_settled(fiber); spins++) {
        if (change_state(fiber, FIBER_SETTLED, FIBER_ACTIVE)) return true;
        if (spins < SPINS)
            os_spin();
        else
            os_yield();
    }
    return false;
}

void fiber_wake(struct fibers *fibers, loam_fiber *fiber) {
    if (!fiber_unsettle(fiber)) return;
    fiber->next = PEEK(fibers->woken);
    while (!__atomic_compare_exchange_n(&fibers->woken, &fiber->next, fiber, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) /* pairs with fibers_take_woken() */
        continue;
}

bool fiber_claim(loam_fiber *fiber) {
    return change_state(fiber, FIBER_SETTLED, FIBER_CLAIMED);
}

void fiber_unclaim(loam_fiber *fiber) {
    __atomic_store_n(&fiber->state, FIBER_SETTLED, __ATOMIC_RELEASE); /* see change_state() */
}
