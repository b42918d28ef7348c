/* The stop signal in a process that has its own uses for it, and threads that do not answer. Each
 * scenario has a process of its own, since the handler is installed only once. */
#include "support/objects.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int turn;

static void in_child(int (*scenario)(void *), struct fixture *f) {
    need_threads_across_fork();
    assert_int_equal(status_of_child(scenario, f), 0);
}

static void *spin(void *f) {
    struct fixture own = attach_to(f);
    node *volatile list = new_list(&own, 100);
    pass_turn(&turn, 1);
    await_turn(&turn, 2);
    assert_list(&own, list, 100);
    return NULL;
}

static void stop_a_spinning_thread(struct fixture *f) {
    open_scanned(f, "");
    turn = 0;
    pthread_t thread = start_thread(spin, f);
    await_turn(&turn, 1);
    for (int i = 0; i < 5; i++) loam_collect(f->self, LOAM_FULL);
    pass_turn(&turn, 2);
    join_thread(f->self, thread);
}

/* ---- Earlier handlers ---- */

static struct sigaction earlier;
static volatile sig_atomic_t handled;

static void count_plainly(int number) {
    handled += number == SIGPWR;
}

static void count_with_info(int number, siginfo_t *info, void *context) {
    handled += number == SIGPWR && info->si_signo == SIGPWR && context;
}

static int share_the_signal(void *f) {
    bool counts = earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN;
    sigaction(SIGPWR, &earlier, NULL);
    stop_a_spinning_thread(f);
    assert_int_equal(handled, 0);
    assert_int_equal(raise(SIGPWR), 0);
    assert_int_equal(kill(getpid(), SIGPWR), 0);
    assert_int_equal(sigqueue(getpid(), SIGPWR, (union sigval){7}), 0);
    /* Only now can the kernel no longer say who sent a signal. */
    assert_int_equal(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}), 0);
    stop_a_spinning_thread(f);
    assert_int_equal(handled, counts ? 3 : 0);
    return 0;
}

static void *poll_with_the_signal_blocked(void *f) {
    loam_thread *self = attach_to(f).self;
    sigset_t stop, pending;
    sigemptyset(&stop);
    sigaddset(&stop, SIGPWR);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    pass_turn(&turn, 1);
    while (__atomic_load_n(&turn, __ATOMIC_RELAXED) == 1) { /* publishes nothing */
        sigpending(&pending);
        if (sigismember(&pending, SIGPWR)) loam_poll(self);
    }
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    return NULL;
}

static int take_an_untagged_signal_late(void *arg) {
    struct fixture *f = arg;
    sigaction(SIGPWR, &(struct sigaction){.sa_handler = count_plainly}, NULL);
    assert_int_equal(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}), 0);
    open_scanned(f, "");
    pthread_t thread = start_thread(poll_with_the_signal_blocked, f);
    await_turn(&turn, 1);
    loam_collect(f->self, LOAM_FULL);
    pass_turn(&turn, 2);
    join_thread(f->self, thread);
    return handled;
}

static void a_signal_that_outlasts_its_stop_is_still_loams(struct fixture *f) {
    in_child(take_an_untagged_signal_late, f);
}

static void an_earlier_handler_gets_every_signal_but_loams(struct fixture *f) {
    const struct sigaction actions[] = {
        {.sa_handler = count_plainly},
        {.sa_sigaction = count_with_info, .sa_flags = SA_SIGINFO},
        {.sa_handler = SIG_IGN, .sa_flags = SA_SIGINFO},
        {.sa_handler = SIG_DFL, .sa_flags = SA_SIGINFO},
    };
    for (size_t i = 0; i < COUNT(actions); i++) {
        earlier = actions[i];
        in_child(share_the_signal, f);
    }
}

/* ---- A second copy of Loam ---- */

static struct {
    loam_heap *heap;
    __typeof__(loam_attach) *attach;
    __typeof__(loam_collect) *collect;
} copy;

static void load_second_copy(const char *options) {
    void *library = dlopen(SECOND_COPY, RTLD_NOW);
    assert_non_null(library);
    copy.heap = ((__typeof__(loam_heap_create) *)dlsym(library, "loam_heap_create"))(options);
    assert_non_null(copy.heap);
    copy.attach = (__typeof__(loam_attach) *)dlsym(library, "loam_attach");
    copy.collect = (__typeof__(loam_collect) *)dlsym(library, "loam_collect");
}

static int arrived, finished;

static void *use_both_copies(void *f) {
    loam_thread *first = attach_to(f).self, *second = copy.attach(copy.heap);
    int number = __atomic_fetch_add(&arrived, 1, __ATOMIC_RELEASE); /* pairs with await_turn() */
    await_turn(&arrived, 3);
    for (int i = 0; i < 20; i++) {
        if (number == 0) loam_collect(first, LOAM_FULL);
        if (number == 1) copy.collect(second, LOAM_FULL);
    }
    __atomic_fetch_add(&finished, 1, __ATOMIC_RELEASE); /* likewise */
    await_turn(&finished, 3);
    return NULL;
}

static int run_two_copies(void *arg) {
    struct fixture *f = arg;
    sigaction(SIGPWR, &(struct sigaction){.sa_sigaction = count_with_info, .sa_flags = SA_SIGINFO},
              NULL);
    open_scanned(f, "");
    load_second_copy(NULL);
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(use_both_copies, f);
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(f->self, threads[i]);
    assert_int_equal(handled, 0);
    assert_int_equal(raise(SIGPWR), 0);
    assert_int_equal(handled, 1);
    return 0;
}

static void two_copies_of_loam_share_the_signal(struct fixture *f) {
    in_child(run_two_copies, f);
}

/* Two threads collect in each copy, so that one waits for its lock. The rest only get in the way.
 */
enum { COLLECTORS = 4, RIVALS = COLLECTORS + 2, ROUNDS = 30 };

static const struct rivalry {
    const char *first, *second;
    bool collectors_use_both, first_polls;
} * rivalry;

static void *collect_second(void *second) {
    copy.collect(second, LOAM_FULL);
    return NULL;
}

static void *attach_to_second(void *unused) {
    (void)unused;
    return copy.attach(copy.heap);
}

static void *call_second(loam_thread *first, void *(*fn)(void *), void *arg) {
    return rivalry->first_polls ? loam_blocking(first, fn, arg) : fn(arg);
}

static void await_count(loam_thread *first, const int *count, int all) {
    while (__atomic_load_n(count, __ATOMIC_ACQUIRE) != all) /* pairs with each that adds to it */
        if (rivalry->first_polls) loam_poll(first);
}

static void *be_rival(void *f) {
    static int next;
    int number = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED); /* publishes nothing */
    bool both = rivalry->collectors_use_both || number >= COLLECTORS, in_second = number % 2;
    struct fixture own = both || !in_second ? attach_to(f) : (struct fixture){0};
    loam_thread *second = both || in_second ? call_second(own.self, attach_to_second, NULL) : NULL;
    node *volatile list = own.self ? new_list(&own, 100) : NULL;
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELEASE);
    await_count(own.self, &arrived, RIVALS);
    for (int i = 0; number < COLLECTORS && i < ROUNDS; i++) {
        if (in_second)
            call_second(own.self, collect_second, second);
        else
            loam_collect(own.self, LOAM_FULL);
    }
    if (number < COLLECTORS) __atomic_fetch_add(&finished, 1, __ATOMIC_RELEASE);
    await_count(own.self, &finished, COLLECTORS);
    if (list) assert_list(&own, list, 100);
    return NULL;
}

static int run_rivals(void *arg) {
    struct fixture *f = arg;
    open_scanned(f, rivalry->first);
    load_second_copy(rivalry->second);
    pthread_t threads[RIVALS];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(be_rival, f);
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(f->self, threads[i]);
    assert_true(stats_of(f).full_collections >= ROUNDS);
    return 0;
}

/* With `statics`, glibc's loader lock has the copies take turns to begin a stop. */
static void two_copies_of_loam_stop_the_same_threads(struct fixture *f) {
    static const struct rivalry cases[] = {{"", "", true, false},
                                           {"statics=off", "statics=off", true, false},
                                           {"statics=off", "statics=off", false, false},
                                           {"signals=off", "", true, true}};
    for (rivalry = cases; rivalry < cases + COUNT(cases); rivalry++) in_child(run_rivals, f);
}

static void *take_a_turn(void *unused) {
    pass_turn(&turn, 1);
    await_turn(&turn, 2);
    return unused;
}

static void *lie_dormant(void *f) {
    loam_thread *self = attach_to(f).self;
    loam_fiber_set_private(self, NULL, true);
    return loam_blocking(self, take_a_turn, NULL);
}

static void read_mask(loam_heap *heap, loam_collection what, void *mask) {
    (void)heap, (void)what;
    pthread_sigmask(SIG_BLOCK, NULL, mask);
}

static int collect_beside_a_dormant_thread(void *arg) {
    struct fixture *f = arg;
    open_exact(f, "pause=50ms");
    turn = 0;
    pthread_t thread = start_thread(lie_dormant, f);
    await_turn(&turn, 1);
    sigset_t in_stop, after;
    loam_on_marked(f->heap, read_mask, &in_stop);
    for (int i = 0; i < 3; i++) loam_collect(f->self, LOAM_FULL);
    read_mask(NULL, LOAM_FULL, &after);
    pass_turn(&turn, 2);
    join_thread(f->self, thread);
    assert_true(sigismember(&in_stop, SIGPWR));
    assert_false(sigismember(&after, SIGPWR));
    return 0;
}

/* The dormant thread may be waiting for the stop to end, where it could not answer that copy. */
static void no_copy_can_stop_a_stopper_that_keeps_a_thread_dormant(struct fixture *f) {
    in_child(collect_beside_a_dormant_thread, f);
}

/* ---- Threads that do not stop ---- */

static enum cause { BLOCKS, NEVER_POLLS, HANDLER_RESET } cause;
static int late_id;

/* It waits for a line on its standard input, which is the process's own standard error. */
static void *be_late(void *f) {
    struct fixture own = attach_to(f);
    sigset_t all;
    sigfillset(&all);
    pthread_setname_np(pthread_self(), "sluggard");
    if (cause == BLOCKS) pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (cause == HANDLER_RESET) (void)signal(SIGPWR, SIG_DFL);
    late_id = gettid();
    pass_turn(&turn, 1);
    static char line[512];
    assert_true(read(STDIN_FILENO, line, sizeof line - 1) > 0);
    loam_poll(own.self);
    return line;
}

static void pass_on(const char *message, void *unused) {
    (void)unused;
    assert_true(dprintf(STDERR_FILENO, "hook: %s", message) > 0);
}

static int wait_for_a_late_thread(void *arg) {
    static const char *const words[] = {"blocks the stop signal (SIGPWR)", "loam_poll", "replaced"};
    struct fixture *f = arg;
    int ends[2], errors = dup(STDERR_FILENO);
    assert_int_equal(pipe(ends), 0);
    dup2(ends[0], STDIN_FILENO);
    dup2(ends[1], STDERR_FILENO);
    open_scanned(f, cause == NEVER_POLLS ? "signals=off" : "verify");
    if (cause == HANDLER_RESET) loam_on_fault(f->heap, pass_on, NULL);
    pthread_t thread = start_thread(be_late, f);
    await_turn(&turn, 1);
    loam_collect(f->self, LOAM_FULL);
    dup2(errors, STDERR_FILENO);
    const char *said = join_thread(f->self, thread);
    char name[64];
    (void)snprintf(name, sizeof name, "thread %d \"sluggard\"", late_id);
    assert_mentions(said, name);
    assert_mentions(said, words[cause]);
    assert_mentions(said, cause == HANDLER_RESET ? "hook: " : "loam: ");
    return 0;
}

static void a_thread_that_does_not_stop_is_named_and_awaited(struct fixture *f) {
    for (cause = BLOCKS; cause <= HANDLER_RESET; cause++) in_child(wait_for_a_late_thread, f);
}

int main(void) {
    static const struct test tests[] = {
        TEST(an_earlier_handler_gets_every_signal_but_loams, DEFAULT),
        TEST(a_signal_that_outlasts_its_stop_is_still_loams, DEFAULT),
        TEST(two_copies_of_loam_share_the_signal, DEFAULT),
        TEST(two_copies_of_loam_stop_the_same_threads, DEFAULT),
        TEST(a_thread_that_does_not_stop_is_named_and_awaited, DEFAULT),
        TEST(no_copy_can_stop_a_stopper_that_keeps_a_thread_dormant, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
