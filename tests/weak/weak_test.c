/* Weak references, ephemerons and finalizers. */
#include "support/objects.h"

static void a_weak_reference_follows_its_target_until_it_dies(struct fixture *f) {
    open_exact(f, "stress=1000");
    churn(f, KIB);
    node *target = new_node(f, 7);
    LOAM_LOCAL(f->self, target);
    loam_weak *weak = loam_weak_new(f->self, target);
    LOAM_LOCAL(f->self, weak);
    collect_every_way(f);
    assert_ptr_equal(loam_weak_get(f->self, weak, NULL), target);
    target = NULL;
    assert_int_equal(survivors(f), 1);
    assert_null(loam_weak_get(f->self, weak, NULL));
}

static void a_minor_clears_weak_references_to_young_garbage(struct fixture *f) {
    open_exact(f, "");
    loam_weak *weak = loam_weak_new(f->self, new_node(f, 7));
    LOAM_LOCAL(f->self, weak);
    loam_collect(f->self, LOAM_MINOR);
    assert_null(loam_weak_get(f->self, weak, NULL));
}

static void a_dead_weak_reference_is_collected(struct fixture *f) {
    open_exact(f, "");
    node *key = new_node(f, 7);
    LOAM_LOCAL(f->self, key);
    assert_non_null(loam_weak_new(f->self, key));
    node *value = new_list(f, 10);
    assert_non_null(loam_ephemeron_new(f->self, key, value));
    assert_int_equal(survivors(f), 1);
}

static void an_ephemeron_keeps_its_value_but_not_its_key(struct fixture *f) {
    open_exact(f, "");
    node *key = new_node(f, 7);
    LOAM_LOCAL(f->self, key);
    node *list = new_list(f, 10);
    LOAM_STORE(f->self, list, other, key);
    loam_weak *entry = loam_ephemeron_new(f->self, key, list);
    LOAM_LOCAL(f->self, entry);
    collect_every_way(f);
    void *value = NULL;
    assert_ptr_equal(loam_weak_get(f->self, entry, &value), key);
    assert_list(f, value, 10);
    key = NULL;
    assert_int_equal(survivors(f), 1);
    assert_null(loam_weak_get(f->self, entry, &value));
    assert_null(value);
}

/* Each value is the next key. A search that went over the table once for each link would not end
 * within the suite's time limit, since no order of the table follows the chain. */
static void a_long_chain_of_ephemerons_lives_and_dies_by_its_first_key(struct fixture *f) {
    open_exact(f, "");
    enum { LINKS = 100000, STRIDE = 37813 };
    array *keys = new_array(f, LINKS + 1);
    LOAM_LOCAL(f->self, keys);
    array *table = new_array(f, LINKS);
    LOAM_LOCAL(f->self, table);
    for (long i = 0; i <= LINKS; i++) LOAM_STORE(f->self, keys, at[i], new_node(f, i));
    for (size_t i = 0; i < LINKS; i++) {
        size_t link = i * STRIDE % LINKS;
        LOAM_STORE(f->self, table, at[i],
                   loam_ephemeron_new(f->self, keys->at[link], keys->at[link + 1]));
    }
    node *first = keys->at[0];
    LOAM_LOCAL(f->self, first);
    keys = NULL;
    assert_int_equal(survivors(f), 2 * LINKS + 2);
    for (size_t i = 0; i < LINKS; i++) {
        void *value = NULL;
        const node *key = loam_weak_get(f->self, table->at[i], &value);
        assert_true(key && ((node *)value)->value == key->value + 1);
    }
    first = NULL;
    assert_int_equal(survivors(f), LINKS + 1);
}

struct diary {
    long values[8];
    size_t count;
};

static void write_down(loam_thread *self, void *object, void *data) {
    (void)self;
    struct diary *diary = data;
    const node *list = object;
    assert_true(list->other || list_is_whole(list, list->value));
    assert_in_range(diary->count, 0, COUNT(diary->values) - 1);
    diary->values[diary->count++] = list->value;
}

static node *finalizable_list(struct fixture *f, long length, struct diary *diary, unsigned order) {
    node *list = new_list(f, length);
    for (node *each = list; each; each = each->next)
        assert_true(loam_set_finalizer(f->self, each, write_down, diary, order));
    return list;
}

static size_t collect_and_finalize(struct fixture *f) {
    loam_collect(f->self, LOAM_FULL);
    return loam_run_finalizers(f->self);
}

static void a_finalizer_runs_once_when_asked_and_sees_its_object_whole(struct fixture *f) {
    open_exact(f, "");
    struct diary diary = {0};
    node *list = finalizable_list(f, 3, &diary, LOAM_UNORDERED);
    LOAM_LOCAL(f->self, list);
    assert_int_equal(collect_and_finalize(f), 0);
    list = NULL;
    collect_every_way(f);
    assert_int_equal(diary.count, 0);
    assert_int_equal(stats_of(f).finalizers_due, 3);
    assert_int_equal(loam_run_finalizers(f->self), 3);
    assert_int_equal(collect_and_finalize(f), 0);
    assert_int_equal(diary.count, 3);
    assert_int_equal(survivors(f), 0);
}

static void ordered_finalizers_run_from_the_outside_in(struct fixture *f) {
    open_exact(f, "");
    struct diary diary = {0};
    finalizable_list(f, 4, &diary, LOAM_ORDERED);
    while (collect_and_finalize(f) > 0) continue;
    assert_int_equal(diary.count, 4);
    for (long i = 0; i < 4; i++) assert_int_equal(diary.values[i], 4 - i);
}

static void only_unordered_finalizers_run_in_a_cycle(struct fixture *f) {
    for (unsigned order = LOAM_UNORDERED; order <= LOAM_ORDERED; order++) {
        open_exact(f, "");
        struct diary diary = {0};
        node *ring = finalizable_list(f, 2, &diary, order);
        LOAM_STORE(f->self, ring->next, other, ring);
        assert_int_equal(collect_and_finalize(f), order == LOAM_ORDERED ? 0 : 2);
    }
}

static void an_ordered_finalizer_ignores_a_reference_to_itself(struct fixture *f) {
    open_exact(f, "");
    struct diary diary = {0};
    node *object = finalizable_list(f, 1, &diary, LOAM_ORDERED);
    LOAM_STORE(f->self, object, other, object);
    assert_int_equal(collect_and_finalize(f), 1);
}

static void a_finalizer_may_be_replaced_or_cancelled(struct fixture *f) {
    open_exact(f, "");
    struct diary diary = {0};
    size_t count = 0;
    node *list = finalizable_list(f, 2, &diary, LOAM_UNORDERED);
    assert_true(loam_set_finalizer(f->self, list, count_finalized, &count, LOAM_UNORDERED));
    assert_true(loam_set_finalizer(f->self, list->next, NULL, NULL, LOAM_UNORDERED));
    assert_int_equal(collect_and_finalize(f), 1);
    assert_int_equal(count, 1);
    assert_int_equal(diary.count, 0);
}

static void resurrect(loam_thread *self, void *object, void *data) {
    LOAM_STORE(self, (node *)data, next, object);
}

static void a_finalizer_may_resurrect_into_its_data(struct fixture *f) {
    open_exact(f, "");
    node *home = new_node(f, 1);
    LOAM_LOCAL(f->self, home);
    node *list = new_list(f, 10);
    for (int life = 0; life < 3; life++) {
        assert_true(loam_set_finalizer(f->self, list, resurrect, home, LOAM_UNORDERED));
        LOAM_STORE(f->self, home, next, NULL);
        assert_int_equal(collect_and_finalize(f), 1);
        collect_every_way(f);
        list = home->next;
        assert_list(f, list, 10);
    }
    LOAM_STORE(f->self, home, next, NULL);
    assert_int_equal(survivors(f), 1);
}

static void expect_list_as_data(loam_thread *self, void *object, void *data) {
    (void)self;
    assert_true(list_is_whole(data, ((node *)object)->value));
}

static void the_data_of_a_finalizer_is_a_root(struct fixture *f) {
    open_exact(f, "");
    node *object = new_node(f, 10);
    LOAM_LOCAL(f->self, object);
    collect_every_way(f);
    node *data = new_list(f, 10);
    assert_true(loam_set_finalizer(f->self, object, expect_list_as_data, data, LOAM_UNORDERED));
    collect_every_way(f);
    object = NULL;
    collect_every_way(f);
    assert_int_equal(loam_run_finalizers(f->self), 1);
    assert_int_equal(survivors(f), 0);
}

static void collect_inside(loam_thread *self, void *object, void *data) {
    LOAM_LOCAL(self, object);
    collect_every_way(data);
    assert_list(data, object, 10);
}

static void a_finalizer_may_allocate_and_collect(struct fixture *f) {
    open_exact(f, "");
    for (int i = 0; i < 3; i++)
        assert_true(
            loam_set_finalizer(f->self, new_list(f, 10), collect_inside, f, LOAM_UNORDERED));
    assert_int_equal(collect_and_finalize(f), 3);
}

static void automatic_finalizers_run_inside_allocation(struct fixture *f) {
    open_exact(f, "finalize=auto,max-heap=8m");
    size_t count = 0;
    assert_true(
        loam_set_finalizer(f->self, new_node(f, 1), count_finalized, &count, LOAM_UNORDERED));
    churn(f, 20 * MIB);
    assert_int_equal(count, 1);
}

static void destroying_a_heap_runs_no_finalizer(struct fixture *f) {
    open_exact(f, "");
    size_t count = 0;
    assert_true(
        loam_set_finalizer(f->self, new_node(f, 1), count_finalized, &count, LOAM_UNORDERED));
    loam_collect(f->self, LOAM_FULL);
    close_heap(f);
    assert_int_equal(count, 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_weak_reference_follows_its_target_until_it_dies, ANY),
        TEST(a_minor_clears_weak_references_to_young_garbage, GENERATIONS),
        TEST(a_dead_weak_reference_is_collected, ANY),
        TEST(an_ephemeron_keeps_its_value_but_not_its_key, ANY),
        TEST(a_long_chain_of_ephemerons_lives_and_dies_by_its_first_key, ANY),
        TEST(a_finalizer_runs_once_when_asked_and_sees_its_object_whole, ANY),
        TEST(ordered_finalizers_run_from_the_outside_in, ANY),
        TEST(only_unordered_finalizers_run_in_a_cycle, ANY),
        TEST(an_ordered_finalizer_ignores_a_reference_to_itself, ANY),
        TEST(a_finalizer_may_be_replaced_or_cancelled, ANY),
        TEST(a_finalizer_may_resurrect_into_its_data, ANY),
        TEST(the_data_of_a_finalizer_is_a_root, ANY),
        TEST(a_finalizer_may_allocate_and_collect, ANY),
        TEST(automatic_finalizers_run_inside_allocation, ANY),
        TEST(destroying_a_heap_runs_no_finalizer, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
