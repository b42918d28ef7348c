/* Misuse that would hang the program, or corrupt the heap in silence, fails with a message. */
#include "support/objects.h"

#include <sched.h>

enum call { MAKE_KIND, SET_EXHAUSTION_HOOK, SET_EVENT_CALLBACK, DESTROY, COLLECT, CALLS };

struct meddler {
    struct fixture *f;
    enum call call;
};

static void meddle(const struct meddler *meddler) {
    struct fixture *f = meddler->f;
    if (meddler->call == MAKE_KIND) loam_kind_new(f->heap, "late", 0, NULL);
    if (meddler->call == SET_EXHAUSTION_HOOK) loam_on_exhaustion(f->heap, NULL, NULL);
    if (meddler->call == SET_EVENT_CALLBACK) loam_on_event(f->heap, NULL, NULL);
    if (meddler->call == DESTROY) loam_heap_destroy(f->heap);
    if (meddler->call == COLLECT) loam_collect(f->self, LOAM_FULL);
}

static void meddle_in_roots(loam_tracer *tracer, void *meddler) {
    (void)tracer;
    meddle(meddler);
}

static void meddle_in_event(const loam_event *event, void *meddler) {
    (void)event;
    meddle(meddler);
}

static void a_callback_may_not_take_the_heap_lock(struct fixture *f) {
    struct meddler meddler = {.f = f};
    for (int i = 0; i < 2 * CALLS; i++) {
        meddler.call = i / 2;
        open_exact(f, "");
        record_faults(f);
        if (i % 2)
            loam_on_event(f->heap, meddle_in_event, &meddler);
        else
            loam_add_root_callback(f->self, meddle_in_roots, &meddler, 0);
        loam_collect(f->self, LOAM_FULL);
        assert_mentions(f->first_fault, "callback");
    }
}

static void attach_while_tracing(loam_tracer *tracer, void *object, size_t size, void *arg) {
    struct fixture *f = arg;
    (void)tracer;
    (void)object;
    (void)size;
    loam_attach(f->heap);
}

static void a_thread_that_marks_may_not_attach(struct fixture *f) {
    open_exact(f, "");
    record_faults(f);
    loam_kind kind = loam_kind_new_traced(f->heap, "greedy", LOAM_BARRIERED | LOAM_CONCURRENT,
                                          attach_while_tracing, f);
    assert_true(loam_pin(f->self, new_node_of(f, kind, 1)));
    /* Allocation alone leaves the marking to the collector's thread. */
    while (!__atomic_load_n(&f->faults, __ATOMIC_RELAXED)) { /* read again once it has ended */
        loam_alloc(f->self, LOAM_BYTES, MIB);
        sched_yield();
    }
    close_heap(f);
    assert_mentions(f->first_fault, "loam_attach");
}

static void a_freed_object_cannot_be_resized(struct fixture *f) {
    open_exact(f, "");
    void *object = loam_alloc(f->self, LOAM_BYTES, 100);
    assert_true(loam_free(f->self, object));
    assert_null(loam_realloc(f->self, object, 99));
    assert_mentions(loam_error(), "freed");
}

static void *allocate_large(void *self) {
    return loam_alloc(self, LOAM_BYTES, MIB);
}

static void a_blocking_region_may_not_allocate(struct fixture *f) {
    open_exact(f, "");
    assert_null(loam_blocking(f->self, allocate_large, f->self));
    assert_mentions(loam_error(), "loam_blocking");
}

static void what_was_never_added_cannot_be_removed(struct fixture *f) {
    open_exact(f, "");
    assert_false(loam_remove_roots(f->self, f));
    assert_mentions(loam_error(), "no root range");
    assert_false(loam_remove_root_callback(f->self, meddle_in_roots, NULL));
    assert_mentions(loam_error(), "no such callback");
    assert_false(loam_unpin(f->self, new_node(f, 1)));
    assert_mentions(loam_error(), "not pinned");
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_callback_may_not_take_the_heap_lock, DEFAULT),
        TEST_UNDER(a_thread_that_marks_may_not_attach, "concurrent"),
        TEST(a_freed_object_cannot_be_resized, ANY),
        TEST(a_blocking_region_may_not_allocate, DEFAULT),
        TEST(what_was_never_added_cannot_be_removed, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
