/* Which parts of which stacks are in use.
 *
 * A suspended fiber is in use from where it was suspended. A stopped thread may be anywhere: on its
 * own stack, on a fiber, in a signal handler, or on a coroutine that nobody declared. The last
 * three may be arrays on one of the first two, with live frames below them, so a stack that shows
 * any sign of that is scanned whole. A switch that was written by hand leaves no sign: its stack
 * has to be declared, or `whole-stacks` set.
 *
 * A thread in a handler or on such a coroutine is *astray*: nothing says where it left the stack
 * before, so each that it may have left is scanned whole. Nothing is read that is not known to be
 * mapped. */
#include "mutator/roots.h"

#include "os/os.h"

/* How many signal stacks, each entered from the one before, are followed. */
enum { MOST_HOPS = 8 };

struct scan {
    const struct world *world;
    loam_tracer *tracer;
    void *fake_stack;
    char *in_use;      /* on the stack that is being scanned */
    char *interrupted; /* where a signal came that led to that stack, or NULL */
    bool base_in_register;
};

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

static void visit_whole(const struct scan *scan, const loam_fiber *fiber, const char *high) {
    visit_frames(scan->tracer, os_stack_low_water(fiber->stack), high, scan->fake_stack);
}

static void visit_used_range(void *arg, char *low, char *high) {
    struct scan *scan = arg;
    const char *floor = scan->in_use - min_size((uintptr_t)scan->in_use - 1, 4 * GIB);
    visit_frames(scan->tracer, low, high, scan->fake_stack);
    for (struct stack_base base = {0}; !scan->interrupted; low = base.at + sizeof(void *)) {
        base = os_find_stack_base((struct extent){low, high}, floor, scan->in_use);
        if (!base.at) break;
        scan->interrupted = base.interrupted;
    }
}

/* `top` is what the program or the kernel says of it, or NULL. */
static void visit_undeclared(struct scan *scan, char *in_use, char *top) {
    const struct space *space = scan->world->space;
    char *cell = cell_at(space, in_use);
    scan->in_use = in_use;
    scan->interrupted = NULL;
    tracer_visit(scan->tracer, &scan->in_use, &scan->in_use + 1); /* it may itself be an object */
    if (cell)
        visit_used_range(scan, in_use, cell + cell_size_at(space, block_of(space, cell), cell));
    else
        os_each_used_range(in_use, top, visit_used_range, scan);
}

/* Whether the frames from `in_use` up may be those of a smaller stack inside the fiber's. A base is
 * harmless only if it has no room for a frame above it, or begins another stack that is declared.
 */
static bool may_be_nested(struct scan *scan, const loam_fiber *fiber, bool is_home, char *in_use) {
    struct extent rest = {in_use, fiber->stack.high};
    bool nested = scan->base_in_register || scan->world->space->config->whole_stacks;
    for (struct stack_base base; (base = os_find_stack_base(rest, fiber->stack.low, in_use)).at;
         rest.low = base.at + sizeof(void *)) {
        if (base.interrupted) {
            scan->interrupted = base.interrupted;
            return true;
        }
        if (nested || round_down((uintptr_t)rest.high, sizeof(void *)) - (uintptr_t)base.at <=
                          OS_BASE_BELOW_TOP)
            continue;
        const loam_fiber *owner = is_home ? fiber_at(&scan->world->fibers, base.at) : NULL;
        nested = !owner || extent_holds(owner->stack, in_use);
    }
    return nested;
}

/* Visits a stack that was left, or is being used, at `in_use`. Returns whether that is astray. A
 * coroutine inside a fiber that is running was entered from that fiber. */
static bool visit_declared(struct scan *scan, const loam_fiber *fiber, bool is_home, char *in_use) {
    if (!extent_holds(fiber->stack, in_use)) {
        visit_undeclared(scan, in_use, NULL);
        visit_whole(scan, fiber, fiber->stack.high);
        return true;
    }
    visit_frames(scan->tracer, in_use, fiber->stack.high, scan->fake_stack);
    if (!may_be_nested(scan, fiber, is_home, in_use)) return false;
    visit_whole(scan, fiber, in_use);
    return is_home || fiber->suspended_at || scan->interrupted;
}

/* Whether the program has told libgc's interface of a stack inside the thread's own. */
static bool has_declared_inner_stack(const loam_thread *thread) {
    return thread->stack_bottom && (PEEK(thread->has_inner_stack) ||
                                    thread_is_inner_top(thread, PEEK(*thread->stack_bottom)));
}

/* Visits what a thread that is astray may have come from, apart from its own stack. */
static void visit_origins(struct scan *scan, const loam_fiber *home) {
    for (int hops = 0; hops < MOST_HOPS && scan->interrupted; hops++) {
        if (extent_holds(home->stack, scan->interrupted) ||
            fiber_at(&scan->world->fibers, scan->interrupted))
            break;
        visit_undeclared(scan, scan->interrupted, NULL);
    }
    const struct fibers *fibers = &scan->world->fibers;
    for (size_t index = fibers->settled; index < fibers->all.count; index++) {
        const loam_fiber *fiber = fiber_numbered(fibers, index);
        if (!fiber->suspended_at) visit_whole(scan, fiber, fiber->stack.high);
    }
}

static void visit_registers(void *arg, char *start, char *end) {
    struct scan *scan = arg;
    visit_frames(scan->tracer, start, end, scan->fake_stack);
    if (OS_HAS_LINK_REGISTER && os_find_stack_base((struct extent){start, end}, start, start).at)
        scan->base_in_register = true;
}

/* The smallest stack that a thread is known to be on, or NULL. */
static const loam_fiber *stack_of(const loam_thread *thread) {
    const loam_fiber *home = &thread->home;
    const loam_fiber *fiber = fiber_at(&thread->world->fibers, thread->stack_pointer);
    if (!extent_holds(home->stack, thread->stack_pointer)) return fiber;
    return fiber && (home->suspended_at || fiber_is_inside(fiber, home)) ? fiber : home;
}

/* Visits the stack that a thread is on. Returns it, or NULL if the thread is astray. */
static const loam_fiber *visit_current(struct scan *scan, const loam_thread *thread) {
    const loam_fiber *home = &thread->home, *fiber = stack_of(thread);
    char *in_use = thread->stack_pointer;
    if (fiber == home && has_declared_inner_stack(thread)) return NULL;
    if (fiber) return visit_declared(scan, fiber, fiber == home, in_use) ? NULL : fiber;
    /* The thread may have been stopped between declaring a stack and switching to it. */
    char *declared = thread->stack_bottom ? PEEK(*thread->stack_bottom) : NULL;
    bool handling = extent_holds(thread->signal_stack, in_use);
    visit_undeclared(scan, in_use, handling ? thread->signal_stack.high : declared);
    return NULL;
}

void thread_visit_stacks(const loam_thread *thread, loam_tracer *tracer) {
    const loam_fiber *home = &thread->home;
    struct scan scan = {.world = thread->world, .tracer = tracer, .fake_stack = thread->fake_stack};
    if (fiber_is_settled(home)) {
        tracer_visit(tracer, thread->stack_pointer, home->stack.high);
        return;
    }
    if (thread->registers) os_each_register_range(thread->registers, visit_registers, &scan);
    const loam_fiber *current = visit_current(&scan, thread);
    /* This keeps a stack that is itself an object. */
    if (current != home) tracer_visit(tracer, &thread->stack_pointer, &thread->stack_pointer + 1);
    bool astray = !current;
    if (home->suspended_at) scan.fake_stack = home->fake_stack;
    if (home->suspended_at) astray |= visit_declared(&scan, home, true, home->suspended_at);
    if (!current || (current != home && !home->suspended_at))
        visit_whole(&scan, home, home->stack.high);
    scan.fake_stack = thread->fake_stack;
    if (astray) visit_origins(&scan, home);
}

struct extent thread_latest_frames(const loam_thread *thread) {
    enum { DEEPER_THAN_A_SIGNAL_AND_MALLOC = 16 * 1024 };
    if (!thread->interrupted) return (struct extent){0};
    return (struct extent){thread->registers ? (char *)thread->registers : thread->stack_pointer,
                           thread->stack_pointer + DEEPER_THAN_A_SIGNAL_AND_MALLOC};
}

/* The first case reads nothing of the world, so it will do beside the program. */
void fiber_visit_stack(const struct world *world, const loam_fiber *fiber, loam_tracer *tracer) {
    struct scan scan = {.world = world, .tracer = tracer, .fake_stack = fiber->fake_stack};
    if (fiber_is_settled(fiber))
        tracer_visit(tracer, fiber->settled_from, fiber->stack.high);
    else if (fiber->suspended_at)
        visit_declared(&scan, fiber, false, fiber->suspended_at);
    else if (fiber->has_inner_stack)
        visit_whole(&scan, fiber, fiber->stack.high);
}

bool fiber_fix_extent(const struct world *world, loam_fiber *fiber) {
    char *in_use = fiber->suspended_at;
    if (!extent_holds(fiber->stack, in_use) || fiber->fake_stack) return false;
    bool whole = may_be_nested(&(struct scan){.world = world}, fiber, false, in_use);
    fiber->settled_from = whole ? os_stack_low_water(fiber->stack) : in_use;
    return true;
}

bool thread_is_plain(const loam_thread *thread) {
    const loam_fiber *home = &thread->home;
    return stack_of(thread) == home && !home->suspended_at && !thread->fake_stack &&
           !has_declared_inner_stack(thread) &&
           !may_be_nested(&(struct scan){.world = thread->world}, home, true,
                          thread->stack_pointer);
}

/* A callout goes with its stack. */
static NOINLINE void swap_with_callouts(loam_thread *self, const loam_fiber *fiber,
                                        void (*swap)(void *), void *arg) {
    struct world *world = self->world;
    struct extent home = fiber == &self->home ? fiber->stack : (struct extent){0};
    struct callout exhausted = callout_suspend(&self->exhausted, home);
    struct callout finalizing = callout_suspend(&self->finalizing, home);
    struct callout reaping = callout_suspend(&self->reaping, home);
    swap(arg);
    loam_thread *now = world_self(world);
    if (exhausted.word) now->exhausted = exhausted;
    if (finalizing.word) now->finalizing = finalizing;
    if (reaping.word) now->reaping = reaping;
}

/* A stack that the program has started afresh is woken only as it is suspended again. */
static NOINLINE void swap_away(loam_thread *self, loam_fiber *fiber, void (*swap)(void *),
                               void *arg) {
    struct world *world = self->world;
    thread_enter(self);
    if (fiber_is_settled(fiber)) fiber_wake(&world->fibers, fiber);
    fiber->fake_stack = os_fake_stack();
    fiber->suspended_at = __builtin_frame_address(0);
    fiber->locals = self->fast.locals;
    loam_unwind(self, NULL);
    thread_leave(self);
    if (UNLIKELY(self->exhausted.word || self->finalizing.word || self->reaping.word))
        swap_with_callouts(self, fiber, swap, arg);
    else
        swap(arg);
    loam_thread *now = world_self(world);
    thread_enter(now);
    if (fiber_is_settled(fiber)) fiber_wake(&world->fibers, fiber);
    /* A handle's block ends on the thread that runs the fiber then. */
    for (struct loam_local_ *local = fiber->locals; local && local->thread != now;
         local = local->outer)
        local->thread = now;
    loam_unwind(now, fiber->locals);
    fiber->locals = NULL;
    fiber->suspended_at = NULL;
    thread_leave(now);
}

/* Every register that may hold a reference is saved in this frame, above the callee's. */
NOINLINE void fiber_suspend(loam_thread *self, loam_fiber *fiber, void (*swap)(void *), void *arg) {
    __builtin_unwind_init();
    swap_away(self, fiber, swap, arg);
    __asm__ volatile("" : : : "memory"); /* not a tail call */
}
