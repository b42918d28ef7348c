/* What is recorded beside an object follows it through moves, promotions and cycles. */
#include "support/objects.h"

static void a_free_after_a_move_still_cancels_the_finalizer_and_the_links(struct fixture *f) {
    open_exact(f, "");
    size_t finalized = 0;
    new_list(f, 10);
    node *object = new_node(f, 1);
    LOAM_LOCAL(f->self, object);
    loam_weak *weak = loam_weak_new(f->self, object);
    LOAM_LOCAL(f->self, weak);
    assert_true(loam_set_finalizer(f->self, object, count_finalized, &finalized, 0));
    loam_collect(f->self, LOAM_RELEASE);
    new_node(f, 2);
    assert_true(loam_free(f->self, object));
    object = new_node(f, 3);
    assert_null(loam_weak_get(f->self, weak, NULL));
    object = NULL;
    collect_every_way(f);
    loam_run_finalizers(f->self);
    assert_int_equal(finalized, 0);
}

/* A stale reference, which the program never follows, keeps the cell in being. */
static void a_freed_object_stays_freed_when_it_moves(struct fixture *f) {
    open_exact(f, "");
    new_list(f, 10);
    node *stale = new_node(f, 1);
    LOAM_LOCAL(f->self, stale);
    loam_weak *weak = loam_weak_new(f->self, stale);
    LOAM_LOCAL(f->self, weak);
    assert_true(loam_free(f->self, stale));
    loam_collect(f->self, LOAM_RELEASE);
    assert_null(loam_weak_get(f->self, weak, NULL));
}

static void expect_own_data(loam_thread *self, void *object, void *data) {
    (void)self;
    assert_int_equal(((node *)data)->value, ((node *)object)->value);
}

static void an_old_objects_finalizer_keeps_its_young_data(struct fixture *f) {
    enum { LENGTH = 200 };
    open_exact(f, "nursery=256k");
    node *list = new_list(f, LENGTH), *each = list;
    LOAM_LOCAL(f->self, list);
    LOAM_LOCAL(f->self, each);
    loam_collect(f->self, LOAM_FULL);
    for (; each; each = each->next) {
        node *data = new_node(f, each->value);
        assert_true(loam_set_finalizer(f->self, each, expect_own_data, data, LOAM_UNORDERED));
        churn(f, 8 * KIB);
    }
    list = NULL;
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(loam_run_finalizers(f->self), LENGTH);
}

static void a_cycle_keeps_the_data_of_a_finalizer(struct fixture *f) {
    open_exact(f, "");
    node *object = new_node(f, 7);
    LOAM_LOCAL(f->self, object);
    node *data = new_node(f, 7);
    assert_true(loam_set_finalizer(f->self, object, expect_own_data, data, LOAM_UNORDERED));
    loam_collect(f->self, LOAM_FULL);
    start_cycle(f);
    finish_cycle(f);
    assert_node(f, data, 7);
}

static void a_weak_reference_read_during_a_cycle_gives_a_live_object_or_none(struct fixture *f) {
    enum { LENGTH = 4096, STRIDE = 1237 };
    open_exact(f, "");
    array *weak = new_array(f, LENGTH);
    LOAM_LOCAL(f->self, weak);
    array *strong = new_array(f, LENGTH);
    LOAM_LOCAL(f->self, strong);
    for (long i = 0; i < LENGTH; i++) {
        LOAM_STORE(f->self, strong, at[i], new_node(f, i));
        LOAM_STORE(f->self, weak, at[i], loam_weak_new(f->self, strong->at[i]));
    }
    loam_collect(f->self, LOAM_FULL);
    strong = new_array(f, LENGTH);
    start_cycle(f);
    for (size_t i = 0; loam_step(f->self, 1); i = (i + STRIDE) % LENGTH)
        LOAM_STORE(f->self, strong, at[i], loam_weak_get(f->self, weak->at[i], NULL));
    for (long i = 0; i < LENGTH; i++)
        if (strong->at[i]) assert_node(f, strong->at[i], i);
}

static void a_large_object_may_be_freed_while_a_cycle_marks_it(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, 1000);
    LOAM_LOCAL(f->self, list);
    array *large = new_array(f, MIB);
    LOAM_LOCAL(f->self, large);
    loam_collect(f->self, LOAM_FULL);
    start_cycle(f);
    assert_true(loam_free(f->self, large));
    large = NULL;
    finish_cycle(f);
    assert_list(f, list, 1000);
}

struct errand {
    struct fixture *f;
    node *old; /* NULL: only attach */
};

static void *run_errand(void *arg) {
    const struct errand *errand = arg;
    struct fixture own = attach_to(errand->f);
    if (errand->old) LOAM_STORE(own.self, errand->old, next, new_node(&own, 2));
    return NULL;
}

static void a_new_thread_takes_over_the_log_of_one_that_has_left(struct fixture *f) {
    open_exact(f, "");
    node *old = new_node(f, 1);
    assert_true(loam_pin(f->self, old));
    collect_every_way(f);
    join_thread(f->self, start_thread(run_errand, &(struct errand){f, old}));
    join_thread(f->self, start_thread(run_errand, &(struct errand){f, NULL}));
    loam_collect(f->self, LOAM_MINOR);
    assert_node(f, old->next, 2);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_free_after_a_move_still_cancels_the_finalizer_and_the_links, ANY),
        TEST(a_freed_object_stays_freed_when_it_moves, MOVES),
        TEST(an_old_objects_finalizer_keeps_its_young_data, ANY),
        TEST(a_cycle_keeps_the_data_of_a_finalizer, STEPS),
        TEST(a_weak_reference_read_during_a_cycle_gives_a_live_object_or_none, STEPS),
        TEST(a_large_object_may_be_freed_while_a_cycle_marks_it, STEPS),
        TEST(a_new_thread_takes_over_the_log_of_one_that_has_left, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
