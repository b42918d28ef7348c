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

static void destroy_nothing(loam_thread *self, void *object, void *data) {
    (void)self, (void)object, (void)data;
}

static bool visit_nothing(void *object, loam_kind kind, size_t size, void *data) {
    (void)object, (void)kind, (void)size, (void)data;
    return true;
}

static void trace_nothing(loam_tracer *tracer, void *object, size_t size, size_t from, size_t to,
                          void *data) {
    (void)tracer, (void)object, (void)size, (void)from, (void)to, (void)data;
}

/* The fault hook may not be replaced in a callback, so this forgets the last fault by itself. */
#define ASSERT_REFUSED(f, call, ...)                                                               \
    do {                                                                                           \
        (f)->faults = 0;                                                                           \
        (f)->first_fault[0] = '\0';                                                                \
        call(__VA_ARGS__);                                                                         \
        assert_mentions((f)->first_fault, #call ":");                                              \
    } while (0)

static loam_weak *ephemeron;
static loam_fiber *fiber;

static void *make_calls_with_a_handle(void *arg) {
    struct fixture *f = arg;
    ASSERT_REFUSED(f, loam_ephemeron_set, f->self, ephemeron, NULL);
    ASSERT_REFUSED(f, loam_fiber_set_owner, f->self, fiber, NULL);
    ASSERT_REFUSED(f, loam_finalize_all, f->self);
    ASSERT_REFUSED(f, loam_collect_step, f->self, 0);
    ASSERT_REFUSED(f, loam_disable, f->self);
    ASSERT_REFUSED(f, loam_enable, f->self);
    ASSERT_REFUSED(f, loam_set_options, f->self, "growth=2");
    ASSERT_REFUSED(f, loam_report_external, f->self, 1);
    ASSERT_REFUSED(f, loam_walk, f->self, visit_nothing, NULL);
    return f;
}

static void make_calls_in_hook(loam_heap *heap, loam_collection what, void *arg) {
    struct fixture *f = make_calls_with_a_handle(arg);
    (void)what;
    ASSERT_REFUSED(f, loam_on_marked, heap, NULL, NULL);
    ASSERT_REFUSED(f, loam_set_destructor, heap, f->nodes, destroy_nothing, NULL);
    ASSERT_REFUSED(f, loam_kind_new_ranged, heap, "late", 0, trace_nothing, NULL);
    ASSERT_REFUSED(f, loam_kind_new_fields, heap, "late", 0, &(loam_field){0}, 1, 0, 0);
}

static void a_runtimes_calls_are_refused_in_the_wrong_place(struct fixture *f) {
    static char stack[64];
    open_exact(f, "");
    record_faults(f);
    ephemeron = loam_retain(f->self, loam_ephemeron_new(f->self, f, NULL));
    fiber = loam_fiber_new(f->self, stack, sizeof stack);
    loam_blocking(f->self, make_calls_with_a_handle, f);
    join_thread(f->self, start_thread(make_calls_with_a_handle, f));
    loam_on_marked(f->heap, make_calls_in_hook, f);
    loam_collect(f->self, LOAM_FULL);
    assert_mentions(f->first_fault, "loam_kind_new_fields");
}

static void a_runtimes_calls_refuse_the_wrong_arguments(struct fixture *f) {
    static char stack[64];
    open_exact(f, "");
    record_faults(f);
    ephemeron = loam_retain(f->self, loam_ephemeron_new(f->self, f, NULL));
    fiber = loam_fiber_new(f->self, stack, sizeof stack);
    ASSERT_REFUSED(f, loam_ephemeron_set, f->self, NULL, NULL);
    ASSERT_REFUSED(f, loam_ephemeron_set, f->self, loam_weak_new(f->self, f), NULL);
    ASSERT_REFUSED(f, loam_ephemeron_set, f->self, (void *)((char *)ephemeron + 8), NULL);
    ASSERT_REFUSED(f, loam_weak_load, f->self, NULL);
    ASSERT_REFUSED(f, loam_fiber_set_owner, f->self, NULL, ephemeron);
    ASSERT_REFUSED(f, loam_fiber_set_owner, f->self, fiber, stack);
    ASSERT_REFUSED(f, loam_survivor, f->heap, ephemeron);
    ASSERT_REFUSED(f, loam_walk, f->self, NULL, NULL);
    ASSERT_REFUSED(f, loam_enable, f->self);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_callback_may_not_take_the_heap_lock, DEFAULT),
        TEST_UNDER(a_thread_that_marks_may_not_attach, "concurrent"),
        TEST(a_freed_object_cannot_be_resized, ANY),
        TEST(a_blocking_region_may_not_allocate, DEFAULT),
        TEST(what_was_never_added_cannot_be_removed, ANY),
        TEST(a_runtimes_calls_are_refused_in_the_wrong_place, DEFAULT),
        TEST(a_runtimes_calls_refuse_the_wrong_arguments, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
