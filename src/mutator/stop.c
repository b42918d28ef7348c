/* Parking, and stopping the world.
 *
 * A thread stores its state and then reads `stop_wanted`; the stopper stores `stop_wanted` and then
 * reads the state. All four are sequentially consistent, so one of them sees the other. The state
 * also publishes what the thread wrote to the heap, and what the stop did.
 *
 * A second copy of Loam in the process may be stopping the same threads. One that is parked here
 * cannot answer it, and neither can the stopper. So a wait for a lock is broken off to take the
 * signal, and a stop that cannot be completed gives way. */
#include "mutator/world.h"

#include "os/os.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define SHARED_LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define SHARED_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

#define GRACE (30 * MICROSECOND)  /* for a thread to answer before it is signalled */
#define RESEND (20 * MILLISECOND) /* which finds out about a thread that died meanwhile */

/* Between looks for another copy's signal. A timer that is shorter than the kernel's tick costs
 * more to set. */
#define LOOK (5 * MILLISECOND)

/* With no thread arriving, a tenth of a second: longer than a scheduler leaves one waiting. */
enum { RESENDS_BEFORE_GIVING_WAY = 5 };

/* Three seconds, counted in waits so that time spent under SIGSTOP or a debugger is left out. */
enum { RESENDS_BEFORE_WARNING = 150 };

static bool change_state(loam_thread *thread, uint32_t from, uint32_t to) {
    return __atomic_compare_exchange_n(&thread->state, &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

static void note_stack(loam_thread *thread, const struct parking *parking) {
    char *interrupted = parking->context ? os_interrupted_stack(parking->context) : NULL;
    char *stack_pointer = interrupted ? interrupted : parking->stack_pointer;
    thread->stack_pointer = stack_pointer;
    thread->registers = interrupted ? parking->context : NULL;
    thread->fake_stack = os_fake_stack();
    thread->signal_stack = extent_holds(thread->home.stack, stack_pointer)
                               ? (struct extent){0}
                               : os_active_signal_stack();
}

static void become_parked(loam_thread *thread) {
    SHARED_STORE(thread->waiting, true);
    SHARED_STORE(thread->state, PARKED);
    if (SHARED_LOAD(thread->fast.stop_wanted)) {
        __atomic_fetch_add(&thread->world->arrivals, 1, __ATOMIC_SEQ_CST);
        os_wake(&thread->world->arrivals, 1);
    }
    SHARED_STORE(thread->waiting, false);
}

static void let_go(loam_thread *thread) {
    SHARED_STORE(thread->state, PARKED);
    SHARED_STORE(thread->fast.stop_wanted, 0);
}

void thread_rouse(loam_thread *thread) {
    struct world *world = thread->world;
    if (!thread->dormant) return;
    SHARED_STORE(thread->dormant, false);
    world->dormant_count--;
    LIST_INSERT_HEAD(&world->awake, thread, awake_link);
    if (thread->fast.barrier_granules) thread->fast.barrier_granules = world->barrier_granules;
    if (!PEEK(thread->suspended)) let_go(thread);
}

/* The stopper wakes two threads, and each of those two more: waking all at once can cost the waker
 * its processor for a long time. */
static void await_restart(loam_thread *thread) {
    SHARED_STORE(thread->waiting, true);
    if (SHARED_LOAD(thread->fast.stop_wanted)) {
        uint32_t *restarts = &thread->world->restarts;
        for (uint32_t seen = SHARED_LOAD(*restarts); SHARED_LOAD(thread->fast.stop_wanted);
             seen = SHARED_LOAD(*restarts)) {
            if (SHARED_LOAD(thread->dormant)) {
                lock_acquire(&thread->world->rousing);
                thread_rouse(thread);
                lock_release(&thread->world->rousing);
                continue;
            }
            os_wait(restarts, seen, NEVER);
            if (SHARED_LOAD(*restarts) != seen) os_wake(restarts, 2);
        }
    }
    SHARED_STORE(thread->waiting, false);
}

static void park(struct parking *parking) {
    for (loam_thread *thread = own_threads; thread; thread = thread->next_heap) {
        if (thread->parker || thread == parking->except ||
            (parking->only && thread != parking->only))
            continue;
        thread->parker = parking;
        thread->interrupted = thread != parking->at_point;
        note_stack(thread, parking);
        become_parked(thread);
    }
}

static void wait_parked(struct parking *parking);

static void *await_restart_of(void *thread) {
    await_restart(thread);
    return NULL;
}

/* All of the handles resume together: while one waits for its stop, the others stay parked. */
static void unpark(const struct parking *parking) {
    for (;;) {
        loam_thread *wanted = own_threads;
        while (wanted && (wanted->parker != parking || (!SHARED_LOAD(wanted->fast.stop_wanted) &&
                                                        change_state(wanted, PARKED, RUNNING))))
            wanted = wanted->next_heap;
        if (!wanted) break;
        for (loam_thread *thread = own_threads; thread != wanted; thread = thread->next_heap)
            if (thread->parker == parking) become_parked(thread);
        if (parking->only && own_threads->next_heap) /* it is still running in its other heaps */
            wait_parked(&(struct parking){.fn = await_restart_of, .arg = wanted});
        else
            await_restart(wanted);
    }
    for (loam_thread *thread = own_threads; thread; thread = thread->next_heap) {
        if (thread->parker != parking) continue;
        thread->parker = NULL;
        if (fiber_is_settled(&thread->home)) fiber_unsettle(&thread->home);
    }
}

/* Changes the handles' states with the stop signal deferred. */
static void transition(struct parking *parking, bool to_parked) {
    loam_thread *first = own_threads;
    if (!first) return;
    sig_atomic_t was_busy = first->busy;
    thread_enter(first);
    if (to_parked)
        park(parking);
    else
        unpark(parking);
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* with the handler */
    first->busy = was_busy;
}

static bool is_wanted(void) {
    bool wanted = false;
    for (loam_thread *thread = own_threads; thread; thread = thread->next_heap) {
        thread->deferred = 0;
        __atomic_signal_fence(__ATOMIC_SEQ_CST); /* with the handler */
        wanted |= !thread->parker && SHARED_LOAD(thread->fast.stop_wanted);
    }
    return wanted;
}

static NOINLINE void *run_parked(struct parking *parking) {
    parking->stack_pointer = __builtin_frame_address(0);
    transition(parking, true);
    if (parking->only && is_wanted()) thread_yield(NULL); /* a signal for another heap */
    void *result = parking->fn ? parking->fn(parking->arg) : NULL;
    transition(parking, false);
    return result;
}

/* Every register that may hold a reference is saved in this frame, above the callee's. */
static NOINLINE void *call_parked(void *parking) {
    __builtin_unwind_init();
    void *result = run_parked(parking);
    __asm__ volatile("" : : : "memory"); /* not a tail call */
    return result;
}

static void wait_parked(struct parking *parking) {
    os_call_quietly(call_parked, parking);
}

static void yield_while_wanted(loam_thread *at_point) {
    while (is_wanted()) wait_parked(&(struct parking){.at_point = at_point});
}

void thread_yield(loam_thread *at_point) {
    if (is_wanted()) CALL_WIPED(yield_while_wanted, at_point);
}

struct acquisition {
    struct lock *lock;
    bool done;
};

/* The lock's holder may have been stopped by another copy, which now waits for this thread. A
 * suspended thread would go on holding the lock that resuming it needs. */
static void *acquire(void *arg) {
    struct acquisition *acquisition = arg;
    while (lock_acquire_unless(acquisition->lock, os_interrupt_is_pending, LOOK)) {
        loam_thread *thread = own_threads;
        while (thread && !PEEK(thread->suspended)) thread = thread->next_heap;
        acquisition->done = !thread;
        if (!thread) break;
        lock_release(acquisition->lock);
        await_restart(thread);
    }
    return NULL;
}

void lock_while_parked(struct lock *lock, loam_thread *at_point) {
    struct acquisition acquisition = {lock, !is_wanted() && lock_try_briefly(lock)};
    while (!acquisition.done)
        wait_parked(&(struct parking){.at_point = at_point, .fn = acquire, .arg = &acquisition});
}

/* A stopper takes the heap lock and then the loader's. A thread that allocates in a callback of
 * dl_iterate_phdr() takes them in the other order, but while it waits no library can come or go. */
void world_await_lock(struct world *world, loam_thread *at_point) {
    bool lends = os_caller_holds_loader();
    __atomic_fetch_add(&world->waiters, 1, __ATOMIC_RELAXED);                 /* only a hint */
    if (lends) __atomic_store_n(&world->loader_lent, true, __ATOMIC_RELEASE); /* os_lock_loader() */
    lock_while_parked(&world->lock, at_point);
    if (lends) POKE(world->loader_lent, false); /* the heap lock publishes it */
    __atomic_fetch_sub(&world->waiters, 1, __ATOMIC_RELAXED);
}

struct blocking_call {
    struct parking parking;
    void *(*fn)(void *);
    void *arg;
};

static void resume_unwinding(void *parking) {
    transition(parking, false);
    thread_yield(NULL);
}

/* A thread that is cancelled or exits in the call goes on to run the program's cleanup handlers. */
static void *run_blocking(void *arg) {
    struct blocking_call *call = arg;
    return os_call_with_cleanup(call->fn, call->arg, resume_unwinding, &call->parking);
}

static void *park_and_call(loam_thread *self, void *(*fn)(void *), void *arg) {
    struct blocking_call call = {
        {.at_point = self, .only = self, .fn = run_blocking, .arg = &call}, fn, arg};
    void *result = call_parked(&call.parking);
    thread_yield(NULL); /* `result` may be a reference */
    return result;
}

void *thread_call_parked(loam_thread *self, void *(*fn)(void *), void *arg) {
    return self->parker ? fn(arg) : (void *)CALL_LIGHTLY_WIPED(park_and_call, self, fn, arg);
}

void *thread_call_running(loam_thread *self, void *(*fn)(void *), void *arg) {
    struct parking *parking = self->parker;
    if (!parking) return fn(arg);
    transition(parking, false);
    thread_yield(NULL);
    void *result = fn(arg);
    transition(parking, true);
    thread_yield(NULL); /* a signal for another heap */
    return result;
}

/* Addresses that a collection leaves below the stack pointer would turn up in later frames. */
static NOINLINE void scrub_stack(void) {
    char below[3 * KIB];
    memset(below, 0, sizeof below);
    __asm__ volatile("" : : "r"(below) : "memory"); /* so that the stores are made */
}

NOINLINE void world_note_stopper(struct world *world, loam_thread *at_point) {
    struct stopper *stopper = &world->stopper;
    loam_thread *self = world_self(world);
    *stopper = (struct stopper){
        {.at_point = at_point, .except = self, .stack_pointer = __builtin_frame_address(0)},
        .error = errno};
    stopper->cancel_state = os_defer_cancel();
    transition(&stopper->parking, true);
    if (self && !self->parker) {
        self->interrupted = self != at_point;
        note_stack(self, &stopper->parking);
    }
}

void world_forget_stopper(struct world *world) {
    struct stopper *stopper = &world->stopper;
    transition(&stopper->parking, false);
    os_restore_cancel(stopper->cancel_state);
    scrub_stack();
    thread_yield(NULL);
    errno = stopper->error;
}

/* The kernel has saved the registers on this stack, above the handler's frame. */
bool thread_answer_signal(const void *context) {
    bool busy = false, wanted = false;
    for (loam_thread *thread = own_threads; thread; thread = thread->next_heap) {
        if (thread->busy) thread->deferred = 1;
        busy |= thread->busy != 0;
        wanted |= SHARED_LOAD(thread->fast.stop_wanted) != 0;
        wanted |= __atomic_exchange_n(&thread->is_called, false, __ATOMIC_SEQ_CST);
    }
    while (!busy && is_wanted()) call_parked(&(struct parking){.context = context});
    return wanted;
}

static void send_signal(loam_thread *thread) {
    thread->signalled = true;
    if (OS_SUSPENDS) {
        thread_hold_from_outside(thread);
        return;
    }
    SHARED_STORE(thread->is_called, true);
    enum interrupt_outcome outcome = os_interrupt(thread->id);
    if (outcome != INTERRUPT_SENT) SHARED_STORE(thread->is_called, false);
    if (outcome == THREAD_IS_GONE) thread->gone = true;
}

static bool is_awaited(const loam_thread *thread, const loam_thread *self) {
    return thread != self && !thread->gone && !(SHARED_LOAD(thread->state) & HELD);
}

/* Holds the threads that have parked, and returns whether that is all of them. */
static bool hold_parked(struct world *world, const loam_thread *self, bool grace, bool resend) {
    bool all = true;
    loam_thread *thread;
    LIST_FOREACH (thread, &world->awake, awake_link) {
        if (!is_awaited(thread, self) || change_state(thread, PARKED, PARKED | HELD)) continue;
        if (world->space->config->signals &&
            (resend || (!thread->signalled && (!grace || thread->unresponsive))))
            send_signal(thread);
        all &= !is_awaited(thread, self);
    }
    return all;
}

NOINLINE void warn_of_late_thread(const loam_thread *thread) {
    char name[20], text[200];
    os_thread_name(thread->id, name, sizeof name);
    size_t used = (size_t)snprintf(
        text, sizeof text, "a collection is waiting for thread %d \"%s\": ", thread->id, name);
    if (thread->world->space->config->signals)
        os_explain_silence(thread->id, text + used, sizeof text - used);
    else
        snprintf(text + used, sizeof text - used,
                 "under signals=off it has to call loam_poll() or loam_blocking()");
    thread->world->warn(thread->heap, text);
}

/* Over all the attempts at one stop. */
struct patience {
    unsigned attempts;
    unsigned waited, most_silence; /* in resends */
};

static void count_resend(struct world *world, const loam_thread *self, struct patience *patience) {
    const loam_thread *thread;
    if (++patience->waited != RESENDS_BEFORE_WARNING) return;
    LIST_FOREACH (thread, &world->awake, awake_link)
        if (is_awaited(thread, self)) warn_of_late_thread(thread);
}

/* Returns false if the rest seem to be waiting for another stopper. */
static bool await_others(struct world *world, const loam_thread *self, struct patience *patience) {
    unsigned silence = 0;
    for (uint64_t start = os_now(), sent = start, now = start;; now = os_now()) {
        uint32_t seen = SHARED_LOAD(world->arrivals);
        bool grace = now - start < GRACE, resend = now - sent >= RESEND;
        if (hold_parked(world, self, grace, resend)) return true;
        if (grace) {
            os_spin();
            continue;
        }
        if (resend) sent = now;
        if (resend) count_resend(world, self, patience);
        os_wait(&world->arrivals, seen, LOOK);
        if (SHARED_LOAD(world->arrivals) != seen) {
            silence = 0;
        } else if (world->holds_signal && os_interrupt_is_pending()) {
            return false;
        } else if (resend && ++silence == patience->most_silence) {
            patience->most_silence *= 2; /* or they are only slow */
            return false;
        }
    }
}

/* The stopper keeps the signal off if any thread may wait for it, as a dormant one does to rouse
 * itself. Otherwise it could be stopped by a copy that then waits for that thread. */
static bool try_to_stop(struct world *world, const loam_thread *self, struct patience *patience) {
    loam_thread *thread;
    bool others = false;
    if (!world->stopped) lock_acquire(&world->rousing);
    LIST_FOREACH (thread, &world->awake, awake_link) {
        if (!patience->attempts) thread->signalled = false;
        others |= thread != self && !thread->gone;
    }
    if ((others || world->dormant_count) && !world->holds_signal)
        world->holds_signal = os_hold_interrupts();
    LIST_FOREACH (thread, &world->awake, awake_link)
        if (thread != self && !thread->gone) SHARED_STORE(thread->fast.stop_wanted, 1);
    if (patience->attempts++) hold_parked(world, self, false, true);
    return !others || await_others(world, self, patience);
}

static void wake_parked(struct world *world, bool any) {
    __atomic_fetch_add(&world->restarts, 1, __ATOMIC_SEQ_CST); /* pairs with await_restart() */
    if (any) os_wake(&world->restarts, 2);
    if (world->holds_signal) os_allow_interrupts();
    world->holds_signal = false;
}

/* Calls the stop off, and rests for a random time, so that one of two stoppers comes first. The
 * rest grows with the wait, in case it was too short for the threads to be scheduled. */
static void give_way(struct world *world, const loam_thread *self,
                     const struct patience *patience) {
    uint64_t longest = LOOK * patience->most_silence / RESENDS_BEFORE_GIVING_WAY;
    loam_thread *thread;
    if (OS_SUSPENDS) world_release_from_outside(world);
    LIST_FOREACH (thread, &world->awake, awake_link) {
        if (thread == self || thread->gone || thread->suspended) continue;
        if (SHARED_LOAD(thread->state) & HELD)
            let_go(thread);
        else
            SHARED_STORE(thread->fast.stop_wanted, 0);
    }
    lock_release(&world->rousing);
    wake_parked(world, true);
    os_wait(&(uint32_t){0}, 0, (os_now() * UINT64_C(0x9e3779b97f4a7c15) >> 24) % longest);
}

void world_stop(struct world *world) {
    loam_thread *self = world_self(world), *thread;
    struct patience patience = {.most_silence = RESENDS_BEFORE_GIVING_WAY};
    while (!try_to_stop(world, self, &patience)) give_way(world, self, &patience);
    POKE(world->stopped, true);
    world->fibers.stops++;
    if (world->space->checker) blocks_allow_freed(world->space, true);
    LIST_FOREACH (thread, &world->awake, awake_link) {
        thread->unwinding = !thread->gone && os_is_exiting(thread->pthread);
        thread->unresponsive = thread->signalled && thread->interrupted && !thread->unresponsive;
        thread_suspend_runs(thread);
        if (!thread->gone) fibers_note_occupied(&world->fibers, thread->stack_pointer);
    }
    fibers_take_woken(&world->fibers);
}

/* It may be waiting for this stop to end already. Then it is woken like the others, and finds out.
 */
static void make_dormant(loam_thread *thread) {
    LIST_REMOVE(thread, awake_link);
    thread->world->dormant_count++;
    SHARED_STORE(thread->dormant, true);
}

void world_restart(struct world *world) {
    loam_thread *thread;
    bool held = false, was_stopped = world->stopped;
    if (world->space->checker) blocks_allow_freed(world->space, false);
    world_reap(world);
    LIST_FOREACH (thread, &world->awake, awake_link) thread_resume_runs(thread);
    world->barrier_granules = world->space->covered / GRANULE;
    POKE(world->stopped, false);
    if (OS_SUSPENDS) world_release_from_outside(world);
    for (loam_thread *next = LIST_FIRST(&world->awake); (thread = next);) {
        next = LIST_NEXT(thread, awake_link);
        if (thread->gone || thread->suspended || !(SHARED_LOAD(thread->state) & HELD)) continue;
        if (fiber_is_settled(&thread->home) && !thread->interrupted)
            make_dormant(thread);
        else
            let_go(thread);
        held = true;
    }
    if (was_stopped) lock_release(&world->rousing);
    wake_parked(world, held);
}
