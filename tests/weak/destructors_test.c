/* Destructors of kinds, finalizers that run newest first, and running all that are left. */
#include "support/objects.h"

#include <string.h>

enum { MOST = 4000 };

static struct {
    long order[2 * MOST];
    unsigned runs[MOST];
    size_t count;
    node *saved;
} deaths;

/* Each object that has a `next` has the negation of its value there. */
static void note_death(loam_thread *self, void *object, void *data) {
    (void)self, (void)data;
    const node *dead = object;
    assert_in_range(dead->value, 0, MOST - 1);
    if (dead->next) assert_int_equal(dead->next->value, -dead->value);
    deaths.order[deaths.count++] = dead->value;
    deaths.runs[dead->value]++;
}

static loam_kind open_with_destructor(struct fixture *f, const char *options,
                                      loam_finalizer_fn *destructor) {
    open_exact(f, options);
    memset(&deaths, 0, sizeof deaths);
    loam_kind kind = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next, other);
    assert_true(loam_set_destructor(f->heap, kind, destructor, f));
    return kind;
}

static size_t collect_and_finalize(struct fixture *f) {
    loam_collect(f->self, LOAM_FULL);
    return loam_run_finalizers(f->self);
}

static void each_dead_object_is_destroyed_once(struct fixture *f) {
    static const char *const options[] = {"verify,nursery=64k", "stress=300", "pause=100us"};
    for (size_t round = 0; round < COUNT(options); round++) {
        loam_kind kind = open_with_destructor(f, options[round], note_death);
        array *kept = new_array(f, MOST);
        LOAM_LOCAL(f->self, kept);
        for (long i = 0; i < MOST; i++) {
            node *object = loam_alloc(f->self, kind, i % 500 ? sizeof *object : 40 * KIB);
            object->value = i;
            LOAM_STORE(f->self, kept, at[i], object);
            node *part = new_node(f, -i);
            LOAM_STORE(f->self, (node *)kept->at[i], next, part);
            if (i % 4) LOAM_STORE(f->self, kept, at[i], NULL);
        }
        collect_every_way(f);
        loam_run_finalizers(f->self);
        collect_every_way(f);
        assert_int_equal(loam_run_finalizers(f->self), 0);
        for (long i = 0; i < MOST; i++) assert_int_equal(deaths.runs[i], i % 4 != 0);
        kept = NULL;
        finish_cycle(f);
        while (!loam_collect_step(f->self, 0)) continue;
        assert_int_equal(loam_run_finalizers(f->self), MOST / 4);
        assert_int_equal(survivors(f), 0);
        assert_int_equal(deaths.count, MOST);
    }
}

static void save(loam_thread *self, void *object, void *data) {
    note_death(self, object, data);
    deaths.saved = object;
}

static void a_resurrected_object_is_not_destroyed_again_after_it_moves(struct fixture *f) {
    loam_kind kind = open_with_destructor(f, "verify", save);
    assert_true(LOAM_GLOBAL(f->self, deaths.saved));
    for (long i = 0; i < 100; i++) new_node_of(f, kind, i);
    assert_int_equal(collect_and_finalize(f), 100);
    long value = deaths.saved->value;
    collect_every_way(f);
    assert_node(f, deaths.saved, value);
    deaths.saved = NULL;
    assert_int_equal(collect_and_finalize(f), 0);
    for (long i = 0; i < 100; i++) new_node_of(f, kind, i); /* in the same cells */
    assert_int_equal(collect_and_finalize(f), 100);
}

static void an_objects_own_finalizer_comes_a_collection_earlier(struct fixture *f) {
    size_t finalized = 0;
    loam_kind kind = open_with_destructor(f, "", note_death);
    node *object = new_node_of(f, kind, 1);
    assert_true(loam_set_finalizer(f->self, object, count_finalized, &finalized, LOAM_ORDERED));
    assert_int_equal(collect_and_finalize(f), 1);
    assert_true(finalized == 1 && deaths.count == 0);
    assert_int_equal(collect_and_finalize(f), 1);
    assert_true(finalized == 1 && deaths.count == 1);
    assert_int_equal(survivors(f), 0);
}

static void what_is_freed_or_was_never_handed_out_is_not_destroyed(struct fixture *f) {
    loam_kind kind = open_with_destructor(f, "nursery=64k", note_death);
    node *object = new_node_of(f, kind, 1);
    LOAM_LOCAL(f->self, object);
    collect_every_way(f);
    node *old = loam_realloc(f->self, object, 100 * KIB);
    object = NULL;
    assert_true(loam_free(f->self, old) && loam_free(f->self, new_node_of(f, kind, 2)));
    assert_int_equal(collect_and_finalize(f), 0);
    void *batch[MOST / 4] = {0};
    assert_true(loam_add_roots(f->self, batch, sizeof batch, 0));
    for (int i = 0; i < 4; i++) {
        memset(batch, 0, sizeof batch);
        assert_int_equal(loam_alloc_many(f->self, kind, 200, batch, COUNT(batch)), COUNT(batch));
    }
    assert_true(loam_remove_roots(f->self, batch));
    assert_int_equal(collect_and_finalize(f), MOST);
}

/* Each resizes the other of its pair, whose destructor is queued or has run, and then itself. */
static void resize_both(loam_thread *self, void *object, void *data) {
    node *dead = object, *other = dead->other;
    note_death(self, object, data);
    LOAM_LOCAL(self, dead);
    if (other) {
        LOAM_STORE(self, other, other, NULL);
        LOAM_STORE(self, dead, other, NULL);
        assert_non_null(loam_realloc(self, other, 200));
    }
    assert_non_null(loam_realloc(self, dead, KIB));
}

static void a_resized_object_is_destroyed_once_even_if_that_was_queued(struct fixture *f) {
    enum { SOME = 200 };
    loam_kind kind = open_with_destructor(f, "", resize_both);
    for (long i = 0; i < SOME; i += 2) {
        node *first = new_node_of(f, kind, i);
        LOAM_LOCAL(f->self, first);
        node *second = new_node_of(f, kind, i + 1);
        LOAM_STORE(f->self, first, other, second);
        LOAM_STORE(f->self, second, other, first);
    }
    while (collect_and_finalize(f)) continue;
    for (long i = 0; i < SOME; i++) assert_int_equal(deaths.runs[i], 1);
}

static void a_weak_reference_is_cleared_before_the_destructor(struct fixture *f) {
    loam_kind kind = open_with_destructor(f, "", note_death);
    loam_weak *weak = loam_weak_new(f->self, new_node_of(f, kind, 1));
    LOAM_LOCAL(f->self, weak);
    loam_collect(f->self, LOAM_FULL);
    assert_null(loam_weak_get(f->self, weak, NULL));
    assert_int_equal(loam_run_finalizers(f->self), 1);
}

static void a_release_destroys_at_once_however_often_the_cell_is_reused(struct fixture *f) {
    loam_kind kind = open_with_destructor(f, "counted", note_death);
    for (long i = 0; i < 100; i++) {
        assert_true(loam_release(f->self, loam_retain(f->self, new_node_of(f, kind, i))));
        assert_int_equal(deaths.count, i + 1);
    }
    assert_int_equal(collect_and_finalize(f), 0);
}

static void destructors_make_room_in_a_full_heap(struct fixture *f) {
    size_t destroyed = 0;
    open_exact(f, "finalize=auto,max-heap=4m");
    loam_kind kind = loam_kind_new(f->heap, "buffer", 0, NULL);
    assert_true(loam_set_destructor(f->heap, kind, count_finalized, &destroyed));
    for (int i = 0; i < 3000; i++) assert_non_null(loam_alloc(f->self, kind, 8 * KIB));
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(destroyed, 3000);
}

/* ---- Order ---- */

/* The objects are made in another order than their finalizers, and some grow old. */
static array *set_in_turn(struct fixture *f, long count, unsigned order) {
    array *objects = new_array(f, (size_t)count);
    LOAM_LOCAL(f->self, objects);
    for (long i = 0; i < count; i++)
        LOAM_STORE(f->self, objects, at[i * 7 % count], new_node(f, i * 7 % count));
    for (long i = 0; i < count; i++) {
        assert_true(loam_set_finalizer(f->self, objects->at[i], note_death, NULL, order));
        if (i == count / 2) collect_every_way(f);
    }
    return objects;
}

static void those_due_together_run_newest_first(struct fixture *f) {
    enum { SOME = 500 };
    open_with_destructor(f, "", note_death);
    array *objects = set_in_turn(f, SOME, LOAM_NEWEST_FIRST);
    assert_true(loam_set_finalizer(f->self, objects->at[0], note_death, NULL, LOAM_NEWEST_FIRST));
    assert_int_equal(collect_and_finalize(f), SOME);
    for (long i = 0; i < SOME; i++) assert_int_equal(deaths.order[i], (SOME - i) % SOME);
}

static void finalizing_all_runs_the_living_too_newest_first(struct fixture *f) {
    enum { SOME = 100 };
    for (unsigned round = 0; round < 3; round++) {
        loam_kind kind = open_with_destructor(f, round == 2 ? "counted" : "verify", note_death);
        array *objects = loam_retain(f->self, set_in_turn(f, SOME, round));
        node *living = loam_retain(f->self, new_node_of(f, kind, SOME));
        assert_int_equal(loam_finalize_all(f->self), SOME + 1);
        for (long i = 0; i < SOME; i++) assert_int_equal(deaths.order[i], SOME - 1 - i);
        assert_node(f, living, SOME);
        assert_int_equal(loam_finalize_all(f->self), 0);
        assert_true(loam_release(f->self, objects) && loam_release(f->self, living));
        assert_int_equal(collect_and_finalize(f), 0);
        assert_int_equal(deaths.count, SOME + 1);
        assert_int_equal(survivors(f), 0);
    }
}

static void set_another(loam_thread *self, void *object, void *data) {
    note_death(self, object, data);
    long value = ((node *)object)->value;
    if (value)
        loam_set_finalizer(self, new_node(data, value - 1), set_another, data, LOAM_UNORDERED);
}

static void finalizers_that_set_more_leave_those_for_the_next_call(struct fixture *f) {
    open_exact(f, "");
    deaths.count = 0;
    assert_true(loam_set_finalizer(f->self, new_node(f, 2), set_another, f, LOAM_UNORDERED));
    for (int i = 0; i < 3; i++) assert_int_equal(loam_finalize_all(f->self), 1);
    assert_int_equal(loam_finalize_all(f->self), 0);
}

static void misuse_names_the_call(struct fixture *f) {
    loam_kind kind = open_with_destructor(f, "", note_death);
    const loam_kind refused[] = {0, LOAM_BYTES, LOAM_WORDS, kind, kind + 1};
    for (size_t i = 0; i < COUNT(refused); i++) {
        record_faults(f);
        assert_false(loam_set_destructor(f->heap, refused[i], note_death, NULL));
        assert_mentions(f->first_fault, "loam_set_destructor");
    }
    assert_false(loam_set_destructor(f->heap, f->nodes, NULL, NULL));
    record_faults(f);
    assert_false(loam_set_finalizer(f->self, new_node(f, 1), note_death, NULL, 3));
    assert_mentions(f->first_fault, "loam_set_finalizer");
}

int main(void) {
    static const struct test tests[] = {
        TEST(each_dead_object_is_destroyed_once, ANY),
        TEST(a_resurrected_object_is_not_destroyed_again_after_it_moves, ANY),
        TEST(an_objects_own_finalizer_comes_a_collection_earlier, ANY),
        TEST(what_is_freed_or_was_never_handed_out_is_not_destroyed, ANY),
        TEST(a_resized_object_is_destroyed_once_even_if_that_was_queued, ANY),
        TEST(a_weak_reference_is_cleared_before_the_destructor, ANY),
        TEST_UNDER(a_release_destroys_at_once_however_often_the_cell_is_reused, "refcount"),
        TEST(destructors_make_room_in_a_full_heap, ANY),
        TEST(those_due_together_run_newest_first, ANY),
        TEST(finalizing_all_runs_the_living_too_newest_first, ANY),
        TEST(finalizers_that_set_more_leave_those_for_the_next_call, ANY),
        TEST(misuse_names_the_call, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
