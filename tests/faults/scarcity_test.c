/* The system refuses each request for memory or for a thread in turn: once, and from then on. A
 * call fails and says why, or the work goes on with less. No object is lost, the heap works when
 * the system relents, and destroying it gives everything back. */
#include "refusal.h"
#include "runtime/heap.h"
#include "support/objects.h"

#include <stdio.h>
#include <string.h>

struct trial {
    size_t granted;
    bool for_good, refused;
};

static struct trial trial;

static void begin_scarcity(void) {
    refuse_after(trial.granted, trial.for_good);
}

static void end_scarcity(void) {
    trial.refused = relent();
}

static void at_each_request(struct fixture *f, void (*scenario)(struct fixture *)) {
    relent();
    assert_null(loam_heap_create("no-such-option")); /* the thread keeps its error's buffer */
    struct holdings before = holdings();
    for (int for_good = 0; for_good < 2; for_good++) {
        for (trial = (struct trial){.for_good = for_good, .refused = true}; trial.refused;
             trial.granted++) {
            scenario(f);
            close_heap(f);
            assert_int_equal(holdings().mapped_bytes, before.mapped_bytes);
            assert_int_equal(holdings().allocations, before.allocations);
        }
        assert_in_range(trial.granted, 2, SIZE_MAX);
    }
}

#define SCARCELY(name)                                                                             \
    static void name##_once(struct fixture *f);                                                    \
    static void name(struct fixture *f) {                                                          \
        at_each_request(f, name##_once);                                                           \
    }                                                                                              \
    static void name##_once(struct fixture *f)

static void open_small(struct fixture *f, const char *more) {
    char options[128];
    (void)snprintf(options, sizeof options, "max-heap=64m,huge-pages=off,%s,%s",
                   small_increments(f), more);
    open_exact(f, options);
}

static bool succeeds(bool success) {
    if (!success) assert_mentions(loam_error(), "out of");
    return success;
}

static node *try_node(struct fixture *f, long value) {
    node *object = loam_alloc(f->self, f->nodes, sizeof *object);
    if (succeeds(object)) object->value = value;
    return object;
}

/* A large object that is never touched is the cheapest way to make a cycle worth starting. */
static void run_cycle(struct fixture *f) {
    succeeds(loam_alloc(f->self, LOAM_BYTES, MIB));
    finish_cycle(f);
}

static void collect_minor(struct fixture *f) {
    loam_collect(f->self, LOAM_MINOR);
}

static void collect_full(struct fixture *f) {
    loam_collect(f->self, LOAM_FULL);
}

static void collect_and_release(struct fixture *f) {
    loam_collect(f->self, LOAM_RELEASE);
}

/* ---- Making things ---- */

SCARCELY(a_heap_starts_or_says_why_not) {
    char options[64];
    /* A sanitizer has megabytes of static data, too much to scan in every trial. */
    (void)snprintf(options, sizeof options, "collector=%s,max-heap=16m,statics=%s", f->collector,
                   LOAM_SANITIZED ? "off" : "on");
    begin_scarcity();
    f->heap = loam_heap_create(options);
    f->self = succeeds(f->heap) ? loam_attach(f->heap) : NULL;
    f->nodes = succeeds(f->self) ? LOAM_KIND(f->heap, LOAM_BARRIERED, node, next, other) : 0;
    if (succeeds(f->nodes)) try_node(f, 1);
    end_scarcity();
    if (!f->heap) return;
    f->self = loam_attach(f->heap);
    f->nodes = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next, other);
    node *list = new_list(f, 10);
    LOAM_LOCAL(f->self, list);
    collect_full(f);
    assert_list(f, list, 10);
}

SCARCELY(a_heap_grows_or_says_why_not) {
    enum { PIECES = 8 };
    open_small(f, "");
    array *pieces = new_array(f, PIECES);
    LOAM_LOCAL(f->self, pieces);
    bool made[PIECES];
    begin_scarcity();
    for (size_t i = 0; i < PIECES; i++) {
        char *piece = loam_alloc(f->self, LOAM_BYTES, 100);
        if ((made[i] = succeeds(piece))) *piece = (char)(i + 1);
        LOAM_STORE(f->self, pieces, at[i], piece);
        piece = piece ? loam_realloc(f->self, piece, MIB) : NULL;
        if (succeeds(piece)) LOAM_STORE(f->self, pieces, at[i], piece);
    }
    end_scarcity();
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 8 * MIB));
    for (size_t i = 0; i < PIECES; i++)
        if (made[i]) assert_int_equal(*(char *)loam_base(f->heap, pieces->at[i]), i + 1);
}

/* The program may have used up the address space before the heap's first collection. */
static void garbage_is_collected_with_no_more_memory(struct fixture *f) {
    open_small(f, "statics=on,min-heap=4m");
    new_node(f, 1);
    refuse_after(0, true);
    long made = 0;
    while (made < NODES_IN(16 * MIB) && loam_alloc(f->self, f->nodes, sizeof(node))) made++;
    assert_true(relent());
    assert_int_equal(made, NODES_IN(16 * MIB));
}

static void report_slot(loam_tracer *tracer, void *slot) {
    loam_trace(tracer, slot);
}

SCARCELY(what_was_registered_holds) {
    enum { EACH = 260, RANGE = 0, CALLBACK, PIN, WAYS };
    struct {
        node *object;
        uint64_t hash;
    } kept[EACH * WAYS] = {0};
    open_small(f, "");
    begin_scarcity();
    loam_fiber *fiber = loam_fiber_new(f->self, kept, sizeof kept);
    succeeds(fiber);
    for (size_t i = 0; i < COUNT(kept); i++) {
        node **slot = &kept[i].object;
        if (!(*slot = try_node(f, (long)i))) continue;
        kept[i].hash = loam_hash(f->self, *slot);
        succeeds(kept[i].hash);
        if (!succeeds(i % WAYS == RANGE ? LOAM_GLOBAL(f->self, *slot)
                      : i % WAYS == PIN ? loam_pin(f->self, *slot)
                                        : loam_add_root_callback(f->self, report_slot, slot, 0)))
            *slot = NULL;
    }
    collect_minor(f);
    collect_and_release(f);
    end_scarcity();
    collect_full(f);
    for (size_t i = 0; i < COUNT(kept); i++) {
        if (kept[i].object) assert_node(f, kept[i].object, (long)i);
        if (kept[i].object && kept[i].hash)
            assert_int_equal(loam_hash(f->self, kept[i].object), kept[i].hash);
    }
}

/* ---- Logs, remembered sets and evacuation ---- */

enum { SLOTS = 1100, ROUNDS = 3 };

/* Each slot has a list, which only stores into older objects extend. */
static void extend_lists(struct fixture *f, array *const *table, long *lengths) {
    for (size_t i = 0; i < SLOTS; i++) {
        node *last = try_node(f, lengths[i]), *before = (*table)->at[i];
        if (!last) continue;
        while (before && before->next) before = before->next;
        loam_store(f->self, before ? (void *)&before->next : (void *)&(*table)->at[i], last);
        lengths[i]++;
    }
}

static void assert_lists(struct fixture *f, const array *table, const long *lengths) {
    for (size_t i = 0; i < SLOTS; i++) {
        const node *object = table->at[i];
        for (long value = 0; value < lengths[i]; value++, object = object->next)
            assert_node(f, object, value);
        assert_null(object);
    }
}

SCARCELY(stores_into_old_objects_hold) {
    long lengths[SLOTS] = {0};
    open_small(f, "");
    array *table = new_array(f, SLOTS);
    LOAM_LOCAL(f->self, table);
    collect_full(f);
    begin_scarcity();
    for (size_t round = 0; round < ROUNDS; round++) {
        extend_lists(f, &table, lengths);
        collect_minor(f);
        assert_lists(f, table, lengths);
    }
    /* Garbage that is never touched brings on the collections of older increments. The last piece
     * makes any heap grow. */
    for (int i = 0; i < 12; i++) succeeds(loam_alloc(f->self, LOAM_BYTES, i < 11 ? MIB : 4 * MIB));
    end_scarcity();
    assert_lists(f, table, lengths);
    extend_lists(f, &table, lengths);
    collect_minor(f);
    assert_lists(f, table, lengths);
}

/* Under `adaptive`, a cycle remembers the references into sparse blocks, which are then emptied. */
SCARCELY(sparse_blocks_are_emptied_or_left) {
    enum { SIZE = 1024, KEPT = 1000, ONE_IN = 8 };
    open_small(f, "pause=100us");
    array *table = new_array(f, (size_t)KEPT * ONE_IN);
    LOAM_LOCAL(f->self, table);
    for (size_t i = 0; i < table->length; i++) {
        node *object = loam_alloc(f->self, f->nodes, SIZE);
        object->value = (long)i;
        LOAM_STORE(f->self, table, at[i], object);
    }
    for (size_t i = 0; i < table->length; i++)
        if (i % ONE_IN) LOAM_STORE(f->self, table, at[i], NULL);
    collect_full(f);
    begin_scarcity();
    for (int i = 0; i < 3; i++) run_cycle(f);
    end_scarcity();
    if (!trial.refused) assert_int_not_equal(stats_of(f).moved_bytes, 0);
    for (size_t i = 0; i < table->length; i += ONE_IN) assert_node(f, table->at[i], (long)i);
}

/* A stop fails if there is no room to list the program's libraries. */
static void sparse_blocks_stay_if_their_cycle_cannot_begin(struct fixture *f) {
    enum { SIZE = 1024, MADE = 16000, ONE_IN = 8 };
    open_scanned(f, "pause=1ms,min-heap=64m,nursery=32m");
    array *table = new_array(f, MADE);
    for (size_t i = 0; i < MADE; i++) {
        node *object = loam_alloc(f->self, f->nodes, SIZE);
        object->value = (long)i;
        LOAM_STORE(f->self, table, at[i], object);
    }
    for (size_t i = 0; i < MADE; i++)
        if (i % ONE_IN) LOAM_STORE(f->self, table, at[i], NULL);
    loam_collect(f->self, LOAM_FULL);
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 16 * MIB)); /* now a cycle is worthwhile */
    uint64_t collections = stats_of(f).collections;
    refuse_libraries(true);
    loam_step(f->self, 1);
    refuse_libraries(false);
    assert_int_equal(stats_of(f).collections, collections);
    finish_cycle(f);
    assert_int_not_equal(stats_of(f).moved_bytes, 0);
    for (size_t i = 0; i < MADE; i += ONE_IN) assert_node(f, table->at[i], (long)i);
}

/* ---- The mark stack ---- */

enum { WIDTH = 500 };

/* A chain of arrays, each with the link last, so that their other slots pile up on the stack.
 * Those lead to a node, which leads to one more: a node that was marked but never scanned shows. */
static array *new_comb(struct fixture *f, loam_kind kind, size_t teeth) {
    array *comb = NULL;
    LOAM_LOCAL(f->self, comb);
    for (size_t tooth = 0; tooth < teeth; tooth++) {
        array *head = new_array(f, WIDTH + 1);
        LOAM_INIT(f->self, head, at[WIDTH], comb);
        comb = head;
        for (size_t i = 0; i < WIDTH; i++)
            LOAM_STORE(f->self, comb, at[i], new_list_of(f, kind, i % 16 ? 1 : 2));
    }
    return comb;
}

static void assert_comb(struct fixture *f, const array *comb, size_t teeth) {
    for (; teeth > 0; teeth--, comb = comb->at[WIDTH]) {
        assert_ptr_equal(loam_base(f->heap, comb), comb);
        for (size_t i = 0; i < WIDTH; i += 16) assert_list(f, comb->at[i], 2);
    }
}

/* However little memory there is, a callback waits for a stop. */
static void trace_in_a_stop(loam_tracer *tracer, void *object, size_t size, void *heap) {
    assert_true(PEEK(((loam_heap *)heap)->world.stopped));
    assert_in_range(((node *)object)->value, 0, 2); /* and is given no cell that nobody uses */
    trace_node(tracer, object, size, NULL);
}

static void mark_comb(struct fixture *f, bool by_callback, void (*collect)(struct fixture *)) {
    enum { TEETH = 30 };
    open_small(f, "");
    loam_kind traced = loam_kind_new_traced(f->heap, "traced", LOAM_BARRIERED | LOAM_MOVABLE,
                                            trace_in_a_stop, f->heap);
    array *comb = new_comb(f, by_callback ? traced : f->nodes, TEETH);
    LOAM_LOCAL(f->self, comb);
    if (collect == run_cycle) collect_minor(f);
    begin_scarcity();
    collect(f);
    assert_comb(f, comb, TEETH);
    collect_full(f);
    end_scarcity();
    assert_comb(f, comb, TEETH);
}

SCARCELY(a_stop_outlasts_its_mark_stack) {
    mark_comb(f, false, collect_minor);
}

enum { RARE_VALUE = 7 };

static void trace_rare(loam_tracer *tracer, void *object, size_t size, void *data) {
    assert_int_equal(((node *)object)->value, RARE_VALUE);
    trace_node(tracer, object, size, data);
}

/* The nodes of one kind are too few to fill a run. So when their dropped work is looked for, their
 * copies lie beside cells that the copier has yet to use, which must not be traced. */
SCARCELY(an_evacuation_outlasts_its_mark_stack) {
    enum { TEETH = 30, RARE_SLOT = 1 };
    open_small(f, "");
    loam_kind rare =
        loam_kind_new_traced(f->heap, "rare", LOAM_BARRIERED | LOAM_MOVABLE, trace_rare, NULL);
    array *comb = new_comb(f, f->nodes, TEETH), *tooth = comb;
    LOAM_LOCAL(f->self, comb);
    LOAM_LOCAL(f->self, tooth);
    for (; tooth; tooth = tooth->at[WIDTH])
        LOAM_STORE(f->self, tooth, at[RARE_SLOT], new_node_of(f, rare, RARE_VALUE));
    begin_scarcity();
    collect_full(f);
    end_scarcity();
    assert_comb(f, comb, TEETH);
    for (tooth = comb; tooth; tooth = tooth->at[WIDTH])
        assert_node(f, tooth->at[RARE_SLOT], RARE_VALUE);
}

SCARCELY(a_cycle_outlasts_its_mark_stack_and_its_deferred_callbacks) {
    mark_comb(f, true, run_cycle);
}

/* ---- Entries that have to change shards ---- */

SCARCELY(hashes_follow_their_objects_with_no_room_for_that) {
    enum { SOME = 40, SIZE = 4096 };
    uint64_t hashes[SOME];
    open_small(f, "");
    array *objects = new_array(f, SOME);
    LOAM_LOCAL(f->self, objects);
    for (size_t i = 0; i < 2 * (size_t)SOME; i++)
        LOAM_STORE(f->self, objects, at[i % SOME], loam_alloc(f->self, f->nodes, SIZE));
    for (size_t i = 0; i < SOME; i++) hashes[i] = loam_hash(f->self, objects->at[i]);
    begin_scarcity();
    for (int round = 0; round < 2; round++) {
        loam_collect(f->self, LOAM_RELEASE);
        for (size_t i = 0; i < SOME; i++)
            assert_int_equal(loam_hash(f->self, objects->at[i]), hashes[i]);
        if (!round) end_scarcity();
    }
    assert_false(f->heap->attachments.identities.has_strays);
}

/* ---- Threads ---- */

/* The helpers are started here, since a heap large enough to call for them is slow to build. The
 * first collection grows only the leader's stack, and each comb is too long for a helper's. */
static void marking_goes_on_with_fewer_threads(struct fixture *f) {
    enum { COMBS = 14, TEETH = 30 };
    for (trial = (struct trial){.for_good = true, .refused = true}; trial.refused;
         trial.granted++) {
        open_small(f, "markers=3,min-heap=32m,nursery=32m");
        array *combs = new_array(f, COMBS);
        LOAM_LOCAL(f->self, combs);
        for (size_t i = 0; i < COMBS; i++)
            LOAM_STORE(f->self, combs, at[i], new_comb(f, f->nodes, TEETH));
        collect_full(f);
        struct crew *crew = &f->heap->collection.crew;
        crew_destroy(crew);
        *crew = (struct crew){0};
        begin_scarcity();
        crew_start(crew, &f->heap->space, MAX_MARKERS);
        for (int i = 0; i < 4; i++) collect_full(f);
        end_scarcity();
        for (size_t i = 0; i < COMBS; i++) assert_comb(f, combs->at[i], TEETH);
    }
    assert_in_range(trial.granted, 6, SIZE_MAX);
}

static void *attach_and_allocate(void *arg) {
    begin_scarcity();
    struct fixture own = attach_to(arg);
    if (succeeds(own.self)) try_node(&own, 1);
    end_scarcity();
    own = attach_to(arg);
    return own.self ? try_node(&own, 2) : NULL;
}

SCARCELY(a_thread_attaches_or_says_why_not) {
    open_small(f, "");
    assert_node(f, join_thread(f->self, start_thread(attach_and_allocate, f)), 2);
    collect_full(f);
}

/* ---- Weak references and finalizers ---- */

enum { KEYS = 400 };

struct weak_tables {
    array *keys, *references, *ephemerons;
    size_t finalized[KEYS];
};

static void count_whole(loam_thread *self, void *object, void *count) {
    (void)self;
    const node *key = object;
    *(size_t *)count += key->next->value == -key->value ? 1 : 100;
}

static void fill_weak_tables(struct fixture *f, struct weak_tables *t) {
    t->keys = new_array(f, KEYS);
    t->references = new_array(f, KEYS);
    t->ephemerons = new_array(f, KEYS);
    for (long i = 0; i < KEYS; i++) {
        LOAM_STORE(f->self, t->keys, at[i], new_node(f, i));
        LOAM_STORE(f->self, (node *)t->keys->at[i], next, new_node(f, -i));
        LOAM_STORE(f->self, t->references, at[i], loam_weak_new(f->self, t->keys->at[i]));
    }
    /* Two chains, of the even keys and of the odd. */
    for (long i = 0; i + 2 < KEYS; i++)
        LOAM_STORE(f->self, t->ephemerons, at[i],
                   loam_ephemeron_new(f->self, t->keys->at[i], t->keys->at[i + 2]));
}

static void assert_even_keys_live(struct fixture *f, const struct weak_tables *t) {
    for (long i = 0; i + 2 < KEYS; i += 2) {
        void *value;
        assert_node(f, loam_weak_get(f->self, t->references->at[i], NULL), i);
        assert_node(f, loam_weak_get(f->self, t->ephemerons->at[i], &value), i);
        assert_node(f, value, i + 2);
        assert_int_equal(t->finalized[i], 0);
    }
    /* The others may linger, but never dangle. */
    for (long i = 1; i + 2 < KEYS; i += 2) {
        void *value, *key = loam_weak_get(f->self, t->references->at[i], NULL);
        if (key) assert_node(f, key, i);
        if (loam_weak_get(f->self, t->ephemerons->at[i], &value)) assert_node(f, value, i + 2);
    }
}

static void clear_weak_tables(struct fixture *f, bool old, void (*collect)(struct fixture *)) {
    struct weak_tables t = {0};
    bool has_finalizer[KEYS];
    open_small(f, "");
    LOAM_LOCAL(f->self, t.keys);
    LOAM_LOCAL(f->self, t.references);
    LOAM_LOCAL(f->self, t.ephemerons);
    fill_weak_tables(f, &t);
    if (old) collect_full(f);
    begin_scarcity();
    for (size_t i = 0; i < KEYS; i++) {
        has_finalizer[i] = succeeds(loam_set_finalizer(f->self, t.keys->at[i], count_whole,
                                                       &t.finalized[i], i % 3 ? 0 : LOAM_ORDERED));
        if (i) LOAM_STORE(f->self, t.keys, at[i], NULL);
    }
    collect(f);
    loam_run_finalizers(f->self);
    assert_even_keys_live(f, &t);
    end_scarcity();
    do collect_full(f);
    while (loam_run_finalizers(f->self));
    assert_even_keys_live(f, &t);
    for (size_t i = 1; i + 2 < KEYS; i += 2) {
        assert_int_equal(t.finalized[i], has_finalizer[i]);
        assert_null(loam_weak_get(f->self, t.references->at[i], NULL));
        assert_null(loam_weak_get(f->self, t.ephemerons->at[i], NULL));
    }
}

SCARCELY(a_stop_clears_and_finalizes_late_but_never_early) {
    clear_weak_tables(f, false, collect_minor);
}

SCARCELY(a_cycle_clears_and_finalizes_late_but_never_early) {
    clear_weak_tables(f, true, run_cycle);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_heap_starts_or_says_why_not, ANY),
        TEST(a_heap_grows_or_says_why_not, ANY),
        TEST(garbage_is_collected_with_no_more_memory, ANY),
        TEST(what_was_registered_holds, ANY),
        TEST(stores_into_old_objects_hold, ANY),
        TEST(sparse_blocks_are_emptied_or_left, DEFAULT),
        TEST(sparse_blocks_stay_if_their_cycle_cannot_begin, DEFAULT),
        TEST(a_stop_outlasts_its_mark_stack, ANY),
        TEST_UNDER(an_evacuation_outlasts_its_mark_stack, "semispace"),
        TEST(a_cycle_outlasts_its_mark_stack_and_its_deferred_callbacks, STEPS),
        TEST_UNDER(hashes_follow_their_objects_with_no_room_for_that, "semispace"),
        TEST_UNDER(hashes_follow_their_objects_with_no_room_for_that, "compact"),
        TEST_UNDER(marking_goes_on_with_fewer_threads, "marksweep"),
        TEST(marking_goes_on_with_fewer_threads, DEFAULT),
        TEST(a_thread_attaches_or_says_why_not, DEFAULT),
        TEST(a_stop_clears_and_finalizes_late_but_never_early, ANY),
        TEST(a_cycle_clears_and_finalizes_late_but_never_early, STEPS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
