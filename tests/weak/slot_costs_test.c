/* The work that weak slots and finalizers cost a stop, counted. */
#include "runtime/heap.h"
#include "support/objects.h"

enum { ENTRIES = 200 };

typedef struct notes {
    struct {
        node *key, *value;
    } at[ENTRIES];
} notes;

static void trace_table(loam_tracer *tracer, void *object, size_t size, void *calls) {
    notes *entries = object;
    (void)size;
    __atomic_fetch_add((size_t *)calls, 1, __ATOMIC_RELAXED); /* read after the collection */
    for (size_t i = 0; i < ENTRIES; i++)
        loam_trace_ephemeron(tracer, &entries->at[i].key, &entries->at[i].value);
}

/* Fills the table with keys that nothing else holds, and returns how often clearing it traced it.
 */
static size_t traces_to_clear(struct fixture *f) {
    size_t calls = 0;
    loam_kind kind = loam_kind_new_traced(f->heap, "table", LOAM_BARRIERED, trace_table, &calls);
    notes *entries = loam_alloc(f->self, kind, sizeof *entries);
    LOAM_LOCAL(f->self, entries);
    assert_true(loam_disable(f->self));
    for (long i = 0; i < ENTRIES; i++) {
        LOAM_STORE(f->self, entries, at[i].key, new_node(f, i));
        LOAM_STORE(f->self, entries, at[i].value, new_node(f, -i));
    }
    assert_true(loam_enable(f->self));
    loam_collect(f->self, LOAM_FULL);
    for (size_t i = 0; i < ENTRIES; i++) assert_true(!entries->at[i].key && !entries->at[i].value);
    return calls;
}

static void keys_that_are_never_reached_go_into_no_table(struct fixture *f) {
    open_exact(f, "");
    traces_to_clear(f);
    const struct marker *marker = &f->heap->collection.marker;
    assert_int_not_equal(marker->waiters.mapped, 0);
    assert_int_equal(marker->waiting.entries.mapped, 0);
}

static void a_finalizer_does_not_have_ephemerons_traced_once_more(struct fixture *f) {
    size_t finalized = 0;
    open_exact(f, "");
    size_t without = traces_to_clear(f);
    node *object = new_node(f, 1);
    LOAM_LOCAL(f->self, object);
    assert_true(loam_set_finalizer(f->self, object, count_finalized, &finalized, LOAM_UNORDERED));
    assert_int_equal(traces_to_clear(f), without);
}

struct counter {
    loam_tracer tracer;
    size_t words;
};

static void count_words(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    ((struct counter *)tracer)->words += (size_t)(end - slot);
}

static void data_that_finalizers_share_is_visited_once(struct fixture *f) {
    size_t finalized[2] = {0};
    struct counter counter = {{.visit = count_words}, 0};
    open_exact(f, "");
    assert_true(loam_disable(f->self));
    for (long i = 0; i < ENTRIES; i++)
        assert_true(loam_set_finalizer(f->self, new_node(f, i), count_finalized,
                                       &finalized[i >= ENTRIES / 2], LOAM_UNORDERED));
    finalizers_visit(&f->heap->attachments, &counter.tracer, false);
    assert_int_equal(counter.words, 2);
}

int main(void) {
    const struct test tests[] = {
        TEST_UNDER(keys_that_are_never_reached_go_into_no_table, "marksweep"),
        TEST_UNDER(keys_that_are_never_reached_go_into_no_table, "appel"),
        TEST(a_finalizer_does_not_have_ephemerons_traced_once_more, DEFAULT),
        TEST(data_that_finalizers_share_is_visited_once, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
