/* Loam's own threads do their share, and end when the program's last thread does. */
#include "support/objects.h"

#include <unistd.h>

enum {
    WIDTH = 60000,
    PATIENCE = 60, /* seconds, after which a child that hangs is killed */
};

static array *new_wide_graph(struct fixture *f, loam_kind kind) {
    array *wide = new_array(f, WIDTH);
    LOAM_LOCAL(f->self, wide);
    for (size_t i = 0; i < WIDTH; i++) LOAM_STORE(f->self, wide, at[i], new_list_of(f, kind, 3));
    return wide;
}

static struct {
    pthread_t lead;
    bool watching;
    size_t by_helpers;
} marking;

/* The lead gives way until a helper has had a turn, so one processor is enough. */
static void trace_and_give_way(loam_tracer *tracer, void *object, size_t size, void *data) {
    trace_node(tracer, object, size, data);
    if (!marking.watching) return;
    /* Relaxed: a tally. */
    if (!pthread_equal(pthread_self(), marking.lead))
        __atomic_fetch_add(&marking.by_helpers, 1, __ATOMIC_RELAXED);
    else if (!__atomic_load_n(&marking.by_helpers, __ATOMIC_RELAXED))
        usleep(1);
}

static void a_helper_marks(struct fixture *f) {
    open_exact(f, "markers=2");
    marking.watching = false;
    array *wide = new_wide_graph(
        f, loam_kind_new_traced(f->heap, "traced", LOAM_BARRIERED, trace_and_give_way, NULL));
    LOAM_LOCAL(f->self, wide);
    loam_collect(f->self, LOAM_FULL);
    marking.lead = pthread_self();
    marking.by_helpers = 0;
    marking.watching = true;
    assert_int_equal(survivors(f), 1 + 3 * WIDTH);
    assert_int_not_equal(marking.by_helpers, 0);
    for (size_t i = 0; i < WIDTH; i++) assert_true(list_is_whole(wide->at[i], 3));
}

/* Enough to start the markers, the thread that marks in cycles and the one that maps ahead. */
static void *keep_loam_busy(void *arg) {
    struct fixture own = attach_to(arg);
    array *wide = new_wide_graph(&own, own.nodes);
    LOAM_LOCAL(own.self, wide);
    loam_collect(own.self, LOAM_FULL);
    loam_collect(own.self, LOAM_FULL);
    churn_old(&own, 4 * MIB);
    return NULL;
}

enum ending { ATTACHED, DETACHED, OUTLIVED, AFTER_A_PAUSE, ENDINGS };
static enum ending ending;

/* It starts only when the first thread, and with it Loam's, have ended. */
static void *outlive(void *arg) {
    pthread_join(marking.lead, NULL);
    return keep_loam_busy(arg);
}

/* What only the first thread's frames refer to, such as cmocka's tables, is lost as it exits. */
static bool first_thread_exits;

int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void) {
    return first_thread_exits;
}

static int end_every_thread(void *arg) {
    struct fixture *f = arg;
    first_thread_exits = true;
    alarm(PATIENCE);
    open_exact(f, "markers=2");
    marking.lead = pthread_self();
    if (ending != OUTLIVED) keep_loam_busy(f);
    if (ending == DETACHED) loam_detach(f->self);
    if (ending == OUTLIVED) start_thread(keep_loam_busy, f);
    if (ending == AFTER_A_PAUSE) start_thread(outlive, f);
    pthread_exit(NULL);
}

static void the_process_ends_with_the_programs_last_thread(struct fixture *f) {
    need_threads_across_fork();
    for (ending = 0; ending < ENDINGS; ending++)
        assert_int_equal(status_of_child(end_every_thread, f), 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(a_helper_marks, "marksweep"),
        TEST_UNDER(a_helper_marks, "compact"),
        TEST_UNDER(a_helper_marks, "concurrent"),
        TEST(a_helper_marks, DEFAULT),
        TEST(the_process_ends_with_the_programs_last_thread, STEPS),
        TEST_UNDER(the_process_ends_with_the_programs_last_thread, "marksweep"),
        TEST_UNDER(the_process_ends_with_the_programs_last_thread, "appel"),
        TEST_UNDER(the_process_ends_with_the_programs_last_thread, "refcount"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
