#include "mutator/roots.h"

#include "os/os.h"

#include <stdlib.h>

/* Reaching a stack or a range misses the caches and the TLB, however short it is. */
enum { COST_OF_A_FIBER = 2048, COST_OF_A_RANGE = 64 };

/* Room for most programs is made now, so that a collection needs no memory to begin. */
bool roots_init(struct roots *roots, struct world *world) {
    roots->world = world;
    roots->ranges.entry_size = sizeof(struct root_range);
    roots->callbacks.entry_size = sizeof(struct root_callback);
    roots->pins.entry_size = sizeof(struct entry);
    return !world->space->config->statics || os_reserve_segments(&roots->segments);
}

void roots_destroy(struct roots *roots) {
    if (roots->world) fibers_free_dead(roots->world);
    os_free_segments(&roots->segments);
    vec_free(&roots->library_words);
    registry_free(&roots->ranges);
    registry_free(&roots->pins);
    registry_free(&roots->callbacks);
}

bool roots_add_range(struct roots *roots, void *start, void *end, enum strength strength) {
    struct root_range *range = registry_find(&roots->ranges, start);
    if (!range) range = registry_add(&roots->ranges, start);
    if (!range) return false;
    range->end = end;
    range->entry.extra = strength;
    return true;
}

bool roots_remove_range(struct roots *roots, void *start) {
    struct root_range *range = registry_find(&roots->ranges, start);
    if (range) registry_remove(&roots->ranges, range);
    return range != NULL;
}

/* Either may be the same for all, and small integers have to spread over the buckets. */
static void *key_of_callback(loam_roots_fn *report, void *data) {
    return (void *)((uintptr_t)report + (uintptr_t)data * sizeof(void *));
}

bool roots_add_callback(struct roots *roots, loam_roots_fn *report, void *data,
                        enum strength strength) {
    void *key = key_of_callback(report, data);
    struct root_callback *callback = registry_find(&roots->callbacks, key);
    while (callback && (callback->report != report || callback->data != data ||
                        callback->strength != strength || callback->entry.extra == UINT32_MAX))
        callback = registry_find_next(&roots->callbacks, callback);
    if (!callback && !(callback = registry_add(&roots->callbacks, key))) return false;
    *callback = (struct root_callback){callback->entry, report, data, strength};
    callback->entry.extra++;
    return true;
}

bool roots_remove_callback(struct roots *roots, loam_roots_fn *report, void *data) {
    struct root_callback *callback =
        registry_find(&roots->callbacks, key_of_callback(report, data));
    while (callback && (callback->report != report || callback->data != data))
        callback = registry_find_next(&roots->callbacks, callback);
    if (callback && --callback->entry.extra == 0) registry_remove(&roots->callbacks, callback);
    return callback != NULL;
}

bool roots_pin(struct roots *roots, char *cell) {
    struct entry *pin = registry_find(&roots->pins, cell);
    if (!pin) pin = registry_add(&roots->pins, cell);
    if (!pin) return false;
    if (pin->extra < UINT32_MAX) pin->extra++; /* a count that would overflow sticks */
    cell_annotate(roots->world->space, roots->world->space->attached, cell);
    return true;
}

bool roots_unpin(struct roots *roots, char *cell) {
    struct entry *pin = registry_find(&roots->pins, cell);
    if (pin && pin->extra < UINT32_MAX && --pin->extra == 0) registry_remove(&roots->pins, pin);
    return pin != NULL;
}

static void label(loam_tracer *tracer, enum root_type type, enum strength strength) {
    tracer->root = type;
    tracer->strength = strength;
}

/* Returns what the callbacks cost. */
static size_t visit_registered(struct roots *roots, loam_tracer *tracer, bool exact) {
    for (size_t index = 0; index < registry_count(&roots->ranges); index++) {
        const struct root_range *range = registry_at(&roots->ranges, index);
        label(tracer, ROOT_RANGE, range->entry.extra);
        if ((tracer->strength == EXACT) == exact)
            roots_visit_range(roots, tracer, (struct extent){range->entry.key, range->end});
    }
    tracer->reported = 0;
    for (size_t index = 0; index < registry_count(&roots->callbacks); index++) {
        const struct root_callback *callback = registry_at(&roots->callbacks, index);
        if ((callback->strength == EXACT) != exact) continue;
        label(tracer, ROOT_CALLBACK, callback->strength);
        tracer->reported += COST_OF_A_RANGE;
        callback->report(tracer, callback->data);
    }
    return tracer->reported;
}

static void visit_thread_data(void *tracer, char *start, char *end) {
    tracer_visit(tracer, start, end);
}

static size_t cost_of_stacks_and_ranges(const struct roots *roots) {
    bool stacks = roots->world->space->config->stacks;
    size_t cost = 0;
    const loam_thread *thread;
    const loam_fiber *fiber;
    LIST_FOREACH (thread, &roots->world->threads, link)
        if (stacks && !thread->gone && extent_holds(thread->home.stack, thread->stack_pointer))
            cost += (size_t)(thread->home.stack.high - thread->stack_pointer);
    LIST_FOREACH (fiber, &roots->world->fibers, link) {
        cost += COST_OF_A_FIBER;
        if (stacks && extent_holds(fiber->stack, fiber->suspended_at))
            cost += (size_t)(fiber->stack.high - fiber->suspended_at);
    }
    for (size_t index = 0; index < registry_count(&roots->ranges); index++) {
        const struct root_range *range = registry_at(&roots->ranges, index);
        if (range->end > (char *)range->entry.key)
            cost += COST_OF_A_RANGE + (size_t)(range->end - (char *)range->entry.key);
    }
    return cost;
}

void roots_visit_ambiguous(struct roots *roots, loam_tracer *tracer, bool nursery_only) {
    const struct config *config = roots->world->space->config;
    loam_thread *thread;
    roots->cost = cost_of_stacks_and_ranges(roots) + roots->exact_cost;
    LIST_FOREACH (thread, &roots->world->threads, link) {
        if (thread->gone) continue;
        tracer->thread_id = thread->id;
        label(tracer, ROOT_STACK, ON_STACK);
        if (config->stacks || thread->interrupted || thread->unwinding)
            thread_visit_stacks(thread, tracer);
        label(tracer, ROOT_THREAD_DATA, ON_STACK);
        if (config->statics)
            os_each_tls_range(thread->tls, thread_latest_frames(thread), &roots->segments,
                              visit_thread_data, tracer);
    }
    if (config->stacks) {
        loam_fiber *fiber;
        label(tracer, ROOT_FIBER, ON_STACK);
        LIST_FOREACH (fiber, &roots->world->fibers, link)
            if (!fiber->owner) fiber_visit_stack(roots->world, fiber, tracer);
    }
    label(tracer, ROOT_STATIC, AMBIGUOUS);
    if (config->statics) roots_visit_statics(roots, tracer);
    roots->cost += visit_registered(roots, tracer, false);
    roots_visit_pins(roots, tracer, nursery_only);
}

void roots_visit_pins(struct roots *roots, loam_tracer *tracer, bool nursery_only) {
    label(tracer, ROOT_PIN, AMBIGUOUS);
    for (size_t index = nursery_only ? roots->pins.settled : 0;
         index < registry_count(&roots->pins); index++) {
        struct entry *pin = registry_at(&roots->pins, index);
        tracer_visit(tracer, &pin->key, &pin->key + 1);
    }
}

static void visit_locals(const struct loam_local_ *local, loam_tracer *tracer) {
    for (; local; local = local->outer) tracer_visit(tracer, local->slot, (void **)local->slot + 1);
}

void roots_visit_exact(struct roots *roots, loam_tracer *tracer) {
    loam_thread *thread;
    loam_fiber *fiber;
    label(tracer, ROOT_LOCAL, EXACT);
    tracer->reported = 0;
    LIST_FOREACH (thread, &roots->world->threads, link) {
        if (thread->gone || thread->unwinding) continue; /* its stack was scanned instead */
        tracer->thread_id = thread->id;
        visit_locals(thread->fast.locals, tracer);
        visit_locals(thread->home.locals, tracer);
    }
    label(tracer, ROOT_FIBER, EXACT);
    LIST_FOREACH (fiber, &roots->world->fibers, link)
        if (!fiber->owner) visit_locals(fiber->locals, tracer);
    size_t cost = tracer->reported / sizeof(void *) * sizeof(struct loam_local_);
    cost += visit_registered(roots, tracer, true);
    roots->cost += cost - roots->exact_cost;
    roots->exact_cost = cost;
}

void roots_visit_callbacks(struct roots *roots, loam_tracer *tracer) {
    for (size_t index = 0; index < registry_count(&roots->callbacks); index++) {
        const struct root_callback *callback = registry_at(&roots->callbacks, index);
        label(tracer, ROOT_CALLBACK, callback->strength);
        callback->report(tracer, callback->data);
    }
}

/* ---- Fibers that have owners ---- */

/* A thread is still on a fiber that it is leaving, and on one whose signal it is handling. */
bool fiber_is_running(const struct world *world, const loam_fiber *fiber) {
    const loam_thread *thread;
    LIST_FOREACH (thread, &world->threads, link) {
        const char *at = thread->stack_pointer;
        if (!thread->gone && (extent_holds(fiber->stack, at) ||
                              (extent_holds(thread->signal_stack, at) && !fiber->suspended_at)))
            return true;
    }
    return false;
}

void fiber_visit(const struct world *world, loam_fiber *fiber, loam_tracer *tracer,
                 enum strength strength) {
    label(tracer, ROOT_FIBER, strength);
    if (strength == EXACT) {
        tracer_visit(tracer, &fiber->owner, &fiber->owner + 1);
        visit_locals(fiber->locals, tracer);
    } else if (world->space->config->stacks) {
        fiber_visit_stack(world, fiber, tracer);
    }
}

void roots_visit_owned_fibers(const struct roots *roots, loam_tracer *tracer,
                              enum strength strength) {
    loam_fiber *fiber;
    if (!roots->world->owned_fibers) return;
    LIST_FOREACH (fiber, &roots->world->fibers, link)
        if (fiber->owner) fiber_visit(roots->world, fiber, tracer, strength);
}

void fiber_set_owner(struct world *world, loam_fiber *fiber, void *owner) {
    world->owned_fibers += (size_t)(owner != NULL) - (fiber->owner != NULL);
    fiber->owner = owner;
}

void fiber_retire(struct world *world, loam_fiber *fiber) {
    fiber_set_owner(world, fiber, NULL);
    LIST_REMOVE(fiber, link);
    LIST_INSERT_HEAD(&world->dead_fibers, fiber, link);
}

void fibers_free_dead(struct world *world) {
    for (loam_fiber *fiber = LIST_FIRST(&world->dead_fibers), *next; fiber; fiber = next) {
        next = LIST_NEXT(fiber, link);
        free(fiber);
    }
    LIST_INIT(&world->dead_fibers);
}
