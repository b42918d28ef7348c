/* Where no handler can run on an interrupted thread, the stopper does what the handler would. The
 * system's calls order every access here, since the thread does not run between them. */
#include "mutator/world.h"

#if OS_SUSPENDS

void thread_hold_from_outside(loam_thread *thread) {
    struct outside_hold *hold = &thread->outside;
    if (!thread->world->suspends) os_begin_suspending();
    thread->world->suspends = true;
    enum interrupt_outcome outcome = os_suspend(thread->id, &hold->suspension);
    if (outcome == THREAD_IS_GONE) thread->gone = true;
    if (outcome != INTERRUPT_SENT) return;
    bool running = PEEK(thread->state) == RUNNING;
    bool busy = thread->busy || (running && thread->parker); /* which is parking, or coming back */
    if (busy) thread->deferred = 1;
    if (busy || !running) {
        os_resume(&hold->suspension);
        return;
    }
    hold->held = true;
    hold->interrupted = thread->interrupted;
    hold->stack_pointer = thread->stack_pointer;
    hold->registers = thread->registers;
    thread->interrupted = true;
    thread->stack_pointer = os_interrupted_stack(&hold->suspension);
    thread->registers = &hold->suspension;
    POKE(thread->state, PARKED | HELD);
}

static void release(loam_thread *thread) {
    struct outside_hold *hold = &thread->outside;
    hold->held = false;
    thread->interrupted = hold->interrupted;
    thread->stack_pointer = hold->stack_pointer;
    thread->registers = hold->registers;
    POKE(thread->state, RUNNING);
    POKE(thread->fast.stop_wanted, 0);
    os_resume(&hold->suspension);
}

void world_release_from_outside(struct world *world) {
    loam_thread *thread;
    LIST_FOREACH (thread, &world->awake, awake_link)
        if (thread->outside.held && !thread->gone && !thread->suspended) release(thread);
    if (world->suspends) os_end_suspending();
    world->suspends = false;
}

#endif
