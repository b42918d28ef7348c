/* Making and destroying heaps, and carrying them across fork(). */
#include "runtime/heap.h"

#include "base/error.h"
#include "collectors/table.h"

#include <stdlib.h>

static LIST_HEAD(, loam_heap) heaps; /* guarded by worlds_lock() */

/* ---- Fork: no collection is under way, and no heap is half changed ---- */

static bool locks_for_fork = true;
static OS_THREAD_LOCAL bool is_forking; /* and has the locks */

bool heap_locks_for_fork(void) {
    return PEEK(locks_for_fork);
}

void heaps_lock_for_fork(bool wanted) {
    POKE(locks_for_fork, wanted);
}

static void unlock_after_fork(loam_heap *heap) {
    if (heap->locked_for_fork) world_unlock(&heap->world);
    heap->locked_for_fork = false;
}

/* Returns a heap whose lock is another thread's, and then holds none. Programs written for libgc
 * take the lock themselves, to make a fork safe. */
static loam_heap *try_heap_locks(void) {
    loam_heap *busy, *heap;
    LIST_FOREACH (busy, &heaps, link) {
        if (world_is_locked_by_caller(&busy->world)) continue;
        busy->locked_for_fork = world_try_lock(&busy->world);
        if (!busy->locked_for_fork) break;
    }
    if (busy)
        LIST_FOREACH (heap, &heaps, link) unlock_after_fork(heap);
    return busy;
}

/* Unlocks the worlds meanwhile. It keeps the heap lock if it can, or a busy heap would starve it.
 */
static void await_heap_lock(loam_heap *heap) {
    worlds_unlock_keeping(&heap->world);
    world_lock(&heap->world, NULL);
    bool has_both = worlds_try_lock();
    if (has_both)
        heap->locked_for_fork = true;
    else
        world_unlock(&heap->world);
    world_stop_keeping(&heap->world);
    if (!has_both) worlds_lock();
}

void heaps_before_fork(void) {
    loam_heap *heap;
    if (is_forking) return;
    worlds_lock();
    while ((heap = try_heap_locks())) await_heap_lock(heap);
    is_forking = true;
    LIST_FOREACH (heap, &heaps, link) {
        cycle_lock(&heap->cycle);
        attachments_lock(&heap->attachments);
    }
}

void heaps_after_fork(void) {
    loam_heap *heap;
    if (!is_forking) return;
    LIST_FOREACH (heap, &heaps, link) {
        attachments_unlock(&heap->attachments);
        cycle_unlock(&heap->cycle);
        unlock_after_fork(heap);
    }
    is_forking = false;
    worlds_unlock();
}

static void on_fork(void) {
    if (heap_locks_for_fork()) heaps_before_fork();
}

static void on_fork_in_parent(void) {
    if (heap_locks_for_fork()) heaps_after_fork();
}

static bool can_be_locked(const loam_heap *heap) {
    return PEEK(heap->world.lock.word) == LOCK_FREE || world_is_locked_by_caller(&heap->world);
}

/* If the fork took no locks, a heap with a lock that is another thread's stays locked, and so
 * unused. A thread that marks holds only the cycle's, and one that pins only a shard's. */
static bool is_whole_in_child(const loam_heap *heap) {
    return can_be_locked(heap) && (is_forking || (PEEK(heap->cycle.lock.word) == LOCK_FREE &&
                                                  !attachments_are_locked(&heap->attachments)));
}

static void forget_other_threads(loam_heap *heap) {
    world_after_fork(&heap->world);
    prefault_after_fork(&heap->prefaulter);
    crew_after_fork(&heap->collection.crew);
    pacer_after_fork(&heap->pacer);
    team_after_fork(&heap->cycle.team);
}

static void on_fork_in_child(void) {
    loam_heap *heap;
    os_threads_after_fork();
    LIST_FOREACH (heap, &heaps, link) {
        if (!is_whole_in_child(heap)) continue;
        forget_other_threads(heap);
        if (heap->space.tracked) os_record_after_fork(&heap->incoming.record);
        os_record_after_fork(&heap->roots.watches.record);
        inspector_after_fork(&heap->inspector);
        sizing_after_fork(&heap->sizing);
    }
    if (is_forking)
        heaps_after_fork();
    else
        worlds_unlock(); /* another thread may have had it */
    LIST_FOREACH (heap, &heaps, link)
        if (is_whole_in_child(heap)) snapshots_after_fork(heap);
}

/* The exit handlers are left with only the heaps that no dead thread had locked. */
static void on_others_killed(void) {
    for (loam_heap *heap = LIST_FIRST(&heaps), *next; heap; heap = next) {
        next = LIST_NEXT(heap, link);
        if (!is_whole_in_child(heap)) heap->snapshots.ended = true; /* a report needs no stop */
        if (can_be_locked(heap))
            forget_other_threads(heap);
        else
            LIST_REMOVE(heap, link);
    }
    worlds_unlock();
}

static bool handles_fork;

/* The handler that is registered first takes its locks last. So the heap's lock comes after those
 * of the program, under which its threads may allocate, and before those of a replacement for
 * malloc(), which registers when it is first used. */
static void register_fork_handlers(void) {
    void *volatile block = malloc(1);
    free(block);
    os_on_others_killed(on_others_killed);
    handles_fork = os_on_fork(on_fork, on_fork_in_parent, on_fork_in_child);
}

/* A constructor of the program's may still come first, and make a heap. */
__attribute__((constructor(101))) static void prepare_for_forks(void) {
    static os_once_flag once;
    os_once(&once, register_fork_handlers);
}

/* ---- Exit: many programs never destroy their heap ---- */

static bool reports_at_exit; /* some heap has had `stats` or `trace` */

/* Calls `fn` with no lock held. The list may change meanwhile, so it goes by address. */
static void each_heap(void (*fn)(loam_heap *)) {
    for (uintptr_t last = 0;;) {
        loam_heap *next = NULL, *heap;
        worlds_lock();
        LIST_FOREACH (heap, &heaps, link)
            if ((uintptr_t)heap > last && (!next || (uintptr_t)heap < (uintptr_t)next)) next = heap;
        if (!next) break;
        last = (uintptr_t)next;
        worlds_unlock_keeping(&next->world);
        fn(next);
        world_stop_keeping(&next->world);
    }
    worlds_unlock();
}

static void close_inspector(loam_heap *heap) {
    bool in_callback = world_is_locked_by_caller(&heap->world);
    if (!in_callback) world_lock(&heap->world, NULL);
    inspector_close(&heap->inspector);
    if (!in_callback) world_unlock(&heap->world);
}

/* It runs after the program's own exit handlers. Other threads may go on using the heaps. */
__attribute__((destructor(101))) static void close_inspectors(void) {
    if (PEEK(reports_at_exit)) each_heap(close_inspector);
}

/* This is an exit handler, so as to run before the program has taken more of itself apart. */
static void end_snapshots(void) {
    each_heap(snapshots_end);
}

static void register_exit_handler(void) {
    atexit(end_snapshots);
}

/* ---- A heap's life ---- */

static size_t mapped_size(const struct collector *collector) {
    return sizeof(loam_heap) + collector->state_size;
}

static void dismiss_threads(loam_heap *heap) {
    crew_dismiss(&heap->collection.crew);
    prefault_dismiss(&heap->prefaulter);
    pacer_dismiss(heap);
}

/* Loam's own threads would keep the process alive after the program's last. */
static void after_detach(loam_heap *heap) {
    loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.threads, link) {
        if (!thread->gone || !thread->external) continue;
        pressure_note_external(heap, NULL, thread->external);
        thread->external = 0;
    }
    if (!heap_may_keep_threads(heap)) dismiss_threads(heap);
}

static void free_heap(loam_heap *heap) {
    inspector_close(&heap->inspector);
    registry_free(&heap->snapshots.sites);
    collection_destroy(&heap->collection);
    cycle_destroy(&heap->cycle);
    incoming_destroy(heap);
    attachments_destroy(&heap->attachments);
    roots_destroy(&heap->roots);
    space_destroy(&heap->space);
    os_remove_leak_roots(heap, sizeof *heap);
    os_unmap(heap, mapped_size(heap->collector));
}

static void warn(loam_heap *heap, const char *message) {
    report_warning(&heap->inspector, message);
}

static bool start(loam_heap *heap) {
    if (!space_init(&heap->space, &heap->config)) return false;
    heap->world.space = &heap->space;
    heap->world.warn = warn;
    heap->world.barrier = heap->collector->barrier;
    heap->world.diverted = heap->operations.store != NULL;
    heap->world.on_detach = after_detach;
    heap->least_attached = 1;
    incoming_init(&heap->incoming);
    if (roots_init(&heap->roots, &heap->world) && collection_init(heap)) {
        attachments_init(&heap->attachments, &heap->roots);
        inspector_init(&heap->inspector, heap, collector_names[heap->config.collector]);
        if (!inspector_open(&heap->inspector)) return false;
        if (heap->config.stats || *heap->config.trace) POKE(reports_at_exit, true);
        quiet_init(heap);
        pressure_init(&heap->pressure);
        sizing_init(&heap->sizing);
        sizing_update(heap, 0);
        heap->due = sizing_room(heap);
        if (!heap->collector->start || heap->collector->start(heap)) return true;
    }
    set_error("out of memory for a heap");
    return false;
}

loam_heap *heap_create(const struct config *config) {
    static os_once_flag exit_once;
    const struct collector *collector = collectors[config->collector];
    prepare_for_forks();
    loam_heap *heap = handles_fork ? os_map(mapped_size(collector)) : NULL;
    if (!heap) {
        set_error("out of memory for a heap");
        return NULL;
    }
    os_add_leak_roots(heap, sizeof *heap);
    heap->config = *config;
    heap->collector = collector;
    heap->operations = collector->operations ? *collector->operations : traced_operations;
    heap->state = heap + 1;
    if (!start(heap)) {
        free_heap(heap);
        return NULL;
    }
    worlds_lock();
    LIST_INSERT_HEAD(&heaps, heap, link);
    worlds_unlock();
    if (!snapshots_start(heap)) {
        heap->snapshots.ended = true;
        heap_destroy(heap);
        return NULL;
    }
    if (*heap->snapshots.path) os_once(&exit_once, register_exit_handler);
    return heap;
}

/* Of any new room, a copying collector allocates a quarter at a time. */
void heap_retune(loam_heap *heap, const struct config *before) {
    size_t size = heap->sizing.size;
    if (heap->config.markers != before->markers) {
        crew_destroy(&heap->collection.crew);
        heap->collection.crew = (struct crew){0};
    }
    heap->sizing.size = 0;
    heap->sizing.futile = 0;
    sizing_update(heap, heap->sizing.live);
    if (heap->collector->retune)
        heap->collector->retune(heap);
    else if (heap->sizing.size > size && !heap->config.nursery)
        heap->due += (heap->sizing.size - size) / (1 + 3 * heap->collector->copy_reserve);
    else
        heap->due =
            min_size(heap->due, heap_clock(heap) + (heap->config.nursery ? heap->config.nursery
                                                                         : sizing_room(heap)));
}

void heap_destroy(loam_heap *heap) {
    snapshots_end(heap);
    world_lock(&heap->world, NULL);
    dismiss_threads(heap);
    world_unlock(&heap->world);
    if (heap->collector->finish) heap->collector->finish(heap);
    close_inspector(heap);
    worlds_lock();
    LIST_REMOVE(heap, link);
    world_destroy(&heap->world);
    worlds_unlock();
    free_heap(heap);
}
