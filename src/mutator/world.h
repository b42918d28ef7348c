/* The threads attached to a heap, the heap lock, and how the world stops.
 *
 * A thread is running or parked. A parked thread has put its registers on its stack, noted where
 * that ends, and touches no reference. Threads park to poll, to wait for the heap lock, to block,
 * and in the stop signal's handler. Whoever stops the world holds the heap lock, and holds each
 * thread in its parked state until the stop ends.
 *
 * A thread whose stack has settled stays held after the stop. It is *dormant*, and later stops pass
 * it by, until it wants to run and rouses itself.
 *
 * A thread that waits parks in every heap that it is attached to, and one that stops a heap is
 * parked in the others meanwhile. So no two stops ever wait for each other. */
#pragma once

#include "heap/allocator.h"
#include "mutator/callout.h"
#include "mutator/fibers.h"
#include "mutator/stop_signal.h"
#include "os/os.h"

#include <signal.h>

enum { RUNNING = 0, PARKED = 1, HELD = 2 };

/* A thread that the system has suspended for a stop. It may have been about to park, so what it had
 * written for that is put back. */
struct outside_hold {
    bool held, interrupted;
    char *stack_pointer;
    const void *registers;
    struct os_suspension suspension;
};

struct loam_thread { // NOLINT(clang-analyzer-optin.performance.Padding): grouped by writer
    struct loam_fast_ fast;
    struct allocator allocator;
    loam_heap *heap;
    struct world *world; /* NULL once the heap is destroyed */
    struct vec log;      /* char *: granules of old cells written since the last stop */
    struct vec dying;    /* char *: under `refcount`, dead cells that it has yet to free */

    bool scrutinised; /* an option has to see each allocation and free that is not inline */

    int takes_left;  /* of cells out of line, before it reads the clock; see runtime/quiet.h */
    uint64_t looked; /* when that last sent it to the collector */

    volatile sig_atomic_t busy;     /* between thread_enter() and thread_leave() */
    volatile sig_atomic_t deferred; /* a stop signal came meanwhile */

    uint32_t state;
    /* It may be about to touch the world, which must not be freed yet. This stands apart from the
     * plain flags, which a compiler may read a word at a time. */
    bool waiting;
    /* Written before it parks: */
    char *stack_pointer;
    const void *registers; /* the stop signal's context, if that lies below `stack_pointer` */
    void *fake_stack;
    struct extent signal_stack;
    void *latest;     /* what its latest slow allocation made; no root */
    void *parker;     /* the call that will unpark it */
    bool made_large;  /* that allocation was of a large cell */
    bool interrupted; /* not at a collection point, so it may hold references anywhere */

    /* The stopping thread's: */
    bool unresponsive; /* it needed a signal last time */
    bool signalled;    /* in this stop */
    bool is_called; /* a signal is on its way, which may outlast the stop; the handler clears it */
    bool suspended; /* kept from running, even between stops */
    bool unwinding; /* exiting or cancelled, so its chain of locals may lead into dead frames */
    bool gone;      /* detached or dead; a new thread may take over its runs and its log */

    struct outside_hold outside;

    struct callout reaping;               /* it is going through `dying` */
    struct callout finalizing, exhausted; /* it is inside a finalizer, or the exhaustion hook */
    ptrdiff_t external; /* bytes that it has reported, and the heap has yet to count */

    int id;
    bool dormant;
    bool has_inner_stack; /* libgc's interface has been told of a stack inside its own */
    os_thread_ref pthread;
    void *tls;
    struct loam_fiber home;    /* its own stack */
    char *const *stack_bottom; /* NULL, or where the program keeps the top of its current stack */
    char *first_bottom;        /* what that was when the thread registered */
    loam_thread *next_heap;    /* the same OS thread's handle for another heap */
    LIST_ENTRY(loam_thread) link, awake_link;
};

/* Which of the caller's handles a call parks, and how. Its address marks them. */
struct parking {
    loam_thread *at_point;
    loam_thread *only;   /* NULL for all that are running */
    loam_thread *except; /* or NULL */
    void *(*fn)(void *);
    void *arg;
    char *stack_pointer;
    const void *context; /* of the stop signal, or NULL */
};

/* The thread that may stop the world, and what it has put aside of the program's. */
struct stopper {
    struct parking parking;
    int error, cancel_state;
};

struct world {
    struct lock lock;
    void *holder;          /* the thread pointer of whoever has the lock */
    uint64_t acquisitions; /* of the lock, ever */
    uint32_t waiters;      /* threads that want the lock */
    bool loader_lent;      /* that thread holds the loader's lock, which a stop so need not take */
    struct space *space;
    LIST_HEAD(, loam_thread) threads;
    loam_thread *next_for_cycle; /* where a cycle has come to in that list */
    /* Guards the next three and each thread's `dormant`. A stop holds it from end to end. */
    struct lock rousing;
    LIST_HEAD(, loam_thread) awake;
    size_t dormant_count;
    size_t barrier_granules; /* as the last stop left the threads' */
    struct fibers fibers;
    uint32_t arrivals;                  /* futex: a thread has parked for the stop */
    uint32_t restarts;                  /* futex: a stop has ended */
    uint32_t keepers;                   /* threads that its destruction has to wait for */
    void (*on_detach)(loam_heap *heap); /* called with the heap lock held */
    struct stopper stopper;
    /* Tells the program of a thread that keeps a stop waiting. */
    void (*warn)(loam_heap *heap, const char *message);
    bool stopped;
    bool holds_signal; /* the stopper has blocked the stop signal */
    bool suspends;     /* it has the turn to suspend threads from outside */
    bool barrier;      /* new threads run the write barrier */
    bool diverted;     /* new threads' stores go out of line */
    bool log_lost;     /* a store went unlogged, so only a whole collection is safe */
};

/* The calling thread's handles, chained by next_heap. */
extern OS_THREAD_LOCAL __attribute__((visibility("hidden"))) loam_thread *own_threads;

/* ---- Attaching: mutator/threads.c ---- */

/* The calling thread's handle, or NULL. */
static inline loam_thread *world_self(const struct world *world) {
    loam_thread *thread = own_threads;
    while (thread && PEEK(thread->world) != world) thread = thread->next_heap;
    return thread;
}

/* With the heap lock held: whether at least this many threads are attached. */
static inline bool world_has_threads(const struct world *world, size_t least) {
    for (const loam_thread *thread = LIST_FIRST(&world->threads); thread && least;
         thread = LIST_NEXT(thread, link))
        least -= !thread->gone;
    return !least;
}

/* Takes the heap lock. On failure the error is set. */
loam_thread *world_attach(struct world *world, loam_heap *heap);
void world_detach(loam_thread *self);

/* Guards the set of worlds against destruction, thread exit and fork. Its holder never sleeps for
 * a heap lock, since the holder of that may be about to fork. */
void worlds_lock(void);
bool worlds_try_lock(void);
void worlds_unlock(void);

/* Between these a world, which may be NULL in the first, is not destroyed. The caller may sleep for
 * its heap lock, but not for the worlds. */
void worlds_unlock_keeping(struct world *world);
void world_stop_keeping(struct world *world);

/* With the worlds locked: frees the threads. */
void world_destroy(struct world *world);

/* In a forked child, with the heap lock held: only the calling thread is left. */
void world_after_fork(struct world *world);

/* In a stop, once their runs and logs have been taken: frees the threads that are gone. */
void world_reap(struct world *world);

/* Whether a stack with this top lies inside the thread's own, rather than being it. */
static inline bool thread_is_inner_top(const loam_thread *thread, const char *top) {
    return extent_holds(thread->home.stack, top) && top < PEEK(thread->first_bottom);
}

/* The caller's own stack, or nothing while it is on a fiber. */
static inline struct extent thread_active_home(const loam_thread *self) {
    return self->home.suspended_at ? (struct extent){0} : self->home.stack;
}

/* Sends the thread's next allocation to the collector. */
static inline void thread_hide_runs(loam_thread *self) {
    self->fast.run_count = 0;
}

/* Shows the inline allocator the run table, after that may have grown. */
static inline void thread_publish_runs(loam_thread *self) {
    self->fast.runs = self->allocator.runs.items;
    self->fast.run_count = self->allocator.runs.count;
}

/* ---- Parking and stopping: mutator/stop.c ---- */

/* Parks, then sleeps for a lock. `at_point` is the caller's handle if this is a collection point
 * for its heap, and otherwise NULL. */
void lock_while_parked(struct lock *lock, loam_thread *at_point);

void world_await_lock(struct world *world, loam_thread *at_point);

static inline bool world_is_locked_by_caller(const struct world *world) {
    return PEEK(world->holder) == os_thread_pointer();
}

static inline void world_lock(struct world *world, loam_thread *at_point) {
    if (UNLIKELY(!lock_try(&world->lock))) CALL_WIPED(world_await_lock, world, at_point);
    POKE(world->acquisitions, world->acquisitions + 1);
    POKE(world->holder, os_thread_pointer());
}

static inline bool world_try_lock(struct world *world) {
    if (!lock_try_briefly(&world->lock)) return false;
    POKE(world->acquisitions, world->acquisitions + 1);
    POKE(world->holder, os_thread_pointer());
    return true;
}

static inline void world_unlock(struct world *world) {
    POKE(world->holder, NULL);
    lock_release(&world->lock);
}

/* Parks until no stop wants the calling thread. */
void thread_yield(loam_thread *at_point);

/* The same in the stop signal's handler, or later if the thread is busy. Returns whether any stop
 * wanted it. */
bool thread_answer_signal(const void *context);

/* Between these two the thread is not stopped. What they enclose is short, and never waits. */
ALWAYS_INLINE void thread_enter(loam_thread *self) {
    self->busy = 1;
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* with the stop signal's handler */
}

/* Returns whether the caller now has to call thread_yield(). */
ALWAYS_INLINE bool thread_leave_late(loam_thread *self) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* with the stop signal's handler */
    self->busy = 0;
    return self->deferred != 0;
}

ALWAYS_INLINE void thread_leave(loam_thread *self) {
    if (UNLIKELY(thread_leave_late(self))) thread_yield(NULL);
}

/* Runs `fn` parked, or running again inside such a call. Either may already be so. */
void *thread_call_parked(loam_thread *self, void *(*fn)(void *), void *arg);
void *thread_call_running(loam_thread *self, void *(*fn)(void *), void *arg);

void world_note_stopper(struct world *world, loam_thread *at_point);
void world_forget_stopper(struct world *world);

/* Between these two, the holder of the heap lock may stop the world. Its own stack can be scanned,
 * and it is parked in its other heaps. One function calls both, since its frame keeps every
 * register that may hold a reference. */
ALWAYS_INLINE void stopper_begin(struct world *world, loam_thread *at_point) {
    __builtin_unwind_init();
    world_note_stopper(world, at_point);
}

ALWAYS_INLINE void stopper_end(struct world *world) {
    world_forget_stopper(world);
    __asm__ volatile("" : : : "memory"); /* not a tail call */
}

/* With `rousing` locked: has stops attend to a dormant thread again, and lets it go. */
void thread_rouse(loam_thread *thread);

/* Between these, every other thread is held and all allocators are suspended. */
void world_stop(struct world *world);
void world_restart(struct world *world);

/* ---- Parking a thread from outside, where OS_SUSPENDS: mutator/outside.c ---- */

/* Holds a running thread, unless it is busy or has parked meanwhile. */
void thread_hold_from_outside(loam_thread *thread);

/* At the end of a stop. */
void world_release_from_outside(struct world *world);

/* ---- The inline fast paths across a stop: mutator/runs.c ---- */

/* At the start of a stop: takes from a thread every block that it cannot be allocating in. */
void thread_suspend_runs(loam_thread *thread);

/* At its end: gives back what was left, and has the barrier cover the cells that are now old. */
void thread_resume_runs(loam_thread *thread);

/* ---- The barrier's slow path: mutator/log.c ---- */

/* Logs the unlogged granules in a range that the thread has written. It must not be stopped. */
void thread_log(loam_thread *self, const void *start, const void *end);
void thread_log_slot(loam_thread *self, const void *slot);

/* An entry is the address of a granule, or that of a card plus one. */
enum { CARD = 64 * GRANULE };

static inline struct extent logged_extent(char *entry) {
    return (uintptr_t)entry & 1 ? (struct extent){entry - 1, entry - 1 + CARD}
                                : (struct extent){entry, entry + GRANULE};
}

/* In a stop: clears the unlogged bits that a race has set again for what is in the logs. */
void world_clear_logged(const struct world *world);

/* In a stop: sets the unlogged bits of what an entry names again. */
void unlog_again(struct space *space, char *entry);
