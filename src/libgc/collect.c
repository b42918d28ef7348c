/* Asking for collections, holding them off, and what libgc does in each phase of one.
 * Every stop that collects is one collection to the program, with all of its callbacks. */
#include "libgc/adaptor.h"

#define LITTLE (200 * MICROSECOND)

static size_t due_before; /* where this collection's finalizers start in the queue */

/* ---- The phases ---- */

static void announce(GC_EventType event) {
    if (gc.on_event) gc.on_event(event);
}

static void announce_threads(GC_EventType event) {
    loam_thread *thread;
    if (!gc.on_thread_event) return;
    LIST_FOREACH (thread, &gc.heap->world.threads, link)
        if (thread != own_threads && !thread->gone)
            gc.on_thread_event(event, (void *)(uintptr_t)thread->pthread);
}

static void before_stop(void) {
    gc.busy = true;
    announce(GC_EVENT_START);
    if (gc.on_start) gc.on_start();
    gc_ask_toggles();
    gc_count_start();
    gc_expect_other_roots();
    due_before = gc.heap->attachments.due.count;
    announce(GC_EVENT_PRE_STOP_WORLD);
}

static void after_stop(void) {
    gc.collecting = true;
    gc_count_stopped();
    gc_forget_marks();
    gc_empty_free_lists();
    announce_threads(GC_EVENT_THREAD_SUSPENDED);
    announce(GC_EVENT_POST_STOP_WORLD);
    announce(GC_EVENT_MARK_START);
    /* Those callbacks may have stored references in static data. */
    if (gc.on_event || gc.on_thread_event) roots_drop_copy(&gc.heap->roots);
}

static void before_restart(void) {
    gc_settle_links();
    gc_count_marked();
    POKE(GC_gc_no, GC_gc_no + 1);
    announce(GC_EVENT_MARK_END);
    announce(GC_EVENT_PRE_START_WORLD);
    announce_threads(GC_EVENT_THREAD_UNSUSPENDED);
}

static void after_restart(void) {
    const struct attachments *attachments = &gc.heap->attachments;
    gc.collecting = false;
    gc_finish_other_roots();
    announce(GC_EVENT_POST_START_WORLD);
    announce(GC_EVENT_RECLAIM_START);
    for (size_t i = due_before; gc.on_due && i < attachments->due.count; i++)
        gc.on_due(VEC_AT(&attachments->due, struct finalizer, i).entry.key);
    gc_run_disclaimers();
    gc_count_end();
    gc_announce_size();
    if (gc.heap->collection.crew.size) POKE(GC_parallel, (int)gc.heap->collection.crew.size);
    announce(GC_EVENT_RECLAIM_END);
    announce(GC_EVENT_END);
    gc.busy = false;
}

/* A program may have taken a lock in its start callback, to give it up once it has pushed. */
static void cancel(void) {
    gc_finish_other_roots();
    announce(GC_EVENT_END);
    gc.busy = false;
}

static void notice(struct observer *observer, enum phase phase, struct marker *marker) {
    (void)observer;
    switch (phase) {
    case PHASE_START:
        before_stop();
        break;
    case PHASE_CANCELLED:
        cancel();
        break;
    case PHASE_STOPPED:
        after_stop();
        break;
    case PHASE_MARKED:
        gc_mark_from_disclaimed(marker);
        gc_offer_empty_stack(marker);
        gc_clear_short_links(marker);
        break;
    case PHASE_RESURRECTED:
        gc_offer_empty_stack(marker);
        gc_clear_long_links(marker);
        gc_find_disclaimed(marker);
        break;
    case PHASE_TRACED:
        gc_check_objects(marker);
        break;
    case PHASE_SWEPT:
        before_restart();
        break;
    case PHASE_END:
        after_restart();
        break;
    default:
        break;
    }
}

static bool may_collect(loam_heap *heap, bool exhausted) {
    (void)heap;
    gc_apply_settings();
    return !GC_is_disabled() && (exhausted || (!gc.manual_only && !gc.stop()));
}

void gc_start_observing(loam_heap *heap) {
    static struct observer observer = {.notice = notice};
    SLIST_INSERT_HEAD(&heap->observers, &observer, link);
    heap->observers_clear_links = true;
    heap->may_collect = may_collect;
}

/* ---- Requests ---- */

struct order;
typedef bool work_fn(loam_heap *heap, loam_thread *self, const struct order *order);

struct order {
    work_fn *work;
    GC_stop_func stop; /* or NULL */
    enum demand demand;
};

static void *serve_running(void *arg) {
    const struct order *order = arg;
    loam_thread *self = own_threads;
    LOCK_SCOPE();
    if (gc.busy || gc.heap->world.stopped || GC_is_disabled()) return NULL;
    gc_apply_settings();
    return order->work(gc.heap, self, order) ? arg : NULL;
}

static uintptr_t serve_wiped(work_fn *work, GC_stop_func stop, enum demand demand) {
    struct order order = {work, stop, demand};
    loam_thread *self = gc_self();
    bool result = self && gc_call_running(self, serve_running, &order);
    gc_offer_finalizers();
    return result;
}

ALWAYS_INLINE int serve(struct order order) {
    return (int)CALL_WIPED(serve_wiped, order.work, order.stop, order.demand);
}

static bool collect(loam_heap *heap, loam_thread *self, const struct order *order) {
    if (order->stop && order->stop()) return false;
    heap->collector->collect(heap, self, order->demand);
    gc_announce_size();
    return true;
}

int GC_try_to_collect(GC_stop_func stop) {
    return serve((struct order){collect, stop,
                                GC_get_force_unmap_on_gcollect() ? DEMAND_RELEASE : DEMAND_FULL});
}

void GC_gcollect(void) {
    GC_try_to_collect(GC_get_stop_func());
}

void GC_gcollect_and_unmap(void) {
    serve((struct order){collect, NULL, DEMAND_RELEASE});
}

/* Goes on with a cycle, or does what allocation has made due. It starts nothing by itself, since
 * programs call it until it says that nothing is left. */
static bool collect_a_little(loam_heap *heap, loam_thread *self, const struct order *order) {
    (void)order;
    if (cycle_is_collecting(&heap->cycle) && heap->collector->step)
        heap->collector->step(heap, self, os_now() + LITTLE);
    else if (heap_clock(heap) >= heap->due && may_collect(heap, false))
        heap->collector->advance(heap, self);
    return cycle_is_collecting(&heap->cycle) && heap->collector->step;
}

int GC_collect_a_little(void) {
    return serve((struct order){.work = collect_a_little});
}

static bool begin_cycle(loam_heap *heap, loam_thread *self, const struct order *order) {
    (void)order;
    return heap->collector->step && heap->collector->step(heap, self, os_now() + LITTLE);
}

void GC_start_incremental_collection(void) {
    if (GC_is_incremental_mode()) serve((struct order){.work = begin_cycle});
}

/* ---- Switches ---- */

void GC_disable(void) {
    LOCK_SCOPE();
    POKE(GC_dont_gc, GC_dont_gc + 1);
}

static bool finish_and_disable(loam_heap *heap, loam_thread *self, const struct order *order) {
    (void)order;
    while (cycle_is_collecting(&heap->cycle) && heap->collector->step)
        heap->collector->step(heap, self, os_now() + LITTLE);
    GC_disable();
    return true;
}

void GC_finish_and_disable(void) {
    if (!serve((struct order){.work = finish_and_disable})) GC_disable();
}

void GC_enable(void) {
    LOCK_SCOPE();
    POKE(GC_dont_gc, GC_dont_gc - 1);
}

int GC_is_disabled(void) {
    return PEEK(GC_dont_gc) != 0;
}

void GC_enable_incremental(void) {
    GC_init();
    LOCK_SCOPE();
    if (!gc.never_incremental && !GC_find_leak) POKE(gc.incremental, true);
    gc_apply_settings();
}

int GC_is_incremental_mode(void) {
    return PEEK(gc.incremental);
}

unsigned GC_get_supported_vdbs(void) {
    return GC_VDB_UFFDWP | GC_VDB_DEFAULT;
}

/* The kernel is first asked when the heap is large enough to need it. */
unsigned GC_get_actual_vdb(void) {
    if (!GC_is_incremental_mode()) return GC_VDB_NONE;
    return gc_heap_if_any() && PEEK(gc.heap->space.tracked) ? GC_VDB_UFFDWP : GC_VDB_DEFAULT;
}

int GC_incremental_protection_needs(void) {
    return GC_PROTECTS_NONE;
}

int GC_expand_hp(size_t bytes) {
    loam_heap *heap = gc_heap();
    LOCK_SCOPE();
    size_t size = GC_get_heap_size(), most = heap->space.reserved;
    if (heap->config.max_heap) most = min_size(most, heap->config.max_heap);
    if (size > most || bytes > most - size) return 0;
    gc.min_heap = size + bytes;
    gc_apply_settings();
    if (!heap->sticky_marks) heap->due = max_size(heap->due, heap_clock(heap) + bytes / 16 * 15);
    gc_announce_size();
    return 1;
}

NOINLINE void *GC_clear_stack(void *result) {
    char below[2 * KIB];
    explicit_bzero(below, sizeof below);
    return result;
}
