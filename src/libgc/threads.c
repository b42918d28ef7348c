/* Threads: registering, blocking and suspending them, and the allocation lock.
 * A thread that nobody registered is attached when it first allocates, and detached when it exits.
 */
#include "libgc/adaptor.h"
#include "os/os.h"

/* The top of the stack that the program says this thread is on. The first has GC_stackbottom. */
static THREAD_LOCAL char *declared_bottom;

/* ---- Registering ---- */

void gc_thread_attached(loam_thread *self) {
    char **bottom = os_is_initial_thread() ? &GC_stackbottom : &declared_bottom;
    void *tls = os_tls_self();
    LOCK_SCOPE();
    if (!*bottom) *bottom = self->home.stack.high;
    self->stack_bottom = bottom;
    self->first_bottom = *bottom;
    self->tls = tls; /* GC_no_dls may change */
}

/* Markers start when a collection is long enough for them. */
static void expect_threads(void) {
    loam_heap *heap = gc_heap();
    LOCK_SCOPE();
    if (heap->world.stopped) return;
    POKE(gc.threaded, true);
    POKE(GC_parallel, (int)crew_capacity(&heap->collection.crew, &heap->config));
}

void GC_start_mark_threads(void) {
    expect_threads();
    LOCK_SCOPE();
    gc.wants_markers = true;
    gc_apply_settings();
}

void GC_allow_register_threads(void) {
    GC_init();
    expect_threads();
}

int GC_register_my_thread(const struct GC_stack_base *base) {
    if (own_threads) return GC_DUPLICATE;
    if (!gc_attach()) return GC_NO_MEMORY;
    POKE(own_threads->first_bottom, (char *)base->mem_base);
    GC_set_stackbottom(NULL, base);
    return GC_SUCCESS;
}

int GC_unregister_my_thread(void) {
    loam_thread *self = own_threads;
    if (self && !self->parker && !world_is_locked_by_caller(self->world)) {
        gc_count_freed();
        world_detach(self);
    }
    return GC_SUCCESS;
}

int GC_thread_is_registered(void) {
    return own_threads != NULL;
}

/* ---- Stacks ---- */

int GC_get_stack_base(struct GC_stack_base *base) {
    struct extent stack;
    if (!os_own_stack(&stack)) return GC_UNIMPLEMENTED;
    base->mem_base = stack.high;
    return GC_SUCCESS;
}

void *GC_get_my_stackbottom(struct GC_stack_base *base) {
    loam_thread *self = gc_self();
    base->mem_base = self ? PEEK(*self->stack_bottom) : NULL;
    return self;
}

void GC_set_stackbottom(void *handle, const struct GC_stack_base *base) {
    loam_thread *thread = handle ? handle : own_threads;
    char **own = GC_is_init_called() ? &declared_bottom : &GC_stackbottom;
    if (thread && thread_is_inner_top(thread, base->mem_base)) POKE(thread->has_inner_stack, true);
    POKE(*(thread ? (char **)thread->stack_bottom : own), (char *)base->mem_base);
}

NOINLINE void *GC_call_with_stack_base(GC_stack_base_func fn, void *arg) {
    struct GC_stack_base base = {&base};
    void *result = fn(&base, arg);
    loam_keep_alive(&base); /* not a tail call */
    return result;
}

/* A stopped thread asks the kernel which signal stack it is on, so there is nothing to note. */
void GC_register_altstack(void *stack, GC_word size, void *altstack, GC_word altstack_size) {
    (void)stack, (void)size, (void)altstack, (void)altstack_size;
}

/* ---- Blocking ---- */

struct call {
    void *(*fn)(void *);
    void *arg;
};

static void *call_with_runs(void *arg) {
    const struct call *call = arg;
    thread_publish_runs(own_threads);
    void *result = call->fn(call->arg);
    thread_hide_runs(own_threads);
    return result;
}

void *gc_call_running(loam_thread *self, void *(*fn)(void *), void *arg) {
    return self->parker ? thread_call_running(self, call_with_runs, &(struct call){fn, arg})
                        : fn(arg);
}

static void *do_blocking(GC_fn_type fn, void *arg) {
    loam_thread *self = own_threads;
    if (!self || self->parker || world_is_locked_by_caller(self->world)) return fn(arg);
    bool were_hidden = !self->fast.run_count;
    thread_hide_runs(self);
    void *result = thread_call_parked(self, fn, arg);
    if (!were_hidden && !PEEK(self->heap->pressure.wanted)) thread_publish_runs(self);
    return result;
}

void *GC_do_blocking(GC_fn_type fn, void *arg) {
    return (void *)CALL_LIGHTLY_WIPED(do_blocking, fn, arg);
}

void *GC_call_with_gc_active(GC_fn_type fn, void *arg) {
    loam_thread *self = gc_self();
    return self ? gc_call_running(self, fn, arg) : fn(arg);
}

/* ---- The allocation lock ---- */

void *GC_call_with_alloc_lock(GC_fn_type fn, void *arg) {
    LOCK_SCOPE();
    return fn(arg);
}

/* Calls that found the lock already held by this thread: in a callback, or in a fork handler. */
static THREAD_LOCAL unsigned nested_locks;

void GC_alloc_lock(void) {
    loam_heap *heap = gc_heap_if_any();
    if (heap && !gc_lock()) nested_locks++;
}

void GC_alloc_unlock(void) {
    loam_heap *heap = gc_heap_if_any();
    if (nested_locks)
        nested_locks--;
    else if (heap && world_is_locked_by_caller(&heap->world))
        world_unlock(&heap->world);
}

/* ---- Stopping threads for the program ---- */

static void stop_others(void) {
    /* The caller gives up its runs, so it may allocate while the others are stopped. */
    if (own_threads && !own_threads->parker) own_threads->interrupted = false;
    world_stop(&gc.heap->world);
}

void GC_stop_world_external(void) {
    gc_heap();
    GC_alloc_lock();
    stop_others();
}

void GC_start_world_external(void) {
    world_restart(&gc.heap->world);
    GC_alloc_unlock();
}

static loam_thread *thread_with(os_thread_ref id) {
    loam_thread *thread;
    if (!gc.heap) return NULL;
    LIST_FOREACH (thread, &gc.heap->world.threads, link)
        if (!thread->gone && thread->pthread == id) break;
    return thread;
}

/* A stop holds every thread, and its end lets go of all but the suspended ones. */
static void set_suspended(os_thread_ref id, bool suspended) {
    LOCK_SCOPE();
    loam_thread *thread = thread_with(id);
    if (!thread || thread->suspended == suspended) return;
    POKE(thread->suspended, suspended);
    if (thread == own_threads) {
        POKE(thread->fast.stop_wanted, suspended);
    } else if (!gc.heap->world.stopped) {
        stop_others();
        world_restart(&gc.heap->world);
    }
}

void GC_suspend_thread(os_thread_ref id) {
    set_suspended(id, true);
    if (own_threads && !world_is_locked_by_caller(own_threads->world)) thread_yield(NULL);
}

void GC_resume_thread(os_thread_ref id) {
    set_suspended(id, false);
}

int GC_is_thread_suspended(os_thread_ref id) {
    LOCK_SCOPE();
    const loam_thread *thread = thread_with(id);
    return thread && thread->suspended;
}

/* ---- Fork ---- */

/* 1 has fork() take the locks, and -1 leaves that to the program's calls of the next three. */
void GC_set_handle_fork(int mode) {
    if (GC_is_init_called()) return;
    gc.forks_by_hand = mode < 0;
    heaps_lock_for_fork(mode > 0);
}

void GC_atfork_prepare(void) {
    if (gc.forks_by_hand) heaps_before_fork();
}

void GC_atfork_parent(void) {
    if (gc.forks_by_hand) heaps_after_fork();
}

/* The heap's own handler has done all that a child needs, unless the fork failed to run it. */
void GC_atfork_child(void) {
    GC_atfork_parent();
}
