/* A destructor waits until no finalizer can reach its object. */
#include "support/objects.h"

enum { DESTROYED = -1, HOLDERS = 100 };

static struct {
    size_t destroyed, finalized, met_destroyed;
    node *resurrected;
} seen;

static void destroy(loam_thread *self, void *object, void *data) {
    (void)self, (void)data;
    ((node *)object)->value = DESTROYED;
    seen.destroyed++;
}

static void use_resource(loam_thread *self, void *object, void *data) {
    node *resource = ((node *)object)->next->next;
    (void)self, (void)data;
    seen.finalized++;
    seen.met_destroyed += resource->value == DESTROYED;
    seen.resurrected = resource;
}

static loam_kind kind_with_destructor(struct fixture *f) {
    close_heap(f);
    open_exact(f, "");
    seen = (__typeof__(seen)){0};
    loam_kind kind = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next, other);
    assert_true(loam_set_destructor(f->heap, kind, destroy, NULL));
    assert_true(LOAM_GLOBAL(f->self, seen.resurrected));
    return kind;
}

/* holder -> link -> resource, and back to the holder if `cyclic`. */
static void drop_holder(struct fixture *f, loam_kind resources, unsigned order, bool cyclic) {
    node *holder = new_list(f, 2);
    LOAM_LOCAL(f->self, holder);
    LOAM_STORE(f->self, holder->next, next, new_node_of(f, resources, 1));
    if (cyclic) LOAM_STORE(f->self, holder->next->next, next, holder);
    assert_true(loam_set_finalizer(f->self, holder, use_resource, NULL, order));
}

static void collect_and_finalize(struct fixture *f, loam_collection what) {
    loam_collect(f->self, what);
    loam_run_finalizers(f->self);
}

static void no_finalizer_meets_a_destroyed_object(struct fixture *f) {
    for (unsigned order = LOAM_UNORDERED; order <= LOAM_NEWEST_FIRST; order++) {
        loam_kind resources = kind_with_destructor(f);
        for (int i = 0; i < HOLDERS; i++)
            drop_holder(f, resources, order, order != LOAM_ORDERED && i % 2);
        collect_and_finalize(f, LOAM_MINOR);
        collect_and_finalize(f, LOAM_FULL);
        collect_and_finalize(f, LOAM_FULL);
        assert_int_equal(seen.finalized, HOLDERS);
        assert_int_equal(seen.met_destroyed, 0);
        assert_int_equal(seen.destroyed, HOLDERS - 1);
        assert_node(f, seen.resurrected, 1);
        seen.resurrected = NULL;
        collect_and_finalize(f, LOAM_FULL);
        assert_int_equal(seen.destroyed, HOLDERS);
    }
}

static void destructors_do_not_wait_for_each_other(struct fixture *f) {
    loam_kind resources = kind_with_destructor(f);
    node *ring = new_list_of(f, resources, 2);
    LOAM_STORE(f->self, ring->next, next, ring);
    new_list_of(f, resources, 10);
    collect_and_finalize(f, LOAM_FULL);
    assert_int_equal(seen.destroyed, 12);
}

static void destroy_and_resurrect(loam_thread *self, void *object, void *data) {
    destroy(self, object, data);
    seen.resurrected = object;
}

static void resizing_neither_repeats_nor_loses_a_destructor(struct fixture *f) {
    kind_with_destructor(f);
    loam_kind kind = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next, other);
    assert_true(loam_set_destructor(f->heap, kind, destroy_and_resurrect, NULL));
    assert_non_null(loam_realloc(f->self, new_node_of(f, kind, 1), 200));
    collect_and_finalize(f, LOAM_FULL);
    assert_int_equal(seen.destroyed, 1);
    node *destroyed = seen.resurrected;
    seen.resurrected = NULL;
    assert_non_null(loam_realloc(f->self, destroyed, 1000));
    collect_and_finalize(f, LOAM_FULL);
    assert_int_equal(seen.destroyed, 1);
}

int main(void) {
    const struct test tests[] = {
        TEST(no_finalizer_meets_a_destroyed_object, ANY),
        TEST(destructors_do_not_wait_for_each_other, ANY),
        TEST(resizing_neither_repeats_nor_loses_a_destructor, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
