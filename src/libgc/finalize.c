/* Registering and running finalizers. They run with no lock held: on request, or after a slow
 * allocation or a collection unless the program has asked only to be told. */
#include "libgc/adaptor.h"

#include <errno.h>

static GC_word notified; /* the collection of which the notifier was last told */

static void set(void *object, enum finalizer_order order, GC_finalization_proc fn, void *data,
                GC_finalization_proc *old_fn, void **old_data) {
    loam_heap *heap = gc_heap();
    loam_thread *self = world_self(&heap->world);
    struct finalizer wanted = {{.extra = order}, (void (*)(void))fn, data, 0}, previous = {0};
    if (GC_find_leak) return;
    bool is_object = object && gc_cell(object) == object;
    bool is_running = self && !self->parker && !world_is_locked_by_caller(&heap->world);
    /* A program that handles forks itself relies on the lock to keep others out of the table. */
    bool needs_lock = !is_running || !heap_locks_for_fork();
    if (!needs_lock && is_object &&
        !finalizer_set(&heap->attachments, self, object, wanted, &previous))
        return;
    if (is_running) thread_help_finalize(self, !PEEK(GC_finalize_on_demand));
    if (needs_lock || pressure_wants_count(heap)) {
        LOCK_SCOPE();
        if (needs_lock && is_object &&
            !finalizer_set(&heap->attachments, NULL, object, wanted, &previous))
            return;
        heap->pressure.bytes_per_finalizer = GC_get_allocd_bytes_per_finalizer();
        pressure_note_finalizers(heap, own_threads);
    }
    if (old_fn) *old_fn = (GC_finalization_proc)previous.fn;
    if (old_data) *old_data = previous.data;
}

void GC_register_finalizer(void *object, GC_finalization_proc fn, void *data,
                           GC_finalization_proc *old_fn, void **old_data) {
    set(object, STRICTLY_ORDERED, fn, data, old_fn, old_data);
}

void GC_register_finalizer_ignore_self(void *object, GC_finalization_proc fn, void *data,
                                       GC_finalization_proc *old_fn, void **old_data) {
    set(object, ORDERED, fn, data, old_fn, old_data);
}

void GC_register_finalizer_no_order(void *object, GC_finalization_proc fn, void *data,
                                    GC_finalization_proc *old_fn, void **old_data) {
    set(object, UNORDERED, fn, data, old_fn, old_data);
}

void GC_register_finalizer_unreachable(void *object, GC_finalization_proc fn, void *data,
                                       GC_finalization_proc *old_fn, void **old_data) {
    set(object, UNREACHABLE, fn, data, old_fn, old_data);
}

int GC_should_invoke_finalizers(void) {
    loam_heap *heap = gc_heap_if_any();
    return heap && PEEK(heap->attachments.due_count);
}

static bool take(struct finalizer *finalizer) {
    LOCK_SCOPE();
    while (!gc.busy && finalizer_take(&gc.heap->attachments, finalizer))
        if (!gc_is_freed(finalizer->entry.key)) return true;
    return false;
}

static void *run_due(void *count) {
    struct finalizer due;
    unsigned most = PEEK(gc.most_finalizers);
    for (; (!most || *(unsigned *)count < most) && take(&due); ++*(int *)count)
        ((GC_finalization_proc)due.fn)(due.entry.key, due.data);
    explicit_bzero(&due, sizeof due);
    return NULL;
}

/* The thread is attached first, since only its stack refers to an object that it has taken. */
MAKES_CALLOUT static uintptr_t invoke_finalizers(void) {
    loam_thread *self = gc_self();
    volatile uintptr_t word;
    int count = 0;
    if (!self) return 0;
    struct callout outer = callout_begin(&self->finalizing, thread_active_home(self), &word);
    gc_call_running(self, run_due, &count);
    self->finalizing = outer;
    return (uintptr_t)count;
}

int GC_invoke_finalizers(void) {
    return GC_should_invoke_finalizers() ? (int)CALL_WIPED(invoke_finalizers, 0) : 0;
}

void gc_offer_finalizers(void) {
    if (!GC_should_invoke_finalizers() || world_is_locked_by_caller(&gc.heap->world)) return;
    int saved_errno = errno;
    if (PEEK(GC_finalize_on_demand)) {
        GC_finalizer_notifier_proc notify = PEEK(GC_finalizer_notifier);
        GC_word now = GC_get_gc_no();
        /* The exchange only picks one thread to tell. */
        if (notify && PEEK(notified) != now &&
            __atomic_exchange_n(&notified, now, __ATOMIC_RELAXED) != now)
            notify();
    } else if (!own_threads ||
               !callout_is_open(&own_threads->finalizing, thread_active_home(own_threads))) {
        GC_invoke_finalizers();
    }
    errno = saved_errno;
}

static bool make_due(void *attachments, struct registry *shard, void *finalizer) {
    return finalizer_make_due(attachments, shard, finalizer);
}

static bool make_all_due(struct attachments *attachments) {
    LOCK_SCOPE();
    shards_walk(&attachments->finalizers, BOTH_PARTS, &(size_t){SIZE_MAX}, make_due, attachments);
    return attachments->due_count > 0;
}

void GC_finalize_all(void) {
    GC_set_interrupt_finalizers(0);
    while (make_all_due(&gc_heap()->attachments) && GC_invoke_finalizers()) continue;
}
