/* Each collector does what its name says. */
#include "support/objects.h"

#include <string.h>

static void the_statistics_name_the_collector_and_count_what_lives(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, 1000);
    LOAM_LOCAL(f->self, list);
    assert_int_equal(survivors(f), 1000);
    loam_stats stats = stats_of(f);
    assert_string_equal(stats.collector, f->collector);
    assert_int_equal(stats.live_bytes, 1000 * loam_size(f->heap, list));
    assert_int_equal(stats.full_collections, 1);
}

/* The tracer has no recursion, and its work lists grow as they must. */
static void deep_and_wide_graphs_are_traced_in_parallel(struct fixture *f) {
    open_exact(f, "markers=4");
    array *wide = new_array(f, 100000);
    LOAM_LOCAL(f->self, wide);
    for (size_t i = 1; i < wide->length; i++) LOAM_STORE(f->self, wide, at[i], new_list(f, 2));
    LOAM_STORE(f->self, wide, at[0], new_list(f, 300000));
    assert_int_equal(survivors(f), 1 + 2 * (wide->length - 1) + 300000);
    assert_true(list_is_whole(wide->at[0], 300000));
    for (size_t i = 1; i < wide->length; i++) assert_true(list_is_whole(wide->at[i], 2));
}

static void nothing_moves(struct fixture *f) {
    open_exact(f, "stress=1000");
    churn(f, 16 * KIB);
    node *object = new_node(f, 7), *was = object;
    LOAM_LOCAL(f->self, object);
    collect_every_way(f);
    assert_ptr_equal(object, was);
    assert_int_equal(stats_of(f).moved_bytes, 0);
}

static void survivors_are_copied(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, 100);
    LOAM_LOCAL(f->self, list);
    static const loam_collection each[] = {LOAM_MINOR, LOAM_FULL, LOAM_FULL};
    for (size_t i = 0; i < COUNT(each); i++) {
        node *was = list;
        loam_collect(f->self, each[i]);
        assert_ptr_not_equal(list, was);
        assert_list(f, list, 100);
    }
    assert_int_equal(stats_of(f).moved_bytes, COUNT(each) * 100 * 32);
}

static void under_stress_everything_movable_moves_every_time(struct fixture *f) {
    open_exact(f, "stress=1");
    array *all = new_array(f, 20);
    LOAM_LOCAL(f->self, all);
    for (size_t i = 0; i < all->length; i++) LOAM_STORE(f->self, all, at[i], new_node(f, (long)i));
    for (int time = 0; time < 20; time++) {
        void *were[20];
        memcpy(were, all->at, sizeof were);
        new_node(f, -1);
        for (long i = 0; i < 20; i++) {
            assert_ptr_not_equal(all->at[i], were[i]);
            assert_node(f, all->at[i], i);
        }
    }
}

static void fixed_and_large_objects_stay_in_place(struct fixture *f) {
    open_exact(f, "stress=1");
    node *fixed = new_node_of(f, LOAM_KIND(f->heap, LOAM_BARRIERED, node, next), 7), *was = fixed;
    LOAM_LOCAL(f->self, fixed);
    array *large = new_array(f, 5000);
    LOAM_STORE(f->self, fixed, next, (node *)large);
    churn(f, 256);
    loam_collect(f->self, LOAM_RELEASE);
    assert_ptr_equal(fixed, was);
    assert_ptr_equal(fixed->next, large);
}

/* Returns a list in which one node of every `stride` is left. */
static node *sparse_list(struct fixture *f, long length, long stride) {
    node *list = new_list(f, length * stride);
    LOAM_LOCAL(f->self, list);
    loam_collect(f->self, LOAM_FULL);
    for (node *each = list; each; each = each->next) {
        node *next = each;
        for (long i = 0; i < stride; i++) next = next->next;
        each->value = length--;
        LOAM_STORE(f->self, each, next, next);
    }
    return list;
}

static void compaction_slides_down_and_keeps_order(struct fixture *f) {
    open_exact(f, "");
    node *list = sparse_list(f, 10000, 3), *was = list;
    LOAM_LOCAL(f->self, list);
    loam_collect(f->self, LOAM_FULL);
    assert_list(f, list, 10000);
    assert_true(list < was);
    size_t gaps = 0;
    for (node *each = list; each->next; each = each->next) {
        assert_true(each->next < each);
        gaps += (char *)each - (char *)each->next != 32;
    }
    assert_in_range(gaps, 0, 100);
}

static void compaction_needs_no_copy_reserve(struct fixture *f) {
    open_exact(f, "max-heap=8m");
    node *list = sparse_list(f, NODES_IN(7 * MIB) / 2, 2);
    LOAM_LOCAL(f->self, list);
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 3 * MIB));
    assert_true(list_is_whole(list, NODES_IN(7 * MIB) / 2));
}

static void release_packs_a_sparse_heap(struct fixture *f) {
    open_exact(f, "");
    node *list = sparse_list(f, NODES_IN(MIB), 8);
    LOAM_LOCAL(f->self, list);
    loam_collect(f->self, LOAM_RELEASE);
    assert_in_range(stats_of(f).heap_bytes, MIB, 2 * MIB);
    assert_true(list_is_whole(list, NODES_IN(MIB)));
}

static void a_minor_leaves_old_objects_untraced(struct fixture *f) {
    open_exact(f, "");
    size_t traced = 0;
    loam_kind counted = counting_kind(f, 0, &traced);
    node *old = new_list_of(f, counted, 1000);
    LOAM_LOCAL(f->self, old);
    loam_collect(f->self, LOAM_FULL);
    traced = 0;
    LOAM_STORE(f->self, old->next, other, new_list_of(f, counted, 10));
    loam_collect(f->self, LOAM_MINOR);
    assert_in_range(traced, 10, 11);
    assert_list(f, old->next->other, 10);
    assert_int_equal(stats_of(f).full_collections, 1);
}

static void tenured_objects_are_born_old(struct fixture *f) {
    open_exact(f, "");
    new_node(f, 0);
    loam_collect(f->self, LOAM_FULL); /* `adaptive` has no generations until it meets a barrier */
    loam_kind tenured = counting_kind(f, LOAM_TENURED, NULL);
    loam_weak *weak = loam_weak_new(f->self, new_node_of(f, tenured, 1));
    LOAM_LOCAL(f->self, weak);
    node *young = new_list(f, 10);
    LOAM_LOCAL(f->self, young);
    node *holder = new_node_of(f, tenured, 2), *was = holder;
    LOAM_LOCAL(f->self, holder);
    LOAM_INIT(f->self, holder, next, young);
    young = NULL;
    loam_collect(f->self, LOAM_MINOR);
    assert_ptr_equal(holder, was);
    assert_list(f, holder->next, 10);
    assert_non_null(loam_weak_get(f->self, weak, NULL));
    assert_int_equal(survivors(f), 12);
    assert_null(loam_weak_get(f->self, weak, NULL));
}

/* Keeps each batch of nodes just long enough that it leaves the nursery. */
static void promote_garbage(struct fixture *f) {
    churn_old(f, 64 * KIB);
}

static void increments_are_collected_oldest_first(struct fixture *f) {
    open_exact(f, "min-heap=8m,max-heap=8m,belts=10.10.90");
    enum { MARKS = 3 };
    node *marks[MARKS] = {0}, *promoted_to[MARKS];
    assert_true(loam_add_roots(f->self, marks, sizeof marks, 0));
    for (long i = 0; i < MARKS; i++) {
        marks[i] = new_node(f, i);
        loam_collect(f->self, LOAM_MINOR);
        promoted_to[i] = marks[i];
        for (int batch = 0; batch < 16; batch++) promote_garbage(f);
    }
    for (size_t oldest = 0, batches = 0; oldest < MARKS; batches++) {
        assert_in_range(batches, 0, 1000);
        promote_garbage(f);
        oldest += marks[oldest] != promoted_to[oldest];
        for (size_t i = oldest; i < MARKS; i++) assert_ptr_equal(marks[i], promoted_to[i]);
    }
    assert_int_equal(stats_of(f).full_collections, 0);
}

/* Returns how many times over it has been copied. */
static double copies_of_a_growing_list(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, NODES_IN(24 * MIB));
    assert_true(list_is_whole(list, NODES_IN(24 * MIB)));
    return (double)stats_of(f).moved_bytes / (24 * MIB);
}

static void a_dense_top_belt_stays_and_a_futile_belt_is_left_out(struct fixture *f) {
    assert_true(copies_of_a_growing_list(f) < 1.3);
    assert_int_not_equal(stats_of(f).full_collections, 0);
}

static void a_nursery_that_all_survives_is_not_copied_twice(struct fixture *f) {
    copies_of_a_growing_list(f);
    assert_in_range(stats_of(f).collections - stats_of(f).full_collections, 0, 1);
}

static void many_kinds_with_one_object_each_keep_to_a_page_each(struct fixture *f) {
    enum { KINDS = 1200 };
    open_exact(f, "");
    array *kept = new_array(f, KINDS);
    LOAM_LOCAL(f->self, kept);
    for (long i = 0; i < KINDS; i++) {
        loam_kind kind = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next);
        LOAM_STORE(f->self, kept, at[i], new_node_of(f, kind, i));
    }
    for (int i = 0; i < 4; i++) loam_collect(f->self, LOAM_FULL);
    loam_collect(f->self, LOAM_RELEASE);
    assert_in_range(stats_of(f).heap_bytes, 0, KINDS * (6 * KIB));
    for (long i = 0; i < KINDS; i++) assert_node(f, kept->at[i], i);
}

/* Each node lives while a few kilobytes are allocated, so one that is copied had no time to die. */
static void the_newest_objects_get_time_to_die(struct fixture *f) {
    open_exact(f, "min-heap=8m,max-heap=8m");
    node *recent[64] = {0};
    assert_true(loam_add_roots(f->self, recent, sizeof recent, 0));
    for (long i = 0; i < NODES_IN(32 * MIB); i++) recent[i % 64] = new_node(f, i);
    assert_int_not_equal(stats_of(f).collections, 0);
    assert_int_equal(stats_of(f).moved_bytes, 0);
}

/* Marks are born far apart, and the window comes to them in order, with no full collection. */
static void the_window_takes_the_oldest_and_spares_the_youngest(struct fixture *f) {
    open_exact(f, "min-heap=16m,max-heap=16m");
    enum { MARKS = 3 };
    node *marks[MARKS] = {0}, *born_at[MARKS];
    assert_true(loam_add_roots(f->self, marks, sizeof marks, 0));
    for (long i = 0; i < MARKS; i++) {
        born_at[i] = marks[i] = new_node(f, i);
        if (i + 1 < MARKS) churn(f, 3 * MIB);
    }
    assert_int_equal(stats_of(f).collections, 0);
    for (size_t oldest = 0, rounds = 0; oldest < MARKS; rounds++) {
        assert_in_range(rounds, 0, 20);
        loam_collect(f->self, LOAM_MINOR);
        oldest += marks[oldest] != born_at[oldest];
        assert_int_not_equal(oldest, 0);
        for (size_t i = oldest; i < MARKS; i++) assert_ptr_equal(marks[i], born_at[i]);
    }
    for (long i = 0; i < MARKS; i++) assert_node(f, marks[i], i);
    assert_int_equal(stats_of(f).full_collections, 0);
}

static void a_cycle_that_spans_increments_is_reclaimed_unprompted(struct fixture *f) {
    open_exact(f,
               strcmp(f->collector, "beltway") == 0 ? "max-heap=8m,belts=10.10.10" : "max-heap=8m");
    for (int ring = 0; ring < 12; ring++) {
        node *head = new_list(f, NODES_IN(2 * MIB)), *tail = head;
        while (tail->next) tail = tail->next;
        LOAM_STORE(f->self, tail, next, head);
    }
    assert_int_equal(survivors(f), 0);
}

static void more_generations_keep_middle_aged_garbage_from_the_oldest(struct fixture *f) {
    open_exact(f, "generations=3,min-heap=16m,max-heap=16m");
    size_t traced = 0;
    node *old = new_list_of(f, counting_kind(f, 0, &traced), 1000);
    LOAM_LOCAL(f->self, old);
    for (int generation = 1; generation < 3; generation++) loam_collect(f->self, LOAM_FULL);
    traced = 0;
    for (int batch = 0; batch < 512; batch++) promote_garbage(f);
    assert_int_equal(traced, 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(the_statistics_name_the_collector_and_count_what_lives, ANY),
        TEST(deep_and_wide_graphs_are_traced_in_parallel, ANY),
        TEST_UNDER(nothing_moves, "marksweep"),
        TEST_UNDER(nothing_moves, "incremental"),
        TEST_UNDER(nothing_moves, "concurrent"),
        TEST(survivors_are_copied, COPIES),
        TEST(under_stress_everything_movable_moves_every_time, MOVES),
        TEST(fixed_and_large_objects_stay_in_place, MOVES),
        TEST_UNDER(compaction_slides_down_and_keeps_order, "compact"),
        TEST_UNDER(compaction_needs_no_copy_reserve, "compact"),
        TEST(many_kinds_with_one_object_each_keep_to_a_page_each, MOVES),
        TEST(release_packs_a_sparse_heap, MOVES),
        TEST(a_minor_leaves_old_objects_untraced, GENERATIONS),
        TEST(tenured_objects_are_born_old, GENERATIONS),
        TEST_UNDER(increments_are_collected_oldest_first, "beltway"),
        TEST_UNDER(a_dense_top_belt_stays_and_a_futile_belt_is_left_out, "beltway"),
        TEST_UNDER(a_nursery_that_all_survives_is_not_copied_twice, "appel"),
        TEST_UNDER(a_cycle_that_spans_increments_is_reclaimed_unprompted, "beltway"),
        TEST_UNDER(the_window_takes_the_oldest_and_spares_the_youngest, "older-first"),
        TEST_UNDER(the_newest_objects_get_time_to_die, "older-first"),
        TEST_UNDER(a_cycle_that_spans_increments_is_reclaimed_unprompted, "older-first"),
        TEST_UNDER(more_generations_keep_middle_aged_garbage_from_the_oldest, "generational"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
