/* Which parts of which stacks are in use.
 *
 * A suspended fiber is in use from where it was suspended. A stopped thread may be anywhere: on its
 * own stack, on a fiber, in a signal handler, or on a coroutine that nobody declared. Whatever is
 * unknown is scanned whole, and nothing is read that is not known to be mapped. */
#include "mutator/roots.h"

#include "os/probe.h"

/* A function whose variables are on a fake stack keeps their address in its real frame. */
static void visit_frames(loam_tracer *tracer, const char *low, const char *high, void *fake_stack) {
    uintptr_t word;
    struct extent frame;
    tracer_visit(tracer, low, high);
    /* A fiber may outlast the thread whose fake stack it used. */
    if (!fake_stack || !os_peek(&word, fake_stack, sizeof word)) return;
    for (const loam_word_ *slot = (const loam_word_ *)round_up((uintptr_t)low, sizeof word);
         (const char *)(slot + 1) <= high; slot++)
        if (os_fake_frame(fake_stack, (void *)read_slot(slot), &frame))
            tracer_visit(tracer, frame.low, frame.high);
}

static const loam_fiber *fiber_at(const struct world *world, const char *address) {
    loam_fiber *fiber;
    LIST_FOREACH (fiber, &world->fibers, link)
        if (extent_holds(fiber->stack, address)) return fiber;
    return NULL;
}

/* The top of a stack that is not the thread's own. */
static char *foreign_stack_top(const loam_thread *thread) {
    const struct space *space = thread->world->space;
    char *in_use = thread->stack_pointer;
    if (extent_holds(thread->signal_stack, in_use)) return thread->signal_stack.high;
    const loam_fiber *fiber = fiber_at(thread->world, in_use);
    if (fiber) return fiber->stack.high;
    char *cell = cell_at(space, in_use);
    if (cell) return cell + block_of(space, cell)->cell_size;
    /* The thread may have been stopped between declaring a stack and switching to it. */
    char *declared = thread->stack_bottom ? PEEK(*thread->stack_bottom) : NULL;
    char *mapped = os_mapping_end(in_use);
    return declared > in_use && (declared <= mapped || !mapped) ? declared : mapped;
}

void thread_visit_stacks(const loam_thread *thread, loam_tracer *tracer) {
    const loam_fiber *home = &thread->home;
    char *in_use = thread->stack_pointer;
    bool handling = extent_holds(thread->signal_stack, in_use);
    if (extent_holds(home->stack, in_use)) {
        visit_frames(tracer, in_use, home->stack.high, thread->fake_stack);
        /* A coroutine's stack may be an array on this one, with live frames below it. */
        if (home->suspended_at && home->suspended_at < in_use)
            visit_frames(tracer, home->suspended_at, in_use, home->fake_stack);
        return;
    }
    visit_frames(tracer, in_use, foreign_stack_top(thread), thread->fake_stack);
    /* This also keeps a stack that is itself an object. */
    tracer_visit(tracer, &thread->stack_pointer, &thread->stack_pointer + 1);
    visit_frames(tracer,
                 home->suspended_at && !handling ? home->suspended_at
                                                 : os_stack_low_water(home->stack),
                 home->stack.high, home->suspended_at ? home->fake_stack : thread->fake_stack);
    if (!handling) return;
    /* The handler may have interrupted any fiber that is running. */
    loam_fiber *fiber;
    LIST_FOREACH (fiber, &thread->world->fibers, link)
        if (!fiber->suspended_at)
            visit_frames(tracer, os_stack_low_water(fiber->stack), fiber->stack.high,
                         thread->fake_stack);
}

void fiber_visit_stack(const loam_fiber *fiber, loam_tracer *tracer) {
    if (fiber->suspended_at)
        visit_frames(tracer, fiber->suspended_at, fiber->stack.high, fiber->fake_stack);
}

/* The fences keep each step whole for a stop by signal. In between, the locals are in both places,
 * or the stack is both suspended and running, which is harmless. */
static NOINLINE void swap_away(loam_thread *self, loam_fiber *fiber, void (*swap)(void *),
                               void *arg) {
    const struct world *world = self->world;
    fiber->fake_stack = os_fake_stack();
    fiber->suspended_at = __builtin_frame_address(0);
    fiber->locals = self->fast.locals;
    loam_unwind(self, NULL);
    swap(arg);
    loam_thread *now = world_self(world);
    /* A handle's block ends on the thread that runs the fiber then. */
    for (struct loam_local_ *local = fiber->locals; local && local->thread != now;
         local = local->outer)
        local->thread = now;
    loam_unwind(now, fiber->locals);
    fiber->locals = NULL;
    fiber->suspended_at = NULL;
}

/* Every register that may hold a reference is saved in this frame, above the callee's. */
NOINLINE void fiber_suspend(loam_thread *self, loam_fiber *fiber, void (*swap)(void *), void *arg) {
    __builtin_unwind_init();
    swap_away(self, fiber, swap, arg);
    __asm__ volatile("" : : : "memory"); /* not a tail call */
}
