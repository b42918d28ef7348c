/* A trace callback without LOAM_CONCURRENT runs only while the world is stopped. */
#include "runtime/heap.h"
#include "support/objects.h"

enum { CHAINS = 2000, LENGTH = 3 };

static struct { size_t calls, beside_the_program; } seen;

/* Relaxed: tallies, which are read after the collection. */
static void trace_and_look(loam_tracer *tracer, void *object, size_t size, void *heap) {
    __atomic_fetch_add(&seen.calls, 1, __ATOMIC_RELAXED);
    if (!PEEK(((loam_heap *)heap)->world.stopped))
        __atomic_fetch_add(&seen.beside_the_program, 1, __ATOMIC_RELAXED);
    trace_node(tracer, object, size, NULL);
}

/* Each chain starts with an object that has a finalizer, and goes through both kinds in turn. */
static void finalize_chains(struct fixture *f, unsigned flags, unsigned order,
                            bool callback_first) {
    close_heap(f);
    seen.calls = seen.beside_the_program = 0;
    open_exact(f, "");
    loam_kind traced = loam_kind_new_traced(f->heap, "traced", flags, trace_and_look, f->heap);
    array *table = new_array(f, CHAINS);
    LOAM_LOCAL(f->self, table);
    size_t finalized = 0;
    for (size_t i = 0; i < CHAINS; i++) {
        for (long link = 1; link <= LENGTH; link++) {
            node *head = new_node_of(f, link % 2 == callback_first ? traced : f->nodes, link);
            LOAM_INIT(f->self, head, next, table->at[i]);
            LOAM_STORE(f->self, table, at[i], head);
        }
        assert_true(loam_set_finalizer(f->self, table->at[i], count_finalized, &finalized, order));
    }
    loam_collect(f->self, LOAM_FULL);
    for (size_t i = 0; i < CHAINS; i += 2) LOAM_STORE(f->self, table, at[i], NULL);
    uint64_t until = stats_of(f).full_collections + 8;
    while (!stats_of(f).finalizers_due && stats_of(f).full_collections < until) {
        churn_old(f, 256 * KIB);
        finish_cycle(f);
    }
    finish_cycle(f);
    assert_int_equal(loam_run_finalizers(f->self), CHAINS / 2);
    for (size_t i = 1; i < CHAINS; i += 2) assert_list(f, table->at[i], LENGTH);
    assert_in_range(PEEK(seen.calls), CHAINS, SIZE_MAX);
    assert_int_equal(PEEK(seen.beside_the_program), 0);
}

static void also_for_objects_that_await_finalization(struct fixture *f) {
    for (int callback_first = 0; callback_first < 2; callback_first++) {
        finalize_chains(f, LOAM_BARRIERED, LOAM_UNORDERED, callback_first);
        finalize_chains(f, LOAM_BARRIERED, LOAM_ORDERED, callback_first);
    }
    finalize_chains(f, LOAM_BARRIERED | LOAM_MOVABLE, LOAM_ORDERED, true);
}

/* A cycle comes to the value only once it has found the key. */
static void also_for_the_values_of_ephemerons(struct fixture *f) {
    close_heap(f);
    seen.calls = seen.beside_the_program = 0;
    open_exact(f, "");
    loam_kind traced =
        loam_kind_new_traced(f->heap, "traced", LOAM_BARRIERED, trace_and_look, f->heap);
    node *key = new_node(f, 0), *value = new_list_of(f, traced, 1000);
    LOAM_LOCAL(f->self, key);
    LOAM_LOCAL(f->self, value);
    loam_weak *ephemeron = loam_ephemeron_new(f->self, key, value);
    LOAM_LOCAL(f->self, ephemeron);
    size_t finalized = 0;
    assert_true(loam_set_finalizer(f->self, key, count_finalized, &finalized, LOAM_UNORDERED));
    loam_collect(f->self, LOAM_FULL);
    key = value = NULL;
    for (int round = 0; !stats_of(f).finalizers_due; round++) {
        assert_in_range(round, 0, 10000);
        churn_old(f, 256 * KIB);
        finish_cycle(f);
    }
    finish_cycle(f);
    assert_non_null(loam_weak_get(f->self, ephemeron, (void **)&value));
    assert_list(f, value, 1000);
    assert_in_range(PEEK(seen.calls), 1000, SIZE_MAX);
    assert_int_equal(PEEK(seen.beside_the_program), 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(also_for_objects_that_await_finalization, STEPS),
        TEST(also_for_the_values_of_ephemerons, STEPS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
