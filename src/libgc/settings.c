/* The exported variables, and the calls that set and get a setting. None of them makes the heap,
 * since programs configure the library before they start it. */
#include "libgc/adaptor.h"

static void *return_null(size_t size) {
    (void)size;
    return NULL;
}

static int never_stop(void) {
    return 0;
}

struct adaptor gc = {.stop = never_stop, .warn = gc_print_warning};

int GC_all_interior_pointers = 1;
int GC_dont_expand;
int GC_dont_gc;
int GC_dont_precollect;
int GC_finalize_on_demand;
int GC_find_leak;
int GC_full_freq = 19;
int GC_java_finalization = 1;
int GC_no_dls;
int GC_parallel;
int GC_use_entire_heap;
GC_word GC_free_space_divisor = 3;
GC_word GC_gc_no;
GC_word GC_max_retries;
GC_word GC_non_gc_bytes;
unsigned long GC_time_limit = GC_TIME_UNLIMITED;
char *GC_stackbottom;
void *GC_least_plausible_heap_addr = (void *)UINTPTR_MAX;
void *GC_greatest_plausible_heap_addr;
GC_abort_func GC_on_abort = gc_print_abort;
GC_finalizer_notifier_proc GC_finalizer_notifier;
GC_on_heap_resize_proc GC_on_heap_resize;
GC_oom_func GC_oom_fn = return_null;
GC_push_other_roots_proc GC_push_other_roots = gc_push_nothing;

static unsigned long time_limit_ns;
static int force_unmap;
static GC_word bytes_per_finalizer = 10000;

/* These mean nothing to Loam, and are only reported back. */
static size_t min_bytes_allocd = 1;
static int mprotect_vdb_allowed = 1;
static int rate = 10, max_prior_attempts = 1, manual_vdb_allowed,
           restart_signal = OS_RESTART_SIGNAL;

#define GETTER(type, name, place)                                                                  \
    type GC_get_##name(void) {                                                                     \
        return PEEK(place);                                                                        \
    }

#define SETTING(type, name, place)                                                                 \
    GETTER(type, name, place)                                                                      \
    void GC_set_##name(type value) {                                                               \
        POKE(place, value);                                                                        \
    }

/* With the lock, so that no collection sees two values. */
#define LOCKED_SETTING(type, name, place)                                                          \
    GETTER(type, name, place)                                                                      \
    void GC_set_##name(type value) {                                                               \
        LOCK_SCOPE();                                                                              \
        POKE(place, value);                                                                        \
        gc_apply_settings();                                                                       \
    }

SETTING(GC_word, allocd_bytes_per_finalizer, bytes_per_finalizer)
SETTING(int, dont_expand, GC_dont_expand)
SETTING(int, dont_precollect, GC_dont_precollect)
SETTING(int, finalize_on_demand, GC_finalize_on_demand)
SETTING(int, find_leak, GC_find_leak)
SETTING(int, force_unmap_on_gcollect, force_unmap)
SETTING(GC_word, free_space_divisor, GC_free_space_divisor)
SETTING(int, full_freq, GC_full_freq)
SETTING(unsigned, interrupt_finalizers, gc.most_finalizers)
SETTING(GC_valid_ptr_print_proc_t, is_valid_displacement_print_proc,
        GC_is_valid_displacement_print_proc)
SETTING(GC_valid_ptr_print_proc_t, is_visible_print_proc, GC_is_visible_print_proc)
SETTING(int, java_finalization, GC_java_finalization)
SETTING(int, manual_vdb_allowed, manual_vdb_allowed)
SETTING(int, max_prior_attempts, max_prior_attempts)
SETTING(GC_word, max_retries, GC_max_retries)
SETTING(size_t, min_bytes_allocd, min_bytes_allocd)
SETTING(int, mprotect_vdb_allowed, mprotect_vdb_allowed)
SETTING(int, no_dls, GC_no_dls)
SETTING(GC_word, non_gc_bytes, GC_non_gc_bytes)
SETTING(GC_push_other_roots_proc, push_other_roots, GC_push_other_roots)
SETTING(int, rate, rate)
SETTING(GC_same_obj_print_proc_t, same_obj_print_proc, GC_same_obj_print_proc)
SETTING(unsigned long, time_limit, GC_time_limit)

LOCKED_SETTING(GC_abort_func, abort_func, GC_on_abort)
LOCKED_SETTING(int, all_interior_pointers, GC_all_interior_pointers)
LOCKED_SETTING(GC_await_finalize_proc, await_finalize_proc, gc.on_due)
LOCKED_SETTING(int, disable_automatic_collection, gc.manual_only)
LOCKED_SETTING(GC_finalizer_notifier_proc, finalizer_notifier, GC_finalizer_notifier)
LOCKED_SETTING(GC_on_collection_event_proc, on_collection_event, gc.on_event)
LOCKED_SETTING(GC_on_heap_resize_proc, on_heap_resize, GC_on_heap_resize)
LOCKED_SETTING(GC_on_mark_stack_empty_proc, on_mark_stack_empty, gc.on_stack_empty)
LOCKED_SETTING(GC_on_os_get_mem_proc, on_os_get_mem, gc.on_growth)
LOCKED_SETTING(GC_on_thread_event_proc, on_thread_event, gc.on_thread_event)
LOCKED_SETTING(GC_oom_func, oom_fn, GC_oom_fn)
LOCKED_SETTING(GC_sp_corrector_proc, sp_corrector, gc.correct_stack)
LOCKED_SETTING(GC_start_callback_proc, start_callback, gc.on_start)
LOCKED_SETTING(GC_stop_func, stop_func, gc.stop)
LOCKED_SETTING(GC_toggleref_func, toggleref_func, gc.toggle)
LOCKED_SETTING(GC_warn_proc, warn_proc, gc.warn)

GETTER(GC_word, gc_no, GC_gc_no)
GETTER(int, pages_executable, gc.executable)
GETTER(int, parallel, GC_parallel)
GETTER(int, suspend_signal, stop_signal)
GETTER(int, thr_restart_signal, restart_signal)

void GC_set_time_limit_tv(struct GC_timeval_s limit) {
    POKE(GC_time_limit, limit.tv_ms);
    POKE(time_limit_ns, limit.tv_nsec);
}

struct GC_timeval_s GC_get_time_limit_tv(void) {
    return (struct GC_timeval_s){PEEK(GC_time_limit), PEEK(time_limit_ns)};
}

void GC_set_max_heap_size(GC_word size) {
    LOCK_SCOPE();
    gc.max_heap = size;
    gc_apply_settings();
}

void GC_register_displacement(size_t offset) {
    if (offset >= PAGE) gc_abort("GC_register_displacement: the offset must be below 4096");
    LOCK_SCOPE();
    POKE(gc.displacements[offset], true);
}

void GC_set_pointer_mask(GC_word mask) {
    LOCK_SCOPE();
    POKE(gc.masking.cleared, ~mask);
    gc_apply_settings();
}

GC_word GC_get_pointer_mask(void) {
    return ~PEEK(gc.masking.cleared);
}

void GC_set_pointer_shift(unsigned shift) {
    if (shift >= WORD * 8) gc_abort("GC_set_pointer_shift: the shift must be below 64");
    LOCK_SCOPE();
    POKE(gc.masking.shift, shift);
    gc_apply_settings();
}

GETTER(unsigned, pointer_shift, gc.masking.shift)

/* ---- Settings that are fixed once the heap exists ---- */

void GC_set_markers_count(unsigned count) {
    if (!GC_is_init_called()) gc.markers = (unsigned)min_size(count, MAX_MARKERS);
}

void GC_set_pages_executable(int value) {
    if (!GC_is_init_called()) gc.executable = value;
}

void GC_set_suspend_signal(int number) {
    if (!GC_is_init_called()) stop_signal = number;
}

void GC_set_thr_restart_signal(int number) {
    if (!GC_is_init_called()) restart_signal = number;
}
