#include "mutator/roots.h"

#include "os/os.h"

/* Room for most programs is made now, so that a collection needs no memory to begin. */
bool roots_init(struct roots *roots, struct world *world) {
    roots->world = world;
    roots->watches.space = world->space;
    roots->ranges.entry_size = sizeof(struct root_range);
    roots->callbacks.entry_size = sizeof(struct root_callback);
    roots->pins.entry_size = sizeof(struct entry);
    return !world->space->config->statics || os_reserve_segments(&roots->segments);
}

void roots_destroy(struct roots *roots) {
    if (roots->world) fibers_destroy(&roots->world->fibers);
    watches_destroy(&roots->watches);
    os_free_segments(&roots->segments);
    vec_free(&roots->library_words);
    registry_free(&roots->ranges);
    shards_free(&roots->pins);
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

bool roots_pin(const struct roots *roots, struct registry *shard, char *cell) {
    struct entry *pin = registry_find(shard, cell);
    if (!pin) pin = registry_add(shard, cell);
    if (!pin) return false;
    if (pin->extra < UINT32_MAX) pin->extra++; /* a count that would overflow sticks */
    cell_attach(roots->world->space, cell);
    return true;
}

bool roots_unpin(struct registry *shard, char *cell) {
    struct entry *pin = registry_find(shard, cell);
    if (pin && pin->extra < UINT32_MAX && --pin->extra == 0) registry_remove(shard, pin);
    return pin != NULL;
}

static void label(loam_tracer *tracer, enum root_type type, enum strength strength) {
    tracer->root = type;
    tracer->strength = strength;
    tracer->settled = false;
}

/* Reaching a stack or an entry misses the caches and the TLB, however short it is. */
enum { COST_OF_A_THREAD = 8192, COST_OF_A_FIBER = 512, COST_OF_AN_ENTRY = 64 };

size_t roots_settled_cost(const struct roots *roots) {
    return roots->private_threads * COST_OF_A_THREAD + roots->private_fibers * 2 * COST_OF_A_FIBER +
           roots->pins.settled * COST_OF_AN_ENTRY + roots->watches.bytes;
}

double roots_changed_share(const struct roots *roots) {
    size_t pins = shards_count(&roots->pins);
    size_t changed = roots->changed_cost + roots->watches.written +
                     (pins - min_size(roots->pins.settled, pins)) * COST_OF_AN_ENTRY;
    size_t statics = 0;
    VEC_FOREACH (const struct segment, segment, &roots->segments.data)
        if (!segment->ignored) statics += (size_t)(segment->end - segment->start);
    size_t fixed = roots->cost + statics - min_size(roots->watches.static_bytes, statics);
    return (double)changed / (double)(changed + fixed + COST_OF_A_THREAD);
}

/* Returns what they cost. */
static size_t visit_registered(struct roots *roots, loam_tracer *tracer, bool exact) {
    tracer->reported = 0;
    for (size_t index = 0; index < registry_count(&roots->ranges); index++) {
        const struct root_range *range = registry_at(&roots->ranges, index);
        if ((range->entry.extra == EXACT) != exact) continue;
        label(tracer, ROOT_RANGE, range->entry.extra);
        tracer->reported += COST_OF_AN_ENTRY;
        roots_visit_range(roots, tracer, (struct extent){range->entry.key, range->end});
    }
    for (size_t index = 0; index < registry_count(&roots->callbacks); index++) {
        const struct root_callback *callback = registry_at(&roots->callbacks, index);
        if ((callback->strength == EXACT) != exact) continue;
        label(tracer, ROOT_CALLBACK, callback->strength);
        tracer->reported += COST_OF_AN_ENTRY;
        callback->report(tracer, callback->data);
    }
    return tracer->reported;
}

void roots_visit_callbacks(struct roots *roots, loam_tracer *tracer) {
    for (size_t index = 0; index < registry_count(&roots->callbacks); index++) {
        const struct root_callback *callback = registry_at(&roots->callbacks, index);
        label(tracer, ROOT_CALLBACK, callback->strength);
        callback->report(tracer, callback->data);
    }
}

/* ---- One thread or fiber ---- */

static void visit_thread_data(void *tracer, char *start, char *end) {
    tracer_visit(tracer, start, end);
}

static void visit_locals(const struct loam_local_ *local, loam_tracer *tracer) {
    for (; local; local = local->outer) tracer_visit(tracer, local->slot, (void **)local->slot + 1);
}

void thread_visit(const struct roots *roots, const loam_thread *thread, loam_tracer *tracer,
                  enum strength strength) {
    const struct config *config = roots->world->space->config;
    tracer->thread_id = thread->id;
    label(tracer, strength == EXACT ? ROOT_LOCAL : ROOT_STACK, strength);
    tracer->settled = fiber_is_settled(&thread->home);
    if (strength == EXACT) {
        if (thread->unwinding) return; /* its stack is scanned instead */
        visit_locals(thread->fast.locals, tracer);
        visit_locals(thread->home.locals, tracer);
        return;
    }
    if (config->stacks || thread->interrupted || thread->unwinding)
        thread_visit_stacks(thread, tracer);
    tracer->root = ROOT_THREAD_DATA;
    if (config->statics)
        os_each_tls_range(thread->tls, thread_latest_frames(thread), &roots->segments,
                          visit_thread_data, tracer);
}

void fiber_visit(const struct world *world, loam_fiber *fiber, loam_tracer *tracer,
                 enum strength strength) {
    label(tracer, ROOT_FIBER, strength);
    tracer->settled = fiber_is_settled(fiber);
    if (strength == EXACT) {
        if (fiber->owner) tracer_visit(tracer, &fiber->owner, &fiber->owner + 1);
        visit_locals(fiber->locals, tracer);
    } else if (world->space->config->stacks) {
        fiber_visit_stack(world, fiber, tracer);
    }
}

/* A thread is still on a fiber that it is leaving, and on one whose signal it is handling. */
bool fiber_is_running(const struct world *world, const loam_fiber *fiber) {
    const loam_thread *thread;
    if (fiber->occupied_at == world->fibers.stops) return true;
    if (fiber->suspended_at) return false;
    LIST_FOREACH (thread, &world->awake, awake_link)
        if (!thread->gone && extent_holds(thread->signal_stack, thread->stack_pointer)) return true;
    return false;
}

/* ---- All of them ---- */

static size_t depth_of(const struct roots *roots, const loam_fiber *fiber, const char *in_use) {
    bool scanned = roots->world->space->config->stacks && extent_holds(fiber->stack, in_use);
    return scanned ? (size_t)(fiber->stack.high - in_use) : 0;
}

/* These two return what the stacks that are not private cost. */
static size_t visit_threads(struct roots *roots, loam_tracer *tracer, enum strength strength,
                            bool nursery_only) {
    const struct world *world = roots->world;
    size_t cost = 0;
    roots->private_threads = nursery_only ? world->dormant_count : 0;
    for (const loam_thread *thread = nursery_only ? LIST_FIRST(&world->awake)
                                                  : LIST_FIRST(&world->threads);
         thread; thread = nursery_only ? LIST_NEXT(thread, awake_link) : LIST_NEXT(thread, link)) {
        if (thread->gone) continue;
        if (!nursery_only || !fiber_is_settled(&thread->home))
            thread_visit(roots, thread, tracer, strength);
        if (thread->home.is_private)
            roots->private_threads++;
        else
            cost += depth_of(roots, &thread->home, thread->stack_pointer);
    }
    return cost;
}

static size_t visit_fibers(struct roots *roots, loam_tracer *tracer, enum strength strength,
                           bool nursery_only, bool owned) {
    const struct fibers *fibers = &roots->world->fibers;
    bool reads_stacks = strength != EXACT && roots->world->space->config->stacks;
    size_t cost = 0, changed = 0, first = nursery_only ? fibers->settled : 0;
    roots->private_fibers = first;
    for (size_t index = first; index < fibers->all.count; index++) {
        loam_fiber *fiber =
            reads_stacks ? fiber_in_turn(fibers, index) : fiber_numbered(fibers, index);
        if ((fiber->owner != NULL) == owned) fiber_visit(roots->world, fiber, tracer, strength);
        roots->private_fibers += fiber->is_private;
        *(fiber->is_private ? &changed : &cost) +=
            COST_OF_A_FIBER + depth_of(roots, fiber, fiber->suspended_at);
    }
    if (nursery_only) roots->changed_cost = changed;
    return cost;
}

void roots_visit_ambiguous(struct roots *roots, loam_tracer *tracer, bool nursery_only) {
    roots->cost = roots->exact_cost + visit_threads(roots, tracer, ON_STACK, nursery_only);
    roots->cost += visit_fibers(roots, tracer, ON_STACK, nursery_only, false);
    label(tracer, ROOT_STATIC, AMBIGUOUS);
    if (roots->world->space->config->statics) roots_visit_statics(roots, tracer);
    roots->cost += visit_registered(roots, tracer, false);
    label(tracer, ROOT_PIN, AMBIGUOUS);
    FOR_EACH_SHARD (shard, &roots->pins) {
        for (size_t index = nursery_only ? shard->settled : 0; index < registry_count(shard);
             index++) {
            struct entry *pin = registry_at(shard, index);
            tracer_visit(tracer, &pin->key, &pin->key + 1);
        }
    }
}

void roots_visit_exact(struct roots *roots, loam_tracer *tracer, bool nursery_only) {
    tracer->reported = 0;
    visit_threads(roots, tracer, EXACT, nursery_only);
    visit_fibers(roots, tracer, EXACT, nursery_only, false);
    size_t cost = tracer->reported / sizeof(void *) * sizeof(struct loam_local_);
    cost += visit_registered(roots, tracer, true);
    roots->cost += cost - roots->exact_cost;
    roots->exact_cost = cost;
}

void roots_visit_owned_fibers(struct roots *roots, loam_tracer *tracer, enum strength strength,
                              bool nursery_only) {
    if (roots->world->fibers.owned) visit_fibers(roots, tracer, strength, nursery_only, true);
}
