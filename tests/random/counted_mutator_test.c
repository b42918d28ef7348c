/* A random mutator for programs that count all their references, with a model that counts too.
 *
 * Where objects die at once, each operation must free and finalize just those that the model says.
 * Under every collector, what the model reaches is intact, and an audit leaves nothing else.
 * Threads take turns at one graph. Between turns they race on a board, and stop the world. */
#include "runtime/heap.h"

#include "support/objects.h"
#include "support/random.h"

#include <stdio.h>
#include <stdlib.h>

enum { HANDLES = 48, TOKENS = 4, ROUNDS = 6, MOST_THREADS = 3 };

typedef struct thing {
    struct record *record;
    size_t length;
    void *at[];
} thing;

enum role { THING, WEAK, EPHEMERON };

struct record {
    enum role role;
    void *address; /* as last seen */
    size_t count, length;
    struct record **edges, *key; /* an ephemeron's one edge is its value */
    struct record *next, *next_pending;
    bool dead, reached, has_finalizer;
    unsigned finalized;
};

struct model {
    struct fixture *f;
    bool exact; /* objects die at once */
    uint64_t seed;
    size_t steps;
    loam_kind things;
    pthread_mutex_t turn;
    pthread_barrier_t meeting;
    struct record *handles[HANDLES], *all, *pending;
    size_t finalized, to_be_finalized, deaths, cyclic_deaths;
    node *board, *tokens[TOKENS];
};

struct actor {
    struct model *model;
    loam_thread *self;
    uint64_t random;
};

static void expect(bool holds, const char *what) {
    if (holds) return;
    (void)fprintf(stderr, "Expected: %s\n", what);
    abort();
}

/* ---- The model ---- */

static void push(struct model *model, struct record *record) {
    record->next_pending = model->pending;
    model->pending = record;
}

static struct record *pop(struct model *model) {
    struct record *record = model->pending;
    if (record) model->pending = record->next_pending;
    return record;
}

static void count_down(struct model *model, struct record *record) {
    if (record && --record->count == 0 && !record->dead) push(model, record);
}

static void set_edge(struct model *model, struct record **edge, struct record *target) {
    if (target) target->count++;
    count_down(model, *edge);
    *edge = target;
}

static void bury(struct model *model, struct record *record) {
    record->dead = true;
    model->to_be_finalized += record->has_finalizer;
    for (size_t i = 0; i < record->length; i++) set_edge(model, &record->edges[i], NULL);
    for (struct record *weak = model->all; weak; weak = weak->next) {
        if (weak->key != record) continue;
        weak->key = NULL;
        if (weak->length) set_edge(model, &weak->edges[0], NULL);
    }
}

static bool is_allocated(struct actor *actor, const struct record *record) {
    thread_enter(actor->self);
    bool allocated = heap_check_freeable(&actor->model->f->heap->space, record->address) == FREED;
    thread_leave(actor->self);
    return allocated;
}

/* After each operation. */
static void settle(struct actor *actor) {
    struct model *model = actor->model;
    while (model->exact && loam_step(actor->self, 1)) continue;
    for (struct record *record; (record = pop(model)); model->deaths++) {
        bury(model, record);
        expect(!model->exact || !is_allocated(actor, record), "the last release frees");
    }
    expect(!model->exact || model->finalized == model->to_be_finalized, "it finalizes too");
}

static void finalize(loam_thread *self, void *object, void *data) {
    (void)self;
    const thing *dying = object;
    dying->record->finalized++;
    ((struct model *)data)->finalized++;
    for (size_t i = 0; !dying->record->dead && i < dying->length; i++)
        expect(!dying->at[i] == !dying->record->edges[i], "a finalizer sees its object whole");
}

/* ---- Operations ---- */

static struct record *follow(struct actor *actor, const struct record *holder, size_t index) {
    struct record *target = holder->edges[index];
    void *address = ((thing *)holder->address)->at[index];
    expect(!target == !address, "a slot holds what was stored");
    if (!target) return NULL;
    target->address = address;
    expect(is_allocated(actor, target), "what has a count is not freed");
    expect(target->role != THING || ((thing *)address)->record == target, "an object is intact");
    return target;
}

static struct record **any_handle(struct actor *actor) {
    return &actor->model->handles[random_below(&actor->random, HANDLES)];
}

static struct record *pick(struct actor *actor) {
    struct record *record = *any_handle(actor);
    while (record && record->role == THING && !one_in(&actor->random, 5)) {
        struct record *next = follow(actor, record, random_below(&actor->random, record->length));
        if (!next) break;
        record = next;
    }
    return record;
}

static struct record *pick_thing(struct actor *actor) {
    struct record *record = pick(actor);
    return record && record->role == THING ? record : NULL;
}

/* Gives a handle the retain that the caller has taken. */
static void hand_over(struct actor *actor, struct record *record) {
    struct record **handle = any_handle(actor), *old = *handle;
    set_edge(actor->model, handle, record);
    if (old) expect(loam_release(actor->self, old->address), "a release succeeds");
}

static struct record *new_record(struct actor *actor, enum role role, void *address,
                                 size_t length) {
    struct record *record = calloc(1, sizeof *record + length * sizeof(void *));
    expect(record && address, "there is memory");
    *record = (struct record){role, address, .length = length, .edges = (void *)(record + 1),
                              .next = actor->model->all};
    return actor->model->all = record;
}

static void store(struct actor *actor, struct record *holder, struct record *target) {
    size_t index = random_below(&actor->random, holder->length);
    void **slot = &((thing *)holder->address)->at[index], *value = target ? target->address : NULL;
    set_edge(actor->model, &holder->edges[index], target);
    if (one_in(&actor->random, 4)) {
        expect(!loam_compare_and_swap(actor->self, slot, actor, value), "a swap can fail");
        expect(loam_compare_and_swap(actor->self, slot, *slot, value), "a swap can succeed");
    } else {
        loam_store(actor->self, slot, value);
    }
}

static void create(struct actor *actor) {
    size_t length = 1 + random_below(&actor->random, one_in(&actor->random, 200)  ? 6000
                                                     : one_in(&actor->random, 20) ? 40
                                                                                  : 3);
    thing *made =
        loam_alloc(actor->self, actor->model->things, sizeof *made + length * sizeof(void *));
    struct record *record = new_record(actor, THING, made, length), *holder = pick_thing(actor);
    *made = (thing){record, length};
    record->has_finalizer = one_in(&actor->random, 3);
    if (record->has_finalizer)
        loam_set_finalizer(actor->self, made, finalize, actor->model, LOAM_UNORDERED);
    if (holder && !one_in(&actor->random, 4)) {
        store(actor, holder, record);
    } else {
        expect(loam_retain(actor->self, made) == made, "a retain succeeds");
        hand_over(actor, record);
    }
}

static void link_up(struct actor *actor) {
    struct record *holder = pick_thing(actor), *target = pick(actor);
    if (holder) store(actor, holder, one_in(&actor->random, 8) ? NULL : target);
}

static void close_ring(struct actor *actor) {
    struct record *first = pick_thing(actor);
    struct record *second = first ? follow(actor, first, 0) : NULL;
    if (second && second->role == THING) store(actor, second, first);
}

static void retain(struct actor *actor) {
    struct record *record = pick(actor);
    if (record) loam_retain(actor->self, record->address);
    hand_over(actor, record);
}

static void copy(struct actor *actor) {
    struct record *from = pick_thing(actor), *moved[3];
    struct record *to = one_in(&actor->random, 3) ? from : pick_thing(actor);
    if (!from || !to) return;
    size_t source = random_below(&actor->random, from->length);
    size_t target = random_below(&actor->random, to->length);
    size_t count = min_size(COUNT(moved), min_size(from->length - source, to->length - target));
    for (size_t i = 0; i < count; i++)
        if ((moved[i] = from->edges[source + i])) moved[i]->count++;
    for (size_t i = 0; i < count; i++) {
        count_down(actor->model, to->edges[target + i]);
        to->edges[target + i] = moved[i];
    }
    loam_copy(actor->self, &((thing *)to->address)->at[target],
              &((thing *)from->address)->at[source], count * sizeof(void *));
}

static void make_weak(struct actor *actor) {
    struct record *key = pick(actor), *value = one_in(&actor->random, 2) ? pick(actor) : NULL;
    if (!key) return;
    loam_weak *weak = value ? loam_ephemeron_new(actor->self, key->address, value->address)
                            : loam_weak_new(actor->self, key->address);
    struct record *record = new_record(actor, value ? EPHEMERON : WEAK, weak, value != NULL);
    record->key = key;
    if (value) set_edge(actor->model, &record->edges[0], value);
    loam_retain(actor->self, weak);
    hand_over(actor, record);
}

/* A tracing collector clears a weak reference later than the model does, or to a ring sooner. */
static void upgrade(struct actor *actor) {
    struct record *weak = *any_handle(actor);
    if (!weak || weak->role == THING || (weak->role == EPHEMERON && !actor->model->exact)) return;
    void *key = loam_weak_retain(actor->self, weak->address);
    expect(!actor->model->exact || !key == !weak->key, "a weak reference is cleared on time");
    if (key && weak->key) {
        weak->key->address = key;
        hand_over(actor, weak->key);
    } else {
        loam_release(actor->self, key);
    }
}

/* ---- Audits ---- */

static void reach(struct model *model, struct record *record) {
    if (!record || record->reached) return;
    record->reached = true;
    push(model, record);
}

static void mark(struct actor *actor) {
    struct model *model = actor->model;
    for (size_t i = 0; i < HANDLES; i++) reach(model, model->handles[i]);
    while (model->pending) {
        for (struct record *record; (record = pop(model));)
            for (size_t i = 0; record->role == THING && i < record->length; i++)
                reach(model, follow(actor, record, i));
        for (struct record *weak = model->all; weak; weak = weak->next) {
            if (!weak->reached || weak->role != EPHEMERON || !weak->key || !weak->key->reached ||
                weak->edges[0]->reached)
                continue;
            loam_weak_get(actor->self, weak->address, &weak->edges[0]->address);
            reach(model, weak->edges[0]);
        }
    }
}

/* While the other threads are in blocking regions, so that nothing is scanned conservatively. */
static void audit(struct actor *actor) {
    struct model *model = actor->model;
    size_t live = 1 + TOKENS;
    do loam_collect(actor->self, LOAM_FULL);
    while (loam_run_finalizers(actor->self));
    mark(actor);
    for (struct record *record = model->all; record; record = record->next)
        if (!record->reached && !record->dead) {
            record->dead = true;
            push(model, record);
        }
    for (struct record *record; (record = pop(model)); model->cyclic_deaths++) bury(model, record);
    for (struct record **link = &model->all, *record; (record = *link);) {
        expect(record->finalized == (record->dead && record->has_finalizer), "one finalization");
        live += record->reached;
        record->reached = false;
        if (!record->dead) {
            link = &record->next;
            continue;
        }
        *link = record->next;
        free(record);
    }
    expect(stats_of(model->f).live_objects == live, "a full collection leaves what is reachable");
}

/* ---- Threads ---- */

static void *wait_for_turn(void *model) {
    pthread_mutex_lock(&((struct model *)model)->turn);
    return NULL;
}

static void race(struct actor *actor) {
    struct model *model = actor->model;
    node *token = loam_retain(actor->self, model->tokens[random_below(&actor->random, TOKENS)]);
    LOAM_SCOPED(actor->self, token);
    LOAM_STORE(actor->self, model->board, next, token);
    if (one_in(&actor->random, 400)) loam_collect(actor->self, LOAM_MINOR);
}

static void *act(void *arg) {
    static void (*const operations[])(struct actor *) = {
        create,  create,     create, create, create,    create,  link_up,
        link_up, close_ring, retain, copy,   make_weak, upgrade, upgrade};
    struct actor *actor = arg;
    struct model *model = actor->model;
    actor->self = loam_attach(model->f->heap);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t step = 0; step < model->steps / ROUNDS; step++) {
            loam_blocking(actor->self, wait_for_turn, model);
            operations[random_below(&actor->random, COUNT(operations))](actor);
            settle(actor);
            pthread_mutex_unlock(&model->turn);
            race(actor);
        }
        meet(actor->self, &model->meeting);
        if (actor->self == model->f->self) audit(actor);
        meet(actor->self, &model->meeting);
    }
    return NULL;
}

static void prove(struct fixture *f, const char *options, unsigned threads, size_t steps) {
    const char *seed = getenv("LOAM_TEST_SEED");
    open_exact(f, options);
    struct model model = {.f = f,
                          .exact = f->heap->config.counted && strcmp(f->collector, "refcount") == 0,
                          .seed = seed ? strtoull(seed, NULL, 10) : steps,
                          .steps = steps,
                          .turn = PTHREAD_MUTEX_INITIALIZER};
    model.things = LOAM_ARRAY_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, thing, at);
    model.board = loam_retain(f->self, new_node(f, 0));
    for (size_t i = 0; i < TOKENS; i++) model.tokens[i] = loam_retain(f->self, new_node(f, 0));
    pthread_barrier_init(&model.meeting, NULL, threads);
    struct actor actors[MOST_THREADS];
    pthread_t others[MOST_THREADS];
    for (unsigned i = 0; i < threads; i++) {
        actors[i] = (struct actor){&model, NULL, model.seed * MOST_THREADS + i};
        if (i) others[i] = start_thread(act, &actors[i]);
    }
    act(&actors[0]);
    for (unsigned i = 1; i < threads; i++) join_thread(f->self, others[i]);
    pthread_barrier_destroy(&model.meeting);
    for (size_t i = 0; i < HANDLES; i++) {
        struct record *held = model.handles[i];
        set_edge(&model, &model.handles[i], NULL);
        if (held) assert_true(loam_release(f->self, held->address));
        settle(&actors[0]);
    }
    audit(&actors[0]);
    assert_null(model.all);
    assert_true(model.deaths > steps / 20 && model.cyclic_deaths > steps / 200);
}

static void a_counted_program_is_correct(struct fixture *f) {
    prove(f, "counted,cycles=manual,nursery=64k", 1, 12000);
}

static void a_counted_program_with_threads_is_correct(struct fixture *f) {
    prove(f, "counted,cycles=manual,nursery=64k", MOST_THREADS, 4000);
}

static void counts_pass_verify_with_threads(struct fixture *f) {
    prove(f, "counted,cycles=manual,stress=20,verify", MOST_THREADS, 2000);
}

static void deferred_counts_pass_verify_with_threads(struct fixture *f) {
    prove(f, "stress=20,verify", MOST_THREADS, 2001);
}

static void a_limited_release_frees_the_same_in_steps(struct fixture *f) {
    prove(f, "counted,cycles=manual,release-limit=2", 1, 12001);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_counted_program_is_correct, ANY),
        TEST(a_counted_program_with_threads_is_correct, ANY),
        TEST_UNDER(counts_pass_verify_with_threads, "refcount"),
        TEST_UNDER(deferred_counts_pass_verify_with_threads, "refcount"),
        TEST_UNDER(a_limited_release_frees_the_same_in_steps, "refcount"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
