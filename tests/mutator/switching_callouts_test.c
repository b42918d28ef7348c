/* Hooks and finalizers that switch stacks are not re-entered on their own, wherever the other lies.
 * One that has left by a jump does not hold up those on another stack. */
#include "support/objects.h"

#include <ucontext.h>

enum { STACK_SIZE = 1024 * 1024, CALLS = 20 };

static struct {
    struct fixture f;
    void (*body)(void);
    char *other_stack;
    loam_fiber *fiber;  /* NULL if the other stack is not declared */
    loam_fiber *jumper; /* of a third stack */
    ucontext_t own, other, third;
    jmp_buf escape;
    size_t calls, depth, deepest;
} trip;

static void swap_in(void *unused) {
    (void)unused;
    swapcontext(&trip.own, &trip.other);
}

static void swap_out(void *unused) {
    (void)unused;
    swapcontext(&trip.other, &trip.own);
}

static void visit_other_stack(void) {
    if (trip.fiber)
        loam_fiber_switch(trip.f.self, NULL, swap_in, NULL);
    else
        swap_in(NULL);
}

static void allocate_slowly(void) {
    assert_non_null(loam_alloc(trip.f.self, LOAM_BYTES, 64 * KIB));
}

static void allocate_at_each_visit(void) {
    for (;;) {
        allocate_slowly();
        if (trip.fiber)
            loam_fiber_switch(trip.f.self, trip.fiber, swap_out, NULL);
        else
            swap_out(NULL);
    }
}

static void queue_finalizers(loam_finalizer_fn *fn) {
    for (int i = 0; i < CALLS; i++)
        assert_true(
            loam_set_finalizer(trip.f.self, new_node(&trip.f, 0), fn, NULL, LOAM_UNORDERED));
    loam_collect(trip.f.self, LOAM_FULL);
}

static void switch_and_allocate(loam_thread *self, void *object, void *data) {
    (void)self, (void)object, (void)data;
    trip.calls++;
    if (++trip.depth > trip.deepest) trip.deepest = trip.depth;
    visit_other_stack();
    allocate_slowly();
    trip.depth--;
}

static void finalize_with_visits(void) {
    trip.fiber = loam_fiber_new(trip.f.self, trip.other_stack, STACK_SIZE);
    queue_finalizers(switch_and_allocate);
    allocate_slowly();
}

static void jump_the_first_time(loam_thread *self, void *object, void *data) {
    (void)object, (void)data;
    if (trip.calls++) return;
    loam_unwind(self, NULL);
    longjmp(trip.escape, 1);
}

static NOINLINE void finalize_from_deep(void) {
    char buffer[32 * 1024];
    loam_keep_alive(buffer);
    queue_finalizers(jump_the_first_time);
    allocate_slowly();
    loam_keep_alive(buffer);
}

static void jump_and_then_visit(void) {
    if (!setjmp(trip.escape)) finalize_from_deep();
    visit_other_stack();
}

static void make_coroutine(ucontext_t *context, char *stack, size_t size, void (*fn)(void)) {
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(context, fn, 0);
}

static void finalize_with_visits_to_an_array(void) {
    _Alignas(16) char inner[STACK_SIZE / 4];
    make_coroutine(&trip.other, inner, sizeof inner, allocate_at_each_visit);
    trip.fiber = loam_fiber_new(trip.f.self, inner, sizeof inner);
    queue_finalizers(switch_and_allocate);
    allocate_slowly();
    loam_fiber_free(trip.f.self, trip.fiber);
}

static void enter_third(void *unused) {
    (void)unused;
    swapcontext(&trip.own, &trip.third);
}

static void pass_on(void *unused) {
    (void)unused;
    swapcontext(&trip.third, &trip.other);
}

static void jump_and_pass_on(void) {
    if (!setjmp(trip.escape)) finalize_from_deep();
    loam_fiber_switch(trip.f.self, trip.jumper, pass_on, NULL);
}

/* The one that jumps has the upper half of the other stack. */
static void go_through_two_fibers(void) {
    enum { HALF = STACK_SIZE / 2 };
    make_coroutine(&trip.other, trip.other_stack, HALF, allocate_at_each_visit);
    make_coroutine(&trip.third, trip.other_stack + HALF, HALF, jump_and_pass_on);
    trip.fiber = loam_fiber_new(trip.f.self, trip.other_stack, HALF);
    trip.jumper = loam_fiber_new(trip.f.self, trip.other_stack + HALF, HALF);
    loam_fiber_switch(trip.f.self, NULL, enter_third, NULL);
}

static void *run_body(void *shared) {
    trip.f = attach_to(shared);
    make_coroutine(&trip.other, trip.other_stack, STACK_SIZE, allocate_at_each_visit);
    trip.body();
    loam_detach(trip.f.self);
    return NULL;
}

/* Once with the other stack below the thread's, and once above. */
static void run_both_ways(struct fixture *f, void (*body)(void)) {
    static _Alignas(4096) char stacks[2][STACK_SIZE];
    for (int own = 0; own < 2; own++) {
        open_exact(f, "finalize=auto");
        trip = (__typeof__(trip)){.body = body, .other_stack = stacks[!own]};
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stacks[own], STACK_SIZE);
        assert_int_equal(pthread_create(&thread, &attributes, run_body, f), 0);
        pthread_attr_destroy(&attributes);
        join_thread(f->self, thread);
        assert_int_equal(trip.calls, CALLS);
        assert_in_range(trip.deepest, 0, 1);
    }
}

static void a_finalizer_may_resume_a_fiber(struct fixture *f) {
    run_both_ways(f, finalize_with_visits);
}

static void that_fiber_may_be_an_array_on_its_stack(struct fixture *f) {
    run_both_ways(f, finalize_with_visits_to_an_array);
}

static void a_jump_on_one_fiber_holds_up_no_other(struct fixture *f) {
    run_both_ways(f, go_through_two_fibers);
}

static void a_jump_holds_up_no_coroutine(struct fixture *f) {
    run_both_ways(f, jump_and_then_visit);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_finalizer_may_resume_a_fiber, DEFAULT),
        TEST(that_fiber_may_be_an_array_on_its_stack, DEFAULT),
        TEST(a_jump_on_one_fiber_holds_up_no_other, DEFAULT),
        TEST(a_jump_holds_up_no_coroutine, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
