/* Holding collections off, stepping them, tuning a heap in use, and memory outside it. */
#include "support/objects.h"

#include <stdlib.h>

static void make_garbage(struct fixture *f, size_t bytes) {
    for (size_t done = 0; done < bytes; done += KIB)
        assert_non_null(loam_alloc(f->self, f->arrays, KIB));
}

static uint64_t collections_in(struct fixture *f, size_t bytes) {
    uint64_t before = stats_of(f).collections;
    make_garbage(f, bytes);
    return stats_of(f).collections - before;
}

/* ---- Disabling ---- */

static void *churn_on_thread(void *shared) {
    struct fixture own = attach_to(shared);
    void *batch[4];
    make_garbage(&own, 12 * MIB);
    loam_alloc(own.self, LOAM_BYTES, 16 * MIB);
    loam_alloc_many(own.self, LOAM_BYTES, MIB, batch, COUNT(batch));
    loam_report_external(own.self, 1000 * MIB);
    make_garbage(&own, MIB);
    return NULL;
}

static void no_thread_collects_until_the_last_enable(struct fixture *f) {
    for (int stress = 0; stress < 2; stress++) {
        open_exact(f, stress ? "stress=100" : "");
        assert_true(loam_disable(f->self) && loam_disable(f->self));
        node *unrooted = new_list(f, 100);
        assert_true(loam_enable(f->self));
        join_thread(f->self, start_thread(churn_on_thread, f));
        assert_int_equal(stats_of(f).collections, 0);
        assert_list(f, unrooted, 100);
        assert_true(loam_enable(f->self));
        assert_true(collections_in(f, MIB) > 0);
    }
}

static void a_disabled_heap_is_exhausted_but_collects_when_asked(struct fixture *f) {
    open_exact(f, "max-heap=4m");
    assert_true(loam_disable(f->self));
    for (int round = 0; round < 2; round++) {
        size_t made = 0;
        while (loam_alloc(f->self, f->arrays, KIB)) made++;
        assert_in_range(made, 3 * KIB, 4 * KIB);
        if (round == 0) assert_int_equal(survivors(f), 0);
    }
    assert_true(loam_enable(f->self));
    make_garbage(f, 8 * MIB);
}

static void a_cycle_can_be_disabled_at_any_step(struct fixture *f) {
    open_exact(f, "pause=100us");
    node *list = new_list(f, 20000);
    LOAM_LOCAL(f->self, list);
    collect_every_way(f);
    for (int steps = 0; !loam_collect_step(f->self, 0) && steps < 50; steps++) {
        assert_true(loam_disable(f->self));
        node *unrooted = new_list(f, 100);
        make_garbage(f, 300 * KIB);
        assert_list(f, unrooted, 100);
        assert_true(loam_enable(f->self));
    }
    assert_int_equal(survivors(f), 20000);
}

/* ---- Steps ---- */

static void steps_end_in_one_full_collection(struct fixture *f) {
    for (int short_pauses = 0; short_pauses < 2; short_pauses++) {
        open_exact(f, short_pauses ? "pause=100us" : "");
        node *list = new_list(f, 20000);
        LOAM_LOCAL(f->self, list);
        loam_weak *weak = NULL;
        LOAM_LOCAL(f->self, weak);
        for (uint64_t nanoseconds = 0; nanoseconds != UINT64_MAX - 2; nanoseconds--) {
            LOAM_STORE(f->self, list, other, new_node(f, 0));
            weak = loam_weak_new(f->self, list->other);
            collect_every_way(f);
            LOAM_STORE(f->self, list, other, NULL);
            uint64_t full = stats_of(f).full_collections;
            while (!loam_collect_step(f->self, nanoseconds)) assert_int_equal(nanoseconds, 0);
            assert_int_equal(stats_of(f).full_collections, full + 1);
            assert_null(loam_weak_get(f->self, weak, NULL));
        }
        assert_list(f, list, 20000);
    }
}

static void a_step_does_only_part_of_a_cycle(struct fixture *f) {
    open_exact(f, "pause=100us");
    assert_true(loam_pin(f->self, new_list(f, 20000)));
    collect_every_way(f);
    assert_false(loam_collect_step(f->self, 0));
    loam_collect(f->self, LOAM_FULL);
    uint64_t full = stats_of(f).full_collections;
    assert_true(loam_collect_step(f->self, 0)); /* that one has ended */
    assert_int_equal(stats_of(f).full_collections, full);
}

/* ---- Options ---- */

static void the_heaps_size_follows_its_options(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, NODES_IN(MIB));
    LOAM_LOCAL(f->self, list);
    assert_true(loam_set_options(f->self, "min-heap=64m, nursery=16m, markers=2"));
    loam_collect(f->self, LOAM_FULL);
    uint64_t roomy = collections_in(f, 12 * MIB);
    assert_true(loam_set_options(f->self, "min-heap=0, nursery=256k, growth=1.5, markers=1"));
    assert_true(collections_in(f, 12 * MIB) > roomy + 4);
    assert_list(f, list, NODES_IN(MIB));
}

static void a_limit_can_be_lowered_and_raised(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, NODES_IN(2 * MIB));
    LOAM_LOCAL(f->self, list);
    assert_true(loam_set_options(f->self, "max-heap=1m"));
    assert_null(loam_alloc(f->self, LOAM_BYTES, 64 * KIB));
    assert_true(loam_set_options(f->self, "max-heap=16m"));
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 4 * MIB));
    assert_null(loam_alloc(f->self, LOAM_BYTES, 15 * MIB));
    assert_true(loam_set_options(f->self, "max-heap=auto"));
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 32 * MIB));
    assert_list(f, list, NODES_IN(2 * MIB));
}

static void a_refused_list_changes_nothing(struct fixture *f) {
    static const char *const refused[] = {"max-heap=1m, stacks=on", "max-heap=1m, growth=0.5",
                                          "max-heap=1m, min-heap=2m", "max-heap=1m, nonsense",
                                          "max-heap=9000g"};
    open_exact(f, "max-heap=32m");
    for (size_t i = 0; i < COUNT(refused); i++) {
        assert_false(loam_set_options(f->self, refused[i]));
        assert_mentions(loam_error(), "loam_set_options");
        assert_non_null(loam_alloc(f->self, LOAM_BYTES, 2 * MIB));
    }
    assert_true(loam_set_options(f->self, NULL) && loam_set_options(f->self, ""));
    assert_int_equal(setenv("LOAM_OPTIONS", "max-heap=32m", 1), 0);
    bool set = loam_set_options(f->self, "max-heap=1m");
    unsetenv("LOAM_OPTIONS");
    assert_true(set && loam_alloc(f->self, LOAM_BYTES, 2 * MIB));
}

/* ---- Memory outside the heap ---- */

static void release_buffer(loam_thread *self, void *object, void *data) {
    (void)object;
    *(size_t *)data -= MIB;
    loam_report_external(self, -(ptrdiff_t)MIB);
}

/* Each owner lives long enough to grow old. */
static void reported_memory_brings_collections(struct fixture *f) {
    enum { KEPT = 16 };
    size_t held = 0, most = 0;
    open_exact(f, "finalize=auto");
    loam_kind owners = loam_kind_new(f->heap, "owner", LOAM_MOVABLE, NULL);
    assert_true(loam_set_destructor(f->heap, owners, release_buffer, &held));
    array *kept = new_array(f, KEPT);
    LOAM_LOCAL(f->self, kept);
    for (size_t i = 0; i < 2000; i++) {
        LOAM_STORE(f->self, kept, at[i % KEPT], loam_alloc(f->self, owners, 16));
        loam_report_external(f->self, MIB);
        most = (held += MIB) > most ? held : most;
    }
    assert_in_range(most, KEPT * MIB, 200 * MIB);
    assert_int_equal(stats_of(f).external_bytes, held);
}

static void memory_that_is_freed_again_brings_none(struct fixture *f) {
    open_exact(f, "");
    for (int i = 0; i < 1000; i++) {
        loam_report_external(f->self, MIB);
        loam_report_external(f->self, -(ptrdiff_t)MIB);
        new_node(f, i);
    }
    assert_int_equal(stats_of(f).collections, 0);
}

static void *report_a_little(void *shared) {
    loam_report_external(attach_to(shared).self, 48 * KIB);
    return NULL;
}

static void the_total_is_right_in_any_order_and_at_any_size(struct fixture *f) {
    open_exact(f, "max-heap=8m");
    loam_report_external(f->self, -(ptrdiff_t)(4 * 48 * KIB));
    assert_int_equal(stats_of(f).external_bytes, 0);
    for (int i = 0; i < 12; i++) join_thread(f->self, start_thread(report_a_little, f));
    assert_int_equal(stats_of(f).external_bytes, 8 * 48 * KIB);
    loam_report_external(f->self, 3000 * MIB);
    loam_report_external(f->self, -(ptrdiff_t)(2000 * MIB));
    assert_int_equal(stats_of(f).external_bytes, 1000 * MIB + 8 * 48 * KIB);
    for (int i = 0; i < 9; i++) {
        loam_report_external(f->self, i % 3 ? PTRDIFF_MAX : PTRDIFF_MIN);
        make_garbage(f, 64 * KIB);
    }
    assert_true(collections_in(f, 16 * MIB) > 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(no_thread_collects_until_the_last_enable, ANY),
        TEST(a_disabled_heap_is_exhausted_but_collects_when_asked, ANY),
        TEST(a_cycle_can_be_disabled_at_any_step, STEPS),
        TEST(steps_end_in_one_full_collection, ANY),
        TEST(a_step_does_only_part_of_a_cycle, STEPS),
        TEST(the_heaps_size_follows_its_options, ANY),
        TEST(a_limit_can_be_lowered_and_raised, ANY),
        TEST(a_refused_list_changes_nothing, DEFAULT),
        TEST(reported_memory_brings_collections, ANY),
        TEST(memory_that_is_freed_again_brings_none, ANY),
        TEST(the_total_is_right_in_any_order_and_at_any_size, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
