/* The stacks that a program has declared, and which of them a minor collection may skip.
 *
 * A private fiber *settles* at the end of a stop, if it is suspended and refers only to tenured
 * cells. Nothing changes it until it is *woken*, so minor collections skip it, and a cycle scans it
 * beside the program. Whoever scans it there *claims* it first, and waking waits for that to end. A
 * woken fiber is scanned by the next stop, so a cycle may pass it over.
 *
 * A thread's own stack settles in the same way while the thread is parked, but is in no table. */
#pragma once

#include "heap/registry.h"
#include "heap/space.h"

enum fiber_state { FIBER_ACTIVE, FIBER_SETTLED, FIBER_CLAIMED };

struct loam_fiber {
    struct extent stack;
    char *suspended_at; /* NULL while it runs, and before it has run */
    char *settled_from; /* while it is settled: the lowest address that may be in use */
    void *fake_stack;   /* as it was suspended */
    struct loam_local_ *locals;
    void *owner; /* an exact reference to what it lives and dies with; NULL for a root */
    enum fiber_state state;
    bool is_private;
    bool has_inner_stack; /* another has been declared inside it, and may be entered unannounced */
    bool awaited; /* a cycle's marker may have its address, to scan it if the owner is reached */

    uint64_t occupied_at;      /* the last stop that found a thread on it */
    size_t index;              /* in the table */
    loam_fiber *next;          /* among the woken, or the dead */
    loam_fiber *older, *newer; /* among those with the same key in `by_address` */
    uint64_t digest;           /* under `verify`: of its references, while it is settled */
};

/* The heap lock guards all but `woken`. */
struct fibers {
    struct vec all; /* loam_fiber *: the settled ones first, and the woken among those */
    size_t settled, owned;
    uint64_t stops; /* ever */
    loam_fiber *woken;
    bool any_private; /* ever; set with no lock */
    bool woken_lost;  /* a fork may have cut a waking short */
    struct registry by_address;
    uint64_t scales; /* a bit for the logarithm of each size that there has been */
    loam_fiber *dead, *dead_but_awaited;
    bool any_awaited; /* by the cycle that is under way */
};

static inline loam_fiber *fiber_numbered(const struct fibers *fibers, size_t index) {
    return VEC_AT(&fibers->all, loam_fiber *, index);
}

/* The same for a loop that goes up the table and reads the stacks. Each fiber misses the caches and
 * the TLB twice over, so those ahead are fetched. */
loam_fiber *fiber_in_turn(const struct fibers *fibers, size_t index);

static inline bool fiber_is_inside(const loam_fiber *inner, const loam_fiber *outer) {
    return inner->stack.low > outer->stack.low && inner->stack.high <= outer->stack.high;
}

/* The smallest declared stack that holds an address, or NULL. */
const loam_fiber *fiber_at(const struct fibers *fibers, const char *address);

/* ---- With the heap lock held ---- */

/* Takes over a fiber from malloc(), unless there is no memory. */
bool fiber_add(struct fibers *fibers, loam_fiber *fiber);
void fiber_set_owner(struct fibers *fibers, loam_fiber *fiber, void *owner);

/* Nothing reads its stack after this. Other fibers may move down the table. */
void fiber_retire(struct fibers *fibers, loam_fiber *fiber);

/* In a stop: a thread's stack pointer is there. It may be on a suspended fiber, in the middle of a
 * switch, and has to keep that and its owner. So this wakes every stack that holds the address. */
void fibers_note_occupied(struct fibers *fibers, const char *address);

/* Takes the woken out of the settled part. Every stop begins with this. */
void fibers_take_woken(struct fibers *fibers);

/* In a stop. Moves an active fiber from further up the table to its place. */
void fiber_settle(struct fibers *fibers, loam_fiber *fiber);

/* A cycle has dropped its waiters. */
void fibers_end_waiting(struct fibers *fibers);

/* Neither is for a stop. */
void fibers_free_dead(struct fibers *fibers);
void fibers_destroy(struct fibers *fibers);

/* ---- With no lock ---- */

/* Pairs with fiber_unclaim(): a scan's reads come before whatever follows a waking. */
static inline bool fiber_is_settled(const loam_fiber *fiber) {
    return __atomic_load_n(&fiber->state, __ATOMIC_ACQUIRE) != FIBER_ACTIVE;
}

/* Makes it active, and returns whether it was this call that did. */
bool fiber_unsettle(loam_fiber *fiber);

/* The same for a fiber in the table. No stop may come in the middle. */
void fiber_wake(struct fibers *fibers, loam_fiber *fiber);

/* With the cycle locked. False if it has been woken. */
bool fiber_claim(loam_fiber *fiber);
void fiber_unclaim(loam_fiber *fiber);
