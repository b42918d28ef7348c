/* Mistakes are found, not suffered: misuse fails with a message, and `verify` names the culprit. */
#include "os/os.h"
#include "support/objects.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void assert_fault(struct fixture *f, const char *word) {
    assert_int_not_equal(f->faults, 0);
    assert_mentions(f->first_fault, word);
    record_faults(f);
}

static void assert_fault_names(struct fixture *f, const void *object, const char *field) {
    char address[32];
    (void)snprintf(address, sizeof address, "%p", object);
    assert_mentions(f->first_fault, address);
    assert_mentions(f->first_fault, "node");
    assert_fault(f, field);
}

static node *old_fixed_node(struct fixture *f) {
    node *old = new_node(f, 1);
    assert_true(loam_pin(f->self, old));
    collect_every_way(f);
    record_faults(f);
    return old;
}

static void verify_reports_a_skipped_barrier(struct fixture *f) {
    open_exact(f, "verify=on");
    node *old = old_fixed_node(f);
    old->other = new_node(f, 2);
    loam_collect(f->self, LOAM_MINOR);
    assert_mentions(f->first_fault, "barrier");
    assert_fault_names(f, old, "other");
}

static void verify_reports_a_stale_pointer_to_a_moved_object(struct fixture *f) {
    open_exact(f, "verify=on");
    node *old = old_fixed_node(f);
    node *stale = new_node_of(f, LOAM_KIND(f->heap, LOAM_MOVABLE, node, next), 2);
    LOAM_STORE(f->self, old, next, stale);
    loam_collect(f->self, LOAM_FULL);
    assert_ptr_not_equal(old->next, stale);
    LOAM_STORE(f->self, old, other, stale);
    loam_collect(f->self, LOAM_FULL);
    assert_fault_names(f, old, "other");
}

static void verify_reports_a_pointer_to_a_dead_object(struct fixture *f) {
    open_exact(f, "verify=on");
    node *old = old_fixed_node(f);
    node *dead = new_node(f, 2);
    loam_collect(f->self, LOAM_FULL);
    LOAM_STORE(f->self, old, next, dead);
    loam_collect(f->self, LOAM_FULL);
    assert_fault_names(f, old, "next");
}

struct doomed {
    struct fixture *f;
    int errors[2];
};

static int skip_barrier_with_no_hook(void *arg) {
    struct doomed *doomed = arg;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    dup2(doomed->errors[1], STDERR_FILENO);
    open_exact(doomed->f, "verify=on");
    node *old = old_fixed_node(doomed->f);
    loam_on_fault(doomed->f->heap, NULL, NULL);
    old->other = new_node(doomed->f, 2);
    loam_collect(doomed->f->self, LOAM_MINOR);
    return 0;
}

static void without_a_hook_verify_prints_and_aborts(struct fixture *f) {
    struct doomed doomed = {.f = f};
    assert_int_equal(pipe(doomed.errors), 0);
    int status = status_of_child(skip_barrier_with_no_hook, &doomed);
    close(doomed.errors[1]);
    char text[512] = "";
    assert_true(read(doomed.errors[0], text, sizeof text - 1) > 0);
    close(doomed.errors[0]);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    assert_mentions(text, "other");
}

static void stress_collects_every_so_often_and_poisons_the_dead(struct fixture *f) {
    open_exact(f, "stress=10");
    churn(f, 1000 * 32);
    assert_in_range(stats_of(f).collections, 99, 400); /* a cycle makes several */
    old_fixed_node(f);
    volatile node *dead = new_node(f, 7);
    loam_collect(f->self, LOAM_FULL);
    os_allow((void *)dead, sizeof *dead);
    assert_int_not_equal(dead->value, 7);
}

static void *allocate_with_foreign_handle(void *arg) {
    struct fixture *f = arg;
    return loam_alloc(f->self, LOAM_BYTES, 100 * KIB);
}

static void another_threads_handle_is_refused(struct fixture *f) {
    open_exact(f, "");
    record_faults(f);
    void *object = f;
    pthread_join(start_thread(allocate_with_foreign_handle, f), &object);
    assert_null(object);
    assert_fault(f, "thread");
}

static void an_unknown_kind_is_refused(struct fixture *f) {
    open_exact(f, "");
    record_faults(f);
    const loam_kind kinds[] = {0, f->arrays + 1, UINT32_MAX};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        void *object = NULL;
        assert_null(loam_alloc(f->self, kinds[i], 16));
        assert_mentions(loam_error(), "kind");
        assert_fault(f, "kind");
        assert_null(loam_alloc_aligned(f->self, kinds[i], 16, 64));
        assert_int_equal(loam_alloc_many(f->self, kinds[i], 16, &object, 1), 0);
    }
}

static void an_impossible_kind_is_refused(struct fixture *f) {
    open_exact(f, "");
    static const uint32_t crooked[] = {4}, straight[] = {8};
    static const loam_layout layouts[] = {
        {.fields = crooked, .field_count = 1},
        {.fields = NULL, .field_count = 1},
        {.tail_fields = straight, .tail_field_count = 1, .tail_stride = 0},
        {.tail_fields = straight, .tail_field_count = 1, .tail_stride = 8},
        {.tail_fields = straight, .tail_field_count = 1, .tail_stride = 16, .tail_start = 4},
    };
    for (size_t i = 0; i < COUNT(layouts); i++)
        assert_int_equal(loam_kind_new(f->heap, "bad", 0, &layouts[i]), 0);
    assert_int_equal(LOAM_KIND(f->heap, LOAM_UNZEROED, node, next), 0);
    assert_mentions(loam_error(), "LOAM_UNZEROED");
    assert_int_equal(loam_kind_new_traced(f->heap, "bad", 0, NULL, NULL), 0);
}

static void a_double_free_is_refused(struct fixture *f) {
    open_exact(f, "");
    record_faults(f);
    for (int i = 0; i < 4; i++) {
        void *object = loam_alloc(f->self, LOAM_BYTES, i % 2 ? 16 : MIB);
        LOAM_LOCAL(f->self, object);
        if (i >= 2) loam_collect(f->self, LOAM_FULL);
        assert_true(loam_free(f->self, object));
        assert_false(loam_free(f->self, object));
        assert_fault(f, "free");
    }
    assert_int_equal(survivors(f), 0);
}

static void what_is_no_object_is_refused(struct fixture *f) {
    open_exact(f, "");
    node *object = old_fixed_node(f);
    assert_false(loam_free(f->self, &object->value));
    assert_false(loam_free(f->self, f));
    assert_null(loam_realloc(f->self, f, 16));
    assert_false(loam_set_finalizer(f->self, f, count_finalized, NULL, LOAM_UNORDERED));
    assert_int_equal(f->faults, 4);
    assert_int_equal(survivors(f), 1);
}

static void allocate_while_tracing(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)tracer;
    (void)size;
    struct fixture *f = data;
    ((node *)object)->value = loam_alloc(f->self, f->nodes, sizeof(node)) ? -1 : 2;
}

static void allocating_in_a_trace_callback_is_refused(struct fixture *f) {
    open_exact(f, "markers=1");
    record_faults(f);
    churn(f, KIB);
    node *object =
        new_node_of(f, loam_kind_new_traced(f->heap, "greedy", 0, allocate_while_tracing, f), 1);
    LOAM_LOCAL(f->self, object);
    assert_int_equal(survivors(f), 1);
    assert_int_equal(object->value, 2);
    assert_fault(f, "callback");
}

int main(void) {
    static const struct test tests[] = {
        TEST(verify_reports_a_skipped_barrier, GENERATIONS),
        TEST_UNDER(verify_reports_a_skipped_barrier, "incremental"),
        TEST_UNDER(verify_reports_a_skipped_barrier, "concurrent"),
        TEST(verify_reports_a_stale_pointer_to_a_moved_object, COPIES),
        TEST(verify_reports_a_pointer_to_a_dead_object, ANY),
        TEST(without_a_hook_verify_prints_and_aborts, DEFAULT),
        TEST(stress_collects_every_so_often_and_poisons_the_dead, ANY),
        TEST(another_threads_handle_is_refused, DEFAULT),
        TEST(an_unknown_kind_is_refused, DEFAULT),
        TEST(an_impossible_kind_is_refused, DEFAULT),
        TEST(a_double_free_is_refused, ANY),
        TEST(what_is_no_object_is_refused, DEFAULT),
        TEST(allocating_in_a_trace_callback_is_refused, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
