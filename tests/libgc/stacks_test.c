/* The program's stacks: small ones, ones inside others, dead frames, and a thread that will not
 * stop.
 */
#include "../support/small_stack.h"
#include "isolate.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>

#if defined(__OPTIMIZE__) && !defined(SANITIZED)

static void count_finalized(void *object, void *count) {
    ++*(int *)count, (void)object;
}

static void *do_nothing(void *arg) {
    return arg;
}

static void use_everything(void) {
    static struct cell *volatile slots[N];
    static int finalized;
    fill(slots, N);
    for (int i = 0; i < 200; i++) GC_MALLOC(MIB / 8);
    GC_register_finalizer(GC_debug_malloc(8, GC_EXTRAS), count_finalized, &finalized, NULL, NULL);
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, do_nothing, NULL), 0);
    GC_pthread_join(thread, NULL);
    churn();
    GC_gcollect_and_unmap();
    GC_dump();
    assert_null(GC_MALLOC(SIZE_MAX / 2));
    assert_int_equal(lost(slots, N), 0);
}

/* The first allocation makes the heap, and reads the environment. */
static void no_call_takes_more_than_the_allowance(void) {
    setenv("GC_PRINT_STATS", "1", 1);
    setenv("GC_MARKERS", "many", 1);
    begin_capture();
    size_t taken = stack_taken_by(use_everything);
    end_capture();
    assert_in_range(taken, 1, STACK_ALLOWANCE);
}

static GC_hidden_pointer watched;

static NOINLINE void leave_dead_frame(void) {
    void *volatile copies[2048];
    copies[0] = GC_MALLOC_ATOMIC(64 << 10);
    watched = GC_HIDE_POINTER(copies[0]);
    GC_general_register_disappearing_link((void **)&watched, copies[0]);
    for (size_t i = 1; i < COUNT(copies); i++) copies[i] = copies[0];
}

static void a_dead_frame_keeps_nothing(void) {
    leave_dead_frame();
    GC_gcollect();
    assert_int_equal(watched, 0);

    GC_set_max_heap_size(16 * MIB);
    GC_set_warn_proc(GC_ignore_warn_proc);
    leave_dead_frame();
    GC_malloc_atomic(16 * MIB - (32 << 10));
    assert_int_equal(watched, 0);
}

#endif

/* A switch that leaves no trace on the stack. */
static NOINLINE void call_on(char *top, void (*fn)(void)) {
#ifdef __x86_64__
    __asm__ volatile("push %%rbx; mov %%rsp, %%rbx; mov %0, %%rsp; call *%1; mov %%rbx, %%rsp;"
                     "pop %%rbx"
                     : "+D"(top), "+S"(fn)
                     :
                     : "memory");
#else
    register char *first __asm__("x0") = top;
    register void (*second)(void) __asm__("x1") = fn;
    __asm__ volatile("stp x19, x30, [sp, #-16]!; mov x19, sp; mov sp, %0; blr %1; mov sp, x19;"
                     "ldp x19, x30, [sp], #16"
                     : "+r"(first), "+r"(second)
                     :
                     : "memory");
#endif
}

static NOINLINE __attribute__((no_sanitize_address)) void hold_while_on(char *top) {
    /* The compiler must assume that the call changes every register that a call may. */
    void (*volatile switcher)(char *, void (*)(void)) = call_on;
    struct cell *volatile slots[N];
    struct GC_stack_base own;
    fill(slots, N);
    void *handle = GC_get_my_stackbottom(&own);
    GC_set_stackbottom(handle, &(struct GC_stack_base){top});
    switcher(top, churn);
    GC_set_stackbottom(handle, &own);
    assert_int_equal(lost(slots, N), 0);
}

__attribute__((no_sanitize_address)) static void a_declared_stack_may_lie_inside_the_threads(void) {
    _Alignas(16) char inner[256 << 10];
    hold_while_on(inner + sizeof inner);
}

static void starting_keeps_a_pending_dlerror(void) {
    assert_null(dlopen("libnowhere.so", RTLD_NOW));
    GC_INIT();
    churn();
    assert_non_null(dlerror());
}

static sem_t deaf, warned;
static char warning[256];

static void keep_warning(char *format, GC_word argument) {
    assert_mentions(format, "%s");
    strncat(warning, (const char *)argument, sizeof warning - strlen(warning) - 1);
    sem_post(&warned);
}

#undef pthread_sigmask

static void *block_signals_until_warned(void *unused) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    sem_post(&deaf);
    while (sem_wait(&warned) != 0) continue;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return unused;
}

static void a_thread_that_blocks_the_stop_signal_is_named_in_a_warning(void) {
    pthread_t thread;
    GC_set_warn_proc(keep_warning);
    assert_int_equal(GC_pthread_create(&thread, NULL, block_signals_until_warned, NULL), 0);
    while (sem_wait(&deaf) != 0) continue;
    GC_gcollect();
    GC_pthread_join(thread, NULL);
    assert_mentions(warning, "waiting for thread");
    assert_mentions(warning, "the stop signal");
}

int main(void) {
    static const struct test tests[] = {
#if defined(__OPTIMIZE__) && !defined(SANITIZED)
        ONLY_LOAM_UNSTARTED(no_call_takes_more_than_the_allowance),
        ONLY_LOAM(a_dead_frame_keeps_nothing),
#endif
        ONLY_LOAM(a_declared_stack_may_lie_inside_the_threads),
        ONLY_LOAM_UNSTARTED(starting_keeps_a_pending_dlerror),
        ONLY_LOAM(a_thread_that_blocks_the_stop_signal_is_named_in_a_warning),
    };
    sem_init(&deaf, 0, 0);
    sem_init(&warned, 0, 0);
    return run_isolated(tests, COUNT(tests));
}
