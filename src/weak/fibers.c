/* Fibers that live only as long as their owners. Each is like an ephemeron whose value is a stack.
 */
#include "weak/weak.h"

static bool owner_is_dead(const struct marker *marker, const loam_fiber *fiber) {
    return marker_is_dead(marker, cell_referred_to(marker->space, (uintptr_t)fiber->owner, EXACT));
}

/* A stack often refers to its own owner, so a cycle is not shown it until it has reached that. */
static void scan(const struct weak_pass *pass, loam_fiber *fiber, bool is_root) {
    struct marker *marker = pass->marker, *greying = marker->greying;
    if (greying && !is_root && owner_is_dead(greying, fiber)) marker->greying = NULL;
    fiber_visit(pass->roots->world, fiber, &marker->tracer, ON_STACK);
    fiber_visit(pass->roots->world, fiber, &marker->tracer, EXACT);
    marker->greying = greying;
}

/* Without memory to list it, a fiber is a root this once. */
void fibers_gather(struct weak_pass *pass) {
    const struct world *world = pass->roots->world;
    const struct fibers *fibers = &world->fibers;
    bool skips_settled = pass->nursery_only || pass->marker->role == MARKER_OF_CYCLE;
    pass->fibers.count = 0;
    if (!fibers->owned) return;
    for (size_t index = skips_settled ? fibers->settled : 0; index < fibers->all.count; index++) {
        loam_fiber *fiber = fiber_in_turn(fibers, index);
        if (!fiber->owner) continue;
        bool running = fiber_is_running(world, fiber);
        if (running || !owner_is_dead(pass->marker, fiber))
            scan(pass, fiber, running);
        else if (!VEC_PUSH(&pass->fibers, loam_fiber *, fiber))
            scan(pass, fiber, true);
    }
}

/* A chain of generators lies in the order in which they were made, or the reverse. Draining after
 * each and turning round after a pass finds it in two passes. */
bool fibers_scan_reached(struct weak_pass *pass) {
    loam_fiber **fibers = pass->fibers.items;
    size_t count = pass->fibers.count, kept = 0;
    pass->fibers_forwards = !pass->fibers_forwards;
    for (size_t step = 0; step < count; step++) {
        loam_fiber **fiber = &fibers[pass->fibers_forwards ? step : count - 1 - step];
        if (owner_is_dead(pass->marker, *fiber)) continue;
        scan(pass, *fiber, false);
        *fiber = NULL;
        if (!marker_drain(pass->marker)) break;
    }
    for (size_t index = 0; index < count; index++)
        if (fibers[index]) fibers[kept++] = fibers[index];
    pass->fibers.count = kept;
    return kept < count;
}

/* ---- Settled fibers, in a cycle ---- */

static void scan_settled(const struct weak_pass *pass, loam_fiber *fiber) {
    if (!fiber_claim(fiber)) return;
    if (pass->marker->beside_program) os_mute_checker(); /* for the gaps in a stack */
    scan(pass, fiber, true);
    if (pass->marker->beside_program) os_unmute_checker();
    fiber_unclaim(fiber);
}

/* Without memory to wait, it is a root this once. */
void fiber_show_settled(struct weak_pass *pass, loam_fiber *fiber) {
    struct marker *marker = pass->marker;
    size_t waiters = marker->waiters.count;
    char *owner = cell_referred_to(marker->space, (uintptr_t)fiber->owner, EXACT);
    if (owner && marker_is_dead(marker, owner) &&
        marker_await(marker, owner, (struct waiter){.what = fiber})) {
        fiber->awaited = pass->roots->world->fibers.any_awaited = true;
        pass->waiting_fibers += marker->waiters.count - waiters; /* it may have waited already */
    } else {
        scan_settled(pass, fiber);
    }
}

void fiber_end_wait(struct weak_pass *pass, loam_fiber *fiber) {
    pass->waiting_fibers--;
    scan_settled(pass, fiber);
}

/* Retiring may take the woken away too, and leave the index beyond the settled ones. */
void fibers_retire_settled(struct weak_pass *pass, size_t index) {
    struct fibers *fibers = &pass->roots->world->fibers;
    loam_fiber *fiber = index < fibers->settled ? fiber_numbered(fibers, index) : NULL;
    if (fiber && fiber->owner && owner_is_dead(pass->marker, fiber)) fiber_retire(fibers, fiber);
}
