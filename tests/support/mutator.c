/* Drives the random mutator's threads. They work in rounds. After each, all but the first wait in a
 * blocking region, where nothing scans them conservatively, and the first audits the whole heap. */
#include "model.h"

#include "objects.h"
#include "small_stack.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { ROUNDS = 3 };

struct worker {
    struct run *run;
    struct actor actor;
    struct graph graph;
    pthread_t thread;
};

struct run {
    const struct mutator_plan *plan;
    struct sorts sorts;
    struct worker *workers;
    struct graph shared;
    pthread_mutex_t shared_lock;
    struct exchange exchange;
    pthread_barrier_t round_end;
    uint64_t collections;
    loam_stats stats;
};

static void count_collection(const loam_event *event, void *data) {
    struct run *run = data;
    /* Relaxed: only a hint that a check is worth making. */
    if (event->type == LOAM_EVENT_COLLECTION)
        __atomic_fetch_add(&run->collections, 1, __ATOMIC_RELAXED);
}

static void mutate_and_check(struct run *run, struct graph *graph, struct actor *actor) {
    graph_mutate(graph, actor);
    uint64_t collections = __atomic_load_n(&run->collections, __ATOMIC_RELAXED); /* the hint */
    bool collected = collections != graph->collections_checked;
    /* Without any collection, checks still steer the population and bound the model. */
    size_t interval = run->plan->check_interval;
    size_t wait = collected ? interval : 3 * interval + run->plan->population;
    if (graph->steps_since_check <= wait) return;
    graph->collections_checked = collections;
    graph_check(graph, actor, INTACT);
}

static void *lock(void *mutex) {
    pthread_mutex_lock(mutex);
    return NULL;
}

static void work_on_shared(struct run *run, struct actor *actor) {
    bool signals = !strstr(run->plan->options, "signals=off");
    if (signals && by_chance(actor, 16))
        lock(&run->shared_lock);
    else if (pthread_mutex_trylock(&run->shared_lock) != 0)
        loam_blocking(actor->self, lock, &run->shared_lock);
    for (size_t i = 0; i < 8; i++) mutate_and_check(run, &run->shared, actor);
    pthread_mutex_unlock(&run->shared_lock);
}

/* As a thread in a pool does: it tells Loam nothing, so stops find it with its runs half used. */
static void idle(struct run *run, struct actor *actor) {
    uint64_t seen = __atomic_load_n(&run->collections, __ATOMIC_RELAXED); /* the hint */
    for (size_t turns = draw(actor, 200); turns > 0; turns--)
        if (sched_yield() != 0 || __atomic_load_n(&run->collections, __ATOMIC_RELAXED) > seen + 1)
            return;
}

static void sweep_watched(loam_heap *heap, struct graph *graph) {
    for (size_t i = 0; i < MAX_WATCHED; i++)
        graph->watched[i] = loam_survivor(heap, graph->watched[i]);
}

static void after_marking(loam_heap *heap, loam_collection what, void *data) {
    struct run *run = data;
    (void)what;
    sweep_watched(heap, &run->shared);
    for (size_t i = 0; i < run->plan->threads; i++) sweep_watched(heap, &run->workers[i].graph);
}

static void enable_if_due(struct actor *actor, bool at_once) {
    if (!actor->disabled_until || (!at_once && actor->step < actor->disabled_until)) return;
    if (!loam_enable(actor->self)) diverged(actor, NULL, "%s", loam_error());
    actor->disabled_until = 0;
}

static void control_collector(struct actor *actor) {
    static const char *const tunings[] = {"markers=1", "markers=3", "trigger=60%", "trigger=100%"};
    size_t roll = draw(actor, 4), external = draw(actor, 256 * KIB);
    if (roll == 0 && !actor->disabled_until && loam_disable(actor->self))
        actor->disabled_until = actor->step + 1 + draw(actor, 100);
    if (roll == 1 && !loam_set_options(actor->self, tunings[external % COUNT(tunings)]))
        diverged(actor, NULL, "%s", loam_error());
    if (roll == 2 && !actor->plan->unprompted) loam_collect_step(actor->self, external / 8);
    loam_report_external(actor->self, (ptrdiff_t)(external - actor->external));
    actor->external = external;
}

static void prompt_collector(struct actor *actor) {
    size_t roll = draw(actor, 48);
    if (roll >= 40)
        control_collector(actor);
    else if (roll < 16)
        loam_run_finalizers(actor->self);
    else if (roll < 28)
        loam_step(actor->self, draw(actor, 50000));
    else if (roll < 36)
        loam_collect(actor->self, LOAM_MINOR);
    else if (!actor->plan->unprompted)
        loam_collect(actor->self, roll < 39 ? LOAM_FULL : LOAM_RELEASE);
}

static void take_step(struct worker *worker) {
    struct run *run = worker->run;
    struct actor *actor = &worker->actor;
    actor->step++;
    mutate_and_check(run, &worker->graph, actor);
    if (by_chance(actor, 32)) exchange_trade(&run->exchange, actor);
    if (run->plan->threads > 1 && by_chance(actor, 16)) work_on_shared(run, actor);
    if (by_chance(actor, (size_t)200 << run->plan->calm)) prompt_collector(actor);
    if (run->plan->threads > 1 && by_chance(actor, (size_t)500 << run->plan->calm))
        idle(run, actor);
    enable_if_due(actor, false);
    loam_poll(actor->self);
}

static size_t check_everything(struct run *run, struct actor *actor, enum rigour rigour) {
    size_t objects = run->sorts.immortal_types + exchange_check(&run->exchange, actor);
    objects += graph_check(&run->shared, actor, rigour);
    for (size_t i = 0; i < run->plan->threads; i++)
        objects += graph_check(&run->workers[i].graph, actor, rigour);
    return objects;
}

static bool count_object(void *object, loam_kind kind, size_t size, void *count) {
    (void)object, (void)kind, (void)size;
    return ++*(size_t *)count;
}

static void audit(struct run *run, struct actor *actor) {
    loam_run_finalizers(actor->self);
    for (bool settled = false; !settled;) {
        check_everything(run, actor, INTACT);
        size_t walked = 0;
        bool walks = by_chance(actor, 4);
        if (walks)
            loam_walk(actor->self, count_object, &walked);
        else
            loam_collect(actor->self, LOAM_FULL);
        loam_stats stats;
        loam_get_stats(actor->heap, &stats, sizeof stats);
        /* A stale word on a stack may keep the cell of a freed object, which is not walked. */
        if (walks &&
            (run->plan->exact ? walked != stats.live_objects : walked > stats.live_objects))
            diverged(actor, NULL, "a walk met %zu objects, not %lu", walked, stats.live_objects);
        if (walks) stats.live_objects = walked;
        settled = stats.finalizers_due == 0;
        size_t expected =
            check_everything(run, actor, settled && run->plan->exact ? SETTLED : INTACT);
        if (run->plan->exact ? stats.live_objects != expected : stats.live_objects < expected)
            diverged(actor, NULL, "a full collection left %zu objects, not %zu", stats.live_objects,
                     expected);
        loam_run_finalizers(actor->self);
    }
}

static void work_rounds(struct worker *worker, void **stack_words) {
    struct run *run = worker->run;
    struct actor *actor = &worker->actor;
    graph_open(&worker->graph, actor, stack_words);
    graph_populate(&worker->graph, actor);
    size_t rounds = run->plan->unprompted ? 1 : ROUNDS;
    for (size_t round = 1; round <= rounds; round++) {
        loam_fiber_set_private(actor->self, NULL, run->plan->seed / 10 % 2);
        while (actor->step < run->plan->steps * round / rounds) take_step(worker);
        loam_fiber_set_private(actor->self, NULL, false); /* an audit may set its roots */
        enable_if_due(actor, true);
        meet(actor->self, &run->round_end);
        if (worker == run->workers) {
            loam_get_stats(actor->heap, &run->stats, sizeof run->stats);
            audit(run, actor);
        }
        meet(actor->self, &run->round_end);
    }
}

/* AddressSanitizer could move the words off the real stack. */
__attribute__((no_sanitize_address)) static void *work(void *arg) {
    struct worker *worker = arg;
    loam_thread *self = worker->actor.self = must(loam_attach(worker->actor.heap));
    void *words[ROOTS_OF_A_SORT] = {0};
    if (worker->run->plan->exact) {
        LOAM_LOCAL(self, words[0]);
        LOAM_LOCAL(self, words[1]);
        LOAM_LOCAL(self, words[2]);
        LOAM_LOCAL(self, words[3]);
        work_rounds(worker, words);
    } else {
        work_rounds(worker, words);
    }
    return NULL;
}

static __thread struct {
    struct worker *worker;
    loam_fiber *fiber;
    ucontext_t outside, inside;
} excursion;

static void enter_fiber(void *unused) {
    (void)unused;
    swapcontext(&excursion.outside, &excursion.inside);
}

static void work_on_fiber(void) {
    work(excursion.worker);
}

/* The stack has what loam.h asks for, and 4 KiB for the mutator's own frames. */
static void *start_work(void *arg) {
    struct worker *worker = arg;
    if (!worker->run->plan->on_fibers || !has_optimised_frames()) return work(worker);
    loam_thread *self = must(loam_attach(worker->actor.heap));
    size_t guard = MIB, size = STACK_ALLOWANCE + (size_t)sysconf(_SC_MINSIGSTKSZ) + 5 * KIB;
    char *low = mmap(NULL, guard + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (low == MAP_FAILED || mprotect(low + guard, size, PROT_READ | PROT_WRITE) != 0) abort();
    excursion.worker = worker;
    excursion.fiber = must(loam_fiber_new(self, low + guard, size));
    getcontext(&excursion.inside);
    excursion.inside.uc_stack = (stack_t){.ss_sp = low + guard, .ss_size = size};
    excursion.inside.uc_link = &excursion.outside;
    makecontext(&excursion.inside, work_on_fiber, 0);
    loam_fiber_switch(self, NULL, enter_fiber, NULL);
    loam_fiber_free(self, excursion.fiber);
    munmap(low, guard + size);
    return NULL;
}

static struct actor open_heap(struct run *run) {
    /* Each takes in the plain pointers that the mutator's own handles hold. */
    static const char *const encodings[] = {"", ",tags=0.3.5", ",boxes=0x0000-0x0003"};
    const struct mutator_plan *plan = run->plan;
    struct actor actor = {.plan = plan, .sorts = &run->sorts, .random = plan->seed};
    char options[sizeof plan->options + 64];
    (void)snprintf(options, sizeof options, "%s%s%s", plan->options,
                   plan->exact ? ",stacks=off,statics=off" : "", encodings[plan->encoding]);
    actor.heap = loam_heap_create(options);
    if (!actor.heap) diverged(&actor, NULL, "no heap: %s", loam_error());
    actor.self = must(loam_attach(actor.heap));
    loam_on_event(actor.heap, count_collection, run);
    if (plan->hooked) loam_on_marked(actor.heap, after_marking, run);
    sorts_make(&run->sorts, &actor);
    exchange_open(&run->exchange, &actor);
    graph_open(&run->shared, &actor, NULL);
    if (plan->threads > 1) graph_populate(&run->shared, &actor);
    return actor;
}

struct mutator_result mutator_run(const struct mutator_plan *plan) {
    struct run *run = must(calloc(1, sizeof *run));
    struct worker *workers = must(calloc(plan->threads, sizeof *workers));
    run->plan = plan;
    run->workers = workers;
    pthread_mutex_init(&run->shared_lock, NULL);
    pthread_barrier_init(&run->round_end, NULL, plan->threads);
    struct actor first = open_heap(run);
    for (size_t i = 0; i < plan->threads; i++) {
        workers[i].run = run;
        workers[i].actor = first;
        workers[i].actor.tally = (struct mutator_tally){0};
        workers[i].actor.random = random_next(&first.random);
        if (i > 0 && pthread_create(&workers[i].thread, NULL, start_work, &workers[i]) != 0)
            abort();
    }
    start_work(&workers[0]);
    for (size_t i = 1; i < plan->threads; i++) join_thread(first.self, workers[i].thread);

    loam_heap_destroy(first.heap);
    for (size_t i = 0; i < plan->threads; i++) graph_close(&workers[i].graph);
    graph_close(&run->shared);
    pthread_barrier_destroy(&run->round_end);
    pthread_mutex_destroy(&run->shared_lock);
    struct mutator_result result = {.stats = run->stats};
    for (size_t i = 0; i < plan->threads; i++) {
        result.tally.operations += workers[i].actor.tally.operations;
        result.tally.in_bursts += workers[i].actor.tally.in_bursts;
        result.tally.loads += workers[i].actor.tally.loads;
        result.tally.compared += workers[i].actor.tally.compared;
    }
    free(workers);
    free(run);
    return result;
}

static bool read_number(const char *name, uint64_t *number) {
    const char *text = getenv(name);
    if (!text) return true;
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (end != text && !*end && !errno && !strchr(text, '-')) return true;
    (void)fprintf(stderr, "%s is \"%s\", which is not a whole number\n", name, text);
    return false;
}

bool mutator_read_environment(struct mutator_plan *plan) {
    const char *more = getenv("LOAM_TEST_OPTIONS");
    if (more && *more) {
        size_t used = strlen(plan->options), room = sizeof plan->options - used;
        if ((size_t)snprintf(plan->options + used, room, ",%s", more) >= room) {
            (void)fprintf(stderr, "LOAM_TEST_OPTIONS is longer than %zu bytes\n", room - 2);
            return false;
        }
    }
    return read_number("LOAM_TEST_SEED", &plan->seed) &&
           read_number("LOAM_TEST_STEPS", &plan->steps);
}

void mutator_print_replay(const struct mutator_plan *plan) {
    (void)fprintf(stderr, "LOAM_TEST_SEED=%zu LOAM_TEST_STEPS=%zu LOAM_TEST_OPTIONS='%s'",
                  plan->seed, plan->steps, plan->options);
}
