/* A thread leaves frames that hold objects for another stack, and tells Loam little or nothing. A
 * collection comes while it is there. Every route is tried, from every kind of stack. */
#include "support/objects.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

#define ON_THE_REAL_STACK NOINLINE __attribute__((no_sanitize_address))

enum { LENGTH = 50, DETOUR_STACK = 128 * 1024, ORIGIN_STACK = 4 * DETOUR_STACK };

enum origin { OWN_STACK, FIBER, FIBER_BY_HAND, COROUTINE, ORIGINS };
enum route {
    HANDLER,
    DISARMING_HANDLER,
    CONTEXT,
    ENDING_CONTEXT,
    DECLARED_BY_HAND,
    BY_HAND,
    ROUTES
};

static struct {
    struct fixture own;
    enum origin origin;
    enum route route;
    bool inside;  /* the detour's stack is an array on the origin's */
    bool stopped; /* another thread collects */
    bool parks;   /* the detour suspends the origin, and the thread collects on a third stack */
    int turn;
    loam_fiber *fiber; /* the origin's */
    stack_t spare;
    ucontext_t outer, origin_context, before_detour, detour;
} trip;

/* A switch that leaves no trace of the C library's. */
void call_on_stack(void (*fn)(void), char *top);
#ifdef _WIN32
__asm__(".text\n"
        "call_on_stack:\n"
        "push %rbp; mov %rsp, %rbp; lea -32(%rdx), %rsp; call *%rcx; leave; ret\n");
#else
__asm__(".pushsection .text\n"
        ".p2align 2\n"
        "call_on_stack:\n"
#ifdef __x86_64__
        "push %rbp; mov %rsp, %rbp; mov %rsi, %rsp; call *%rdi; leave; ret\n"
#else
        "stp x29, x30, [sp, -16]!; mov x29, sp; mov sp, x1; blr x0\n"
        "mov sp, x29; ldp x29, x30, [sp], 16; ret\n"
#endif
        ".popsection");
#endif

static char *top_of(stack_t stack) {
    return (char *)(((uintptr_t)stack.ss_sp + stack.ss_size) & ~(uintptr_t)15);
}

static void collect_every_way_here(void) {
    collect_every_way(&trip.own);
}

static void collect_on(void *top) {
    call_on_stack(collect_every_way_here, top);
}

static void meet_collection(void) {
    if (trip.parks) {
        loam_fiber_switch(trip.own.self, trip.fiber, collect_on, top_of(trip.spare));
        return;
    }
    if (!trip.stopped) {
        loam_collect(trip.own.self, LOAM_FULL);
        return;
    }
    pass_turn(&trip.turn, 1);
    await_turn(&trip.turn, 2);
}

/* The stop signal is taken once the first function has returned, as setcontext() unblocks it. */
static void end_with_stop_pending(void) {
#ifdef __GLIBC__
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPWR);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    pass_turn(&trip.turn, 1);
    while (sigpending(&set) == 0 && !sigismember(&set, SIGPWR)) sched_yield();
#else /* the coroutines are the tests' own, and have no signal masks */
    meet_collection();
#endif
}

static void on_signal(int number) {
    (void)number;
    meet_collection();
}

static void prepare(ucontext_t *context, void (*fn)(void), stack_t stack, ucontext_t *next) {
    getcontext(context);
    context->uc_stack = stack;
    context->uc_link = next;
    makecontext(context, fn, 0);
}

/* It need not be the thread whose stack this lies in. */
static void *declare(void *arg) {
    const stack_t *stack = arg;
    return loam_fiber_new(attach_to(&trip.own).self, stack->ss_sp, stack->ss_size);
}

static void take_detour(stack_t stack) {
    if (trip.route >= DECLARED_BY_HAND) {
        loam_thread *self = trip.own.self;
        loam_fiber *fiber =
            trip.route == BY_HAND ? NULL : join_thread(self, start_thread(declare, &stack));
        call_on_stack(meet_collection, top_of(stack));
        loam_fiber_free(self, fiber);
        return;
    }
    if (trip.route >= CONTEXT) {
        prepare(&trip.detour, trip.route == CONTEXT ? meet_collection : end_with_stop_pending,
                stack, &trip.before_detour);
        swapcontext(&trip.before_detour, &trip.detour);
        if (trip.stopped) await_turn(&trip.turn, 2);
        return;
    }
    stack_t before, disarming = {stack.ss_sp, INT32_MIN /* SS_AUTODISARM */, stack.ss_size};
    /* Emulators do not know the flag. */
    if (trip.route == HANDLER || sigaltstack(&disarming, &before) != 0)
        assert_int_equal(sigaltstack(&stack, &before), 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    assert_int_equal(raise(SIGUSR1), 0);
    sigaltstack(&before, NULL);
}

/* The lists are many, since registers may keep a few. */
static ON_THE_REAL_STACK void hold_through_detour(stack_t stack) {
    node *volatile lists[32];
    for (size_t i = 0; i < COUNT(lists); i++) lists[i] = new_list(&trip.own, LENGTH);
    take_detour(stack);
    for (size_t i = 0; i < COUNT(lists); i++) assert_list(&trip.own, lists[i], LENGTH);
}

static ON_THE_REAL_STACK void run_origin(void) {
    char inner[DETOUR_STACK];
    char *elsewhere = calloc(1, DETOUR_STACK);
    hold_through_detour(
        (stack_t){.ss_sp = trip.inside ? inner : elsewhere, .ss_size = sizeof inner});
    free(elsewhere);
}

static void enter_origin(void *stack) {
    if (trip.origin == FIBER_BY_HAND) {
        call_on_stack(run_origin, top_of(*(stack_t *)stack));
        return;
    }
    prepare(&trip.origin_context, run_origin, *(stack_t *)stack, &trip.outer);
    swapcontext(&trip.outer, &trip.origin_context);
}

static void *travel(void *f) {
    trip.own = attach_to(f);
    if (trip.origin == OWN_STACK) {
        run_origin();
        return NULL;
    }
    stack_t stack = {.ss_sp = calloc(1, ORIGIN_STACK), .ss_size = ORIGIN_STACK};
    if (trip.origin == COROUTINE) {
        enter_origin(&stack);
    } else {
        trip.fiber = loam_fiber_new(trip.own.self, stack.ss_sp, stack.ss_size);
        loam_fiber_set_private(trip.own.self, trip.fiber, trip.parks);
        loam_fiber_switch(trip.own.self, NULL, enter_origin, &stack);
        loam_fiber_free(trip.own.self, trip.fiber);
    }
    free(stack.ss_sp);
    return NULL;
}

static void *collect_in_turn(void *f) {
    await_turn(&trip.turn, 1);
    loam_collect(attach_to(f).self, LOAM_FULL);
    pass_turn(&trip.turn, 2);
    return NULL;
}

/* Nothing shows that a thread has switched by hand to an array on the stack that it was on.
 * Only glibc has a makecontext() of its own, whose frames Loam knows. */
static bool leaves_no_trace(void) {
#ifdef __GLIBC__
    return trip.route == BY_HAND;
#else
    return trip.route == BY_HAND || trip.route >= CONTEXT;
#endif
}

static void open_for_route(struct fixture *f) {
    open_scanned(f, leaves_no_trace() && trip.inside ? "statics=off,whole-stacks" : "statics=off");
}

static void try_every_trip(struct fixture *f, bool stopped, bool on_first_thread) {
    need_signals();
    for (int number = 0; number < ORIGINS * ROUTES * 2; number++) {
        trip.origin = number % ORIGINS;
        trip.route = number / ORIGINS % ROUTES;
        trip.inside = number / (ORIGINS * ROUTES);
        trip.stopped = stopped;
        trip.parks = false;
        trip.turn = 0;
        /* That would suspend a coroutine that nobody declared, which is then no root. */
        if (trip.origin == COROUTINE && trip.route >= CONTEXT) continue;
        if (trip.route == ENDING_CONTEXT && !stopped) continue;
        /* One fiber has to be left for another through loam_fiber_switch(). */
        if (trip.route == DECLARED_BY_HAND && trip.origin != OWN_STACK && !trip.inside) continue;
        open_for_route(f);
        pthread_t collector = stopped ? start_thread(collect_in_turn, f) : 0;
        if (on_first_thread)
            travel(f);
        else
            join_thread(f->self, start_thread(travel, f));
        if (stopped) join_thread(f->self, collector);
    }
}

static void a_thread_that_collects_on_a_detour_keeps_its_frames(struct fixture *f) {
    try_every_trip(f, false, true);
    try_every_trip(f, false, false);
}

static void a_thread_that_is_stopped_on_a_detour_keeps_its_frames(struct fixture *f) {
    try_every_trip(f, true, true);
    try_every_trip(f, true, false);
}

/* It is private, so later collections scan it as it was when it settled. */
static void a_fiber_that_is_suspended_on_a_detour_keeps_its_frames(struct fixture *f) {
    trip.spare = (stack_t){.ss_sp = calloc(1, DETOUR_STACK), .ss_size = DETOUR_STACK};
    trip.inside = trip.parks = true;
    trip.stopped = false;
    for (int number = 0; number < 4; number++) {
        trip.origin = number % 2 ? FIBER : FIBER_BY_HAND;
        trip.route = number / 2 ? CONTEXT : BY_HAND;
        open_for_route(f);
        loam_fiber_new(f->self, trip.spare.ss_sp, trip.spare.ss_size);
        travel(f);
        close_heap(f);
    }
    free(trip.spare.ss_sp);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_thread_that_collects_on_a_detour_keeps_its_frames, DEFAULT),
        TEST(a_thread_that_is_stopped_on_a_detour_keeps_its_frames, DEFAULT),
        TEST(a_fiber_that_is_suspended_on_a_detour_keeps_its_frames, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
