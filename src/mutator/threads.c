/* Attaching and detaching threads, and what becomes of them at exit, fork and a heap's end.
 *
 * Only an OS thread itself changes its chain of handles, so its signal handler can walk it. A heap
 * that is destroyed leaves other threads' handles behind, and they free them. */
#include "base/error.h"
#include "mutator/world.h"
#include "os/os.h"

OS_THREAD_LOCAL loam_thread *own_threads;

static struct lock worlds;
static os_key exit_key;
static bool has_exit_key;

void worlds_lock(void) {
    if (!lock_try(&worlds)) lock_while_parked(&worlds, NULL);
}

bool worlds_try_lock(void) {
    return lock_try_briefly(&worlds);
}

void worlds_unlock(void) {
    lock_release(&worlds);
}

void worlds_unlock_keeping(struct world *world) {
    if (world) __atomic_fetch_add(&world->keepers, 1, __ATOMIC_RELAXED); /* the lock publishes it */
    worlds_unlock();
}

void world_stop_keeping(struct world *world) {
    __atomic_fetch_sub(&world->keepers, 1, __ATOMIC_RELEASE); /* pairs with world_destroy() */
}

static void free_thread(loam_thread *thread) {
    vec_free(&thread->allocator.runs);
    vec_free(&thread->log);
    vec_free(&thread->dying);
    os_unmap(thread, sizeof *thread);
}

static void unchain(const loam_thread *thread) {
    loam_thread **link = &own_threads;
    while (*link != thread) link = &(*link)->next_heap;
    *link = thread->next_heap;
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* with the stop signal's handler */
}

static void free_orphans(void) {
    for (loam_thread *thread = own_threads, *next; thread; thread = next) {
        next = thread->next_heap;
        /* Pairs with world_destroy(), which is done with the handle by then. */
        if (__atomic_load_n(&thread->world, __ATOMIC_ACQUIRE)) continue;
        unchain(thread);
        free_thread(thread);
    }
}

void world_detach(loam_thread *self) {
    struct world *world = self->world;
    world_lock(world, NULL);
    unchain(self);
    self->gone = true;
    world->on_detach(self->heap);
    world_unlock(world);
}

static bool detach_from_one(void) {
    worlds_lock();
    free_orphans();
    struct world *world = own_threads ? own_threads->world : NULL;
    worlds_unlock_keeping(world);
    if (!world) return false;
    world_detach(own_threads);
    world_stop_keeping(world);
    return true;
}

/* Other destructors may still use the heap, so wait for their last round. A thread that attaches
 * even later dies attached, and the next stop finds out. */
static void detach_at_exit(void *round) {
    /* pthread_exit() or cancellation may have cut the blocks of handles short. */
    for (loam_thread *thread = own_threads; thread; thread = thread->next_heap)
        POKE(thread->fast.locals, NULL);
    if ((uintptr_t)round < OS_KEY_ROUNDS - 1 && os_set_key(exit_key, (char *)round + 1)) return;
    while (detach_from_one()) continue;
}

static void make_exit_key(void) {
    has_exit_key = os_make_key(&exit_key, detach_at_exit);
}

/* Taking over from a thread that is gone bounds the handles by the threads alive at once. */
static loam_thread *vacant_handle(struct world *world) {
    loam_thread *thread;
    LIST_FOREACH (thread, &world->threads, link)
        if (thread->gone) return thread;
    thread = os_map(sizeof *thread);
    if (!thread) return NULL;
    thread->allocator.space = world->space;
    LIST_INSERT_HEAD(&world->threads, thread, link);
    LIST_INSERT_HEAD(&world->awake, thread, awake_link);
    return thread;
}

loam_thread *world_attach(struct world *world, loam_heap *heap) {
    static os_once_flag once;
    const struct space *space = world->space;
    struct extent stack;
    free_orphans();
    os_once(&once, make_exit_key);
    if (!has_exit_key || !os_own_stack(&stack) ||
        (!os_key_value(exit_key) && !os_set_key(exit_key, (void *)1))) {
        set_error("cannot attach the thread: out of memory or of thread keys");
        return NULL;
    }
    void *tls = space->config->statics ? os_tls_self() : NULL;
    os_learn_frames();
    if (space->config->signals) os_accept_interrupts(thread_answer_signal);

    world_lock(world, NULL);
    if (!world->stopped) lock_acquire(&world->rousing);
    loam_thread *self = vacant_handle(world);
    if (self) {
        *self = (loam_thread){
            .fast = {.heap_start = (uintptr_t)space->start,
                     .barrier_granules = world->barrier ? space->covered / GRANULE : 0,
                     .unlogged = space->unlogged,
                     .diverted = world->diverted},
            .allocator = self->allocator,
            .log = self->log,
            .dying = self->dying,
            .link = self->link,
            .awake_link = self->awake_link,
            .heap = heap,
            .scrutinised = space->poisons || space->config->sites,
            .world = world,
            .id = os_thread_id(),
            .pthread = os_current_thread(),
            .tls = tls,
            .home = {.stack = stack},
            .next_heap = own_threads,
        };
        thread_publish_runs(self);
        __atomic_signal_fence(__ATOMIC_SEQ_CST); /* with the stop signal's handler */
        own_threads = self;
    }
    if (!world->stopped) lock_release(&world->rousing);
    world_unlock(world);
    if (!self) set_error("cannot attach the thread: out of memory");
    return self;
}

void world_reap(struct world *world) {
    for (loam_thread *thread = LIST_FIRST(&world->awake), *next; thread; thread = next) {
        next = LIST_NEXT(thread, awake_link);
        if (!thread->gone || thread->log.count || thread->dying.count) continue;
        if (world->next_for_cycle == thread) world->next_for_cycle = LIST_NEXT(thread, link);
        LIST_REMOVE(thread, awake_link);
        LIST_REMOVE(thread, link);
        free_thread(thread);
    }
}

static void rouse_all(struct world *world) {
    loam_thread *thread;
    lock_acquire(&world->rousing);
    LIST_FOREACH (thread, &world->threads, link) thread_rouse(thread);
    lock_release(&world->rousing);
}

void world_destroy(struct world *world) {
    while (__atomic_load_n(&world->keepers, __ATOMIC_ACQUIRE)) { /* with world_stop_keeping() */
        thread_yield(NULL); /* that thread may be waiting for a stop of another heap */
        os_yield();
    }
    if (!world->stopped) rouse_all(world);
    for (loam_thread *thread = LIST_FIRST(&world->threads), *next; thread; thread = next) {
        next = LIST_NEXT(thread, link);
        if (thread->gone) {
            free_thread(thread);
            continue;
        }
        /* It may not have left the last stop yet. Pairs with the stores in stop.c. */
        while (__atomic_load_n(&thread->waiting, __ATOMIC_SEQ_CST)) os_yield();
        vec_free(&thread->allocator.runs);
        vec_free(&thread->log);
        vec_free(&thread->dying);
        __atomic_store_n(&thread->world, NULL, __ATOMIC_RELEASE); /* pairs with free_orphans() */
    }
    free_orphans();
}

void world_after_fork(struct world *world) {
    loam_thread *self = world_self(world), *thread;
    if (self) self->id = os_thread_id();
    world->keepers = world->waiters = 0;
    world->loader_lent = false;
    /* Another thread may have been rousing itself. */
    if (!world->stopped) world->rousing = (struct lock){0};
    LIST_INIT(&world->awake);
    world->dormant_count = self && self->dormant;
    LIST_FOREACH (thread, &world->threads, link) {
        if (thread != self) thread->dormant = false;
        if (!thread->dormant) LIST_INSERT_HEAD(&world->awake, thread, awake_link);
        if (thread == self || thread->gone) continue;
        /* It may have been between a store and its barrier, growing its log, or waking a fiber. */
        world->log_lost = world->fibers.woken_lost = true;
        thread->log = thread->dying = (struct vec){0};
        thread->gone = true;
        /* It may also have been refilling a run or a free list, so nobody may take those over. */
        thread->allocator.has_freed = true;
        allocator_suspend(&thread->allocator);
    }
}
