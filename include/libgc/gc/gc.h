/* libgc's interface, as Loam's drop-in provides it. docs/libgc.md says where the two differ.
 *
 * Call GC_INIT(), allocate with GC_MALLOC(), and free nothing. An object lives while a *root* or a
 * live object points to it or into it. The roots are stacks, registers, thread-local and static
 * data. Memory from malloc() is no root.
 *
 * Define GC_THREADS before this file in a program that makes threads, and GC_DEBUG to have the
 * macros in capitals record where each object was made.
 *
 * *The lock* is the allocation lock, which a collection holds. A callback that runs with it may
 * read the collector's figures, and should do little else. */
#ifndef GC_H
#define GC_H

#include "gc_config_macros.h"
#include "gc_version.h"

GC_BEGIN_C_

#ifdef _WIN64
typedef unsigned long long GC_word;
typedef long long GC_signed_word;
#else
typedef unsigned long GC_word;
typedef long GC_signed_word;
#endif
typedef GC_word GC_uintptr_t;
typedef void *GC_PTR;
typedef void *(*GC_fn_type)(void *data);

/* What the calls that register something return. */
#define GC_SUCCESS 0
#define GC_DUPLICATE 1
#define GC_NO_MEMORY 2
#define GC_NO_THREADS 2
#define GC_UNIMPLEMENTED 3
#define GC_NOT_FOUND 4

/* ---- Starting. The first call that needs the heap makes it, so these are optional. ---- */

void GC_init(void);
int GC_is_init_called(void);
void GC_deinit(void);

/* major << 16 | minor << 8 | micro */
#define GC_VERSION_VAL_T unsigned
unsigned GC_get_version(void);

/* ---- Allocating. Without room, each returns what the out-of-memory hook does. ---- */

/* A zeroed object, any word of which may be a pointer. */
GC_ALLOCATOR_(1) void *GC_malloc(size_t size);

/* An *atomic* object holds no pointers. It is neither zeroed nor scanned. */
GC_ALLOCATOR_(1) void *GC_malloc_atomic(size_t size);

/* An *uncollectable* object lives until GC_free(). */
GC_ALLOCATOR_(1) void *GC_malloc_uncollectable(size_t size);
GC_ALLOCATOR_(1) void *GC_malloc_atomic_uncollectable(size_t size);

/* On Loam, other names for GC_malloc() and GC_malloc_atomic(). */
GC_ALLOCATOR_(1) void *GC_malloc_ignore_off_page(size_t size);
GC_ALLOCATOR_(1) void *GC_malloc_atomic_ignore_off_page(size_t size);
GC_ALLOCATOR_(1) void *GC_malloc_stubborn(size_t size);

GC_ALLOCATOR_(2) void *GC_memalign(size_t alignment, size_t size);
int GC_posix_memalign(void **result, size_t alignment, size_t size);

/* Aligned to a page. The second also rounds the size up to whole pages. */
GC_ALLOCATOR_(1) void *GC_valloc(size_t size);
GC_ATTR_MALLOC void *GC_pvalloc(size_t size);

GC_ATTR_MALLOC char *GC_strdup(const char *text);
GC_ATTR_MALLOC char *GC_strndup(const char *text, size_t most);
GC_ATTR_MALLOC wchar_t *GC_wcsdup(const wchar_t *text);

/* A list of one or more objects, linked through their first words; NULL if there is no room. */
GC_ATTR_MALLOC void *GC_malloc_many(size_t size);
#define GC_NEXT(object) (*(void **)(object))

/* Like realloc(), and the object keeps its kind. GC_reallocf() frees it on failure. */
GC_ATTR_ALLOC_SIZE(2) void *GC_realloc(void *object, size_t size);
GC_ATTR_ALLOC_SIZE(2) void *GC_reallocf(void *object, size_t size);

/* GC_freezero() first clears `size` bytes, or the whole object if that is smaller. */
void GC_free(void *object);
void GC_freezero(void *object, size_t size);

/* The out-of-memory hook. By default it returns NULL. */
typedef void *(*GC_oom_func)(size_t size);
void GC_set_oom_fn(GC_oom_func hook);
GC_oom_func GC_get_oom_fn(void);

/* Says that memory has run out, and exits. */
GC_ATTR_NORETURN void GC_abort_on_oom(void);

/* ---- Objects ---- */

/* The start of the object that `pointer` points to or into, or NULL. */
void *GC_base(void *pointer);
#define GC_base_C(pointer) ((const void *)GC_base(GC_CAST_AWAY_CONST_PVOID(pointer)))
#define GC_CAST_AWAY_CONST_PVOID(pointer) ((void *)(GC_word)(pointer))

size_t GC_size(const void *object);
int GC_is_heap_ptr(const void *pointer);
#define GC_ADDR_LT(first, second) ((first) < (second))

/* Keeps an object alive up to this point, however the compiler optimises. */
#ifdef __GNUC__
#define GC_reachable_here(object) __asm__ __volatile__("" : : "g"(object) : "memory")
#else
#define GC_reachable_here(object) GC_noop1((GC_word)(object))
#endif
void GC_noop1(GC_word word);
void GC_noop1_ptr(volatile void *pointer);

/* A hidden pointer keeps nothing alive. The NZ forms leave NULL as zero. */
typedef GC_word GC_hidden_pointer;
#define GC_HIDE_POINTER(pointer) (~(GC_hidden_pointer)(pointer))
#define GC_REVEAL_POINTER(hidden) ((void *)~(GC_hidden_pointer)(hidden))
#define GC_HIDE_NZ_POINTER(pointer) (0 - (GC_hidden_pointer)(pointer))
#define GC_REVEAL_NZ_POINTER(hidden) ((void *)(0 - (GC_hidden_pointer)(hidden)))
#if defined(GC_I_HIDE_POINTERS) || defined(I_HIDE_POINTERS)
#define HIDE_POINTER(pointer) GC_HIDE_POINTER(pointer)
#define REVEAL_POINTER(hidden) GC_REVEAL_POINTER(hidden)
#endif

/* Loam needs no notice of a store, so the first is a plain one and the others do nothing. */
void GC_ptr_store_and_dirty(void *slot, const void *value);
void GC_change_stubborn(const void *object);
void GC_end_stubborn_change(const void *object);

/* ---- Roots. A range runs from `low` up to, but not including, `high`. ---- */

void GC_add_roots(void *low, void *high);
void GC_remove_roots(void *low, void *high); /* every range that lies wholly inside */
void GC_clear_roots(void);

void GC_exclude_static_roots(void *low, void *high);
void GC_clear_exclusion_table(void);

/* Asked, with the lock held, whether a segment of a library's static data is to be scanned. */
typedef int (*GC_has_static_roots_func)(const char *library, void *start, size_t size);
void GC_register_has_static_roots_callback(GC_has_static_roots_func filter);

/* Nonzero makes no static data a root, not even the program's own. */
void GC_set_no_dls(int value);
int GC_get_no_dls(void);

/* With zero here, a pointer in an object or in static data counts only if it points to an object's
 * start, or to a registered offset from it. Set it before the first allocation. */
void GC_set_all_interior_pointers(int value);
int GC_get_all_interior_pointers(void);
void GC_register_displacement(size_t offset);

/* ---- Collecting ---- */

void GC_gcollect(void);

/* Also gives free memory back to the system, as GC_gcollect() does once the setting is on. */
void GC_gcollect_and_unmap(void);
void GC_set_force_unmap_on_gcollect(int value);
int GC_get_force_unmap_on_gcollect(void);

/* A stop function returns nonzero to refuse a collection. GC_try_to_collect() returns whether it
 * collected. The one that is set is asked about all other collections. */
typedef int (*GC_stop_func)(void);
int GC_try_to_collect(GC_stop_func stop);
void GC_set_stop_func(GC_stop_func stop);
GC_stop_func GC_get_stop_func(void);

/* Nothing is collected until each GC_disable() has had its GC_enable(). GC_finish_and_disable()
 * first completes an incremental collection that is under way. */
void GC_disable(void);
void GC_finish_and_disable(void);
void GC_enable(void);
int GC_is_disabled(void);

/* Nonzero leaves only the collections that are asked for, and those of a full heap. */
void GC_set_disable_automatic_collection(int value);
int GC_get_disable_automatic_collection(void);

/* ---- Short pauses ---- */

void GC_enable_incremental(void);
int GC_is_incremental_mode(void);
void GC_start_incremental_collection(void);
int GC_collect_a_little(void); /* returns whether work is left */

/* The goal for a pause, in milliseconds. */
#define GC_TIME_UNLIMITED 999999
void GC_set_time_limit(unsigned long milliseconds);
unsigned long GC_get_time_limit(void);

struct GC_timeval_s {
    unsigned long tv_ms;
    unsigned long tv_nsec;
};
void GC_set_time_limit_tv(struct GC_timeval_s limit);
struct GC_timeval_s GC_get_time_limit_tv(void);

/* The memory that system calls must not write into. On Loam, none. */
#define GC_PROTECTS_NONE 0
#define GC_PROTECTS_POINTER_HEAP 1
#define GC_PROTECTS_PTRFREE_HEAP 2
#define GC_PROTECTS_STATIC_DATA 4
#define GC_PROTECTS_STACK 8
int GC_incremental_protection_needs(void);

/* Ways to learn which pages were written. Loam's is the write protection of userfaultfd. */
#define GC_VDB_NONE 0
#define GC_VDB_MPROTECT 0x1
#define GC_VDB_MANUAL 0x2
#define GC_VDB_DEFAULT 0x4
#define GC_VDB_GWW 0x8
#define GC_VDB_PROC 0x20
#define GC_VDB_SOFT 0x40
#define GC_VDB_UFFDWP 0x80
unsigned GC_get_supported_vdbs(void);
unsigned GC_get_actual_vdb(void);

/* ---- The heap's size ---- */

int GC_expand_hp(size_t bytes); /* returns whether it could */
void GC_set_max_heap_size(GC_word bytes);

/* A larger divisor gives a smaller heap and more collections. The default is 3. */
void GC_set_free_space_divisor(GC_word divisor);
GC_word GC_get_free_space_divisor(void);
void GC_set_dont_expand(int value);
int GC_get_dont_expand(void);

/* How many more times an allocation is tried before the out-of-memory hook is called. */
void GC_set_max_retries(GC_word count);
GC_word GC_get_max_retries(void);

/* Before the heap is made: whether objects may hold machine code. */
void GC_set_pages_executable(int value);
int GC_get_pages_executable(void);

/* ---- Finalizers ---- */

/* Has `fn` called once after `object` becomes unreachable; NULL cancels. What it replaces is stored
 * through the last two arguments, which may be NULL.
 *
 * A finalizer waits while another object that awaits finalization can reach its own. So one on a
 * cycle never runs, unless it ignores pointers to itself or asks for no order. The `unreachable`
 * form holds up no other, and runs only when no other can reach its object. */
typedef void (*GC_finalization_proc)(void *object, void *data);
void GC_register_finalizer(void *object, GC_finalization_proc fn, void *data,
                           GC_finalization_proc *old_fn, void **old_data);
void GC_register_finalizer_ignore_self(void *object, GC_finalization_proc fn, void *data,
                                       GC_finalization_proc *old_fn, void **old_data);
void GC_register_finalizer_no_order(void *object, GC_finalization_proc fn, void *data,
                                    GC_finalization_proc *old_fn, void **old_data);
void GC_register_finalizer_unreachable(void *object, GC_finalization_proc fn, void *data,
                                       GC_finalization_proc *old_fn, void **old_data);

/* Finalizers run inside allocations and collections, unless they are to run on demand. Then the
 * notifier is told that some are due, and GC_invoke_finalizers() runs and counts them. */
void GC_set_finalize_on_demand(int value);
int GC_get_finalize_on_demand(void);
typedef void (*GC_finalizer_notifier_proc)(void);
void GC_set_finalizer_notifier(GC_finalizer_notifier_proc notifier);
GC_finalizer_notifier_proc GC_get_finalizer_notifier(void);
int GC_should_invoke_finalizers(void);
int GC_invoke_finalizers(void);

/* The most that one GC_invoke_finalizers() runs; 0 is no limit. */
void GC_set_interrupt_finalizers(unsigned most);
unsigned GC_get_interrupt_finalizers(void);

/* Called, with the lock held, for each object whose finalizer falls due. */
typedef void (*GC_await_finalize_proc)(void *object);
void GC_set_await_finalize_proc(GC_await_finalize_proc fn);
GC_await_finalize_proc GC_get_await_finalize_proc(void);

/* ---- Links: words that are set to NULL when an object dies ----
 * The word has to be hidden from the collector, or it keeps the object. A *disappearing* link is
 * cleared before finalizers run; a *long* one, when not even a finalizer can reach the object. */

int GC_general_register_disappearing_link(void **link, const void *object);
int GC_register_disappearing_link(void **link); /* for the object that `link` lies in */
int GC_move_disappearing_link(void **link, void **new_link);
int GC_unregister_disappearing_link(void **link); /* returns whether it was one */

int GC_register_long_link(void **link, const void *object);
int GC_move_long_link(void **link, void **new_link);
int GC_unregister_long_link(void **link);

/* ---- Toggle references: before each collection, the program says whether each is a root ---- */

typedef enum { GC_TOGGLE_REF_DROP, GC_TOGGLE_REF_STRONG, GC_TOGGLE_REF_WEAK } GC_ToggleRefStatus;
typedef GC_ToggleRefStatus (*GC_toggleref_func)(void *object);
void GC_set_toggleref_func(GC_toggleref_func ask);
GC_toggleref_func GC_get_toggleref_func(void);
int GC_toggleref_add(void *object, int is_strong);

/* ---- Stacks and threads ---- */

/* A stack's *base* or *bottom* is where its oldest frame is: its highest address. */
struct GC_stack_base {
    void *mem_base;
};
int GC_get_stack_base(struct GC_stack_base *base);

typedef void *(*GC_stack_base_func)(struct GC_stack_base *base, void *data);
void *GC_call_with_stack_base(GC_stack_base_func fn, void *data);

/* For coroutines: the first also returns a handle for the calling thread. The second, with the lock
 * held, tells which stack that thread is on. A NULL handle means the caller. */
void *GC_get_my_stackbottom(struct GC_stack_base *base);
void GC_set_stackbottom(void *thread, const struct GC_stack_base *base);

/* Collections neither wait for nor signal a thread inside GC_do_blocking(). It must leave pointers
 * to objects alone there, except inside GC_call_with_gc_active(). */
void *GC_do_blocking(GC_fn_type fn, void *data);
void *GC_call_with_gc_active(GC_fn_type fn, void *data);

void *GC_call_with_alloc_lock(GC_fn_type fn, void *data);
void GC_start_mark_threads(void);

/* Loam always handles fork(), so these have nothing to do. */
void GC_set_handle_fork(int mode);
void GC_atfork_prepare(void);
void GC_atfork_parent(void);
void GC_atfork_child(void);

#ifdef GC_THREADS
/* For a thread that GC_pthread_create() did not make. */
void GC_allow_register_threads(void);
int GC_register_my_thread(const struct GC_stack_base *base);
int GC_unregister_my_thread(void);
int GC_thread_is_registered(void);
void GC_register_altstack(void *stack, GC_word size, void *signal_stack, GC_word signal_size);

void GC_alloc_lock(void);
void GC_alloc_unlock(void);

/* For a function that only reads. Loam takes the whole lock, so `release` changes nothing. */
void *GC_call_with_reader_lock(GC_fn_type fn, void *data, int release);

/* Holds every other registered thread still, and the lock, from one call to the other. */
void GC_stop_world_external(void);
void GC_start_world_external(void);

/* Called for each thread while the world is stopped, with its pthread_t. It may change
 * `*stack_pointer` to where the thread's own stack is in use from, if it is on a coroutine's. */
typedef void (*GC_sp_corrector_proc)(void **stack_pointer, void *thread);
void GC_set_sp_corrector(GC_sp_corrector_proc correct);
GC_sp_corrector_proc GC_get_sp_corrector(void);

/* The setters below count only before the heap is made. */
void GC_set_suspend_signal(int number);
int GC_get_suspend_signal(void);
void GC_set_thr_restart_signal(int number);
int GC_get_thr_restart_signal(void);
void GC_set_markers_count(unsigned count);
int GC_get_parallel(void); /* the markers other than the collecting thread */
#else
#define GC_alloc_lock() ((void)0)
#define GC_alloc_unlock() ((void)0)
#define GC_call_with_reader_lock(fn, data, release)                                                \
    ((void)(release), GC_call_with_alloc_lock(fn, data))
#endif

/* ---- Figures, in bytes unless they say otherwise ---- */

GC_word GC_get_gc_no(void); /* collections so far */
size_t GC_get_heap_size(void);
size_t GC_get_free_bytes(void);
size_t GC_get_unmapped_bytes(void);
size_t GC_get_memory_use(void);
size_t GC_get_obtained_from_os_bytes(void);
size_t GC_get_total_bytes(void); /* ever allocated */
size_t GC_get_bytes_since_gc(void);
size_t GC_get_expl_freed_bytes_since_gc(void);
size_t GC_get_size_map_at(int size); /* what a small request is rounded up to */

/* Five of those, read together. Any pointer may be NULL. */
void GC_get_heap_usage_safe(GC_word *heap_size, GC_word *free_bytes, GC_word *unmapped_bytes,
                            GC_word *bytes_since_gc, GC_word *total_bytes);

struct GC_prof_stats_s {
    GC_word heapsize_full, free_bytes_full; /* both include the unmapped bytes */
    GC_word unmapped_bytes;
    GC_word bytes_allocd_since_gc, allocd_bytes_before_gc;
    GC_word non_gc_bytes;
    GC_word gc_no;
    GC_word markers_m1;
    GC_word bytes_reclaimed_since_gc, reclaimed_bytes_before_gc;
    GC_word expl_freed_bytes_since_gc;
    GC_word obtained_from_os_bytes;
};

/* Fills up to `size` bytes, and returns how many are figures. The second takes no lock. */
size_t GC_get_prof_stats(struct GC_prof_stats_s *stats, size_t size);
#ifdef GC_THREADS
size_t GC_get_prof_stats_unsafe(struct GC_prof_stats_s *stats, size_t size);
#endif

/* Times count from the first call. Totals are in milliseconds, and the fraction is what the first
 * total leaves over. */
void GC_start_performance_measurement(void);
unsigned long GC_get_full_gc_total_time(void);
unsigned long GC_get_full_gc_total_ns_frac(void);
unsigned long GC_get_stopped_mark_total_time(void);
unsigned long GC_get_avg_stopped_mark_time_ns(void);

/* ---- Events. Each callback runs with the lock held, and NULL removes it. ---- */

typedef enum {
    GC_EVENT_START,
    GC_EVENT_MARK_START,
    GC_EVENT_MARK_END,
    GC_EVENT_RECLAIM_START,
    GC_EVENT_RECLAIM_END,
    GC_EVENT_END,
    GC_EVENT_PRE_STOP_WORLD,
    GC_EVENT_POST_STOP_WORLD,
    GC_EVENT_PRE_START_WORLD,
    GC_EVENT_POST_START_WORLD,
    GC_EVENT_THREAD_SUSPENDED,
    GC_EVENT_THREAD_UNSUSPENDED
} GC_EventType;

typedef void (*GC_on_collection_event_proc)(GC_EventType event);
void GC_set_on_collection_event(GC_on_collection_event_proc fn);
GC_on_collection_event_proc GC_get_on_collection_event(void);

#ifdef GC_THREADS
typedef void (*GC_on_thread_event_proc)(GC_EventType event, void *thread);
void GC_set_on_thread_event(GC_on_thread_event_proc fn);
GC_on_thread_event_proc GC_get_on_thread_event(void);
#endif

typedef void (*GC_on_heap_resize_proc)(GC_word new_size);
void GC_set_on_heap_resize(GC_on_heap_resize_proc fn);
GC_on_heap_resize_proc GC_get_on_heap_resize(void);

/* The heap has grown over a new range of addresses; or, with NULL, could not find `size` bytes. */
typedef void (*GC_on_os_get_mem_proc)(void *start, size_t size);
void GC_set_on_os_get_mem(GC_on_os_get_mem_proc fn);
GC_on_os_get_mem_proc GC_get_on_os_get_mem(void);

/* ---- Messages ---- */

/* `format` is printf()'s, for one argument. */
typedef void (*GC_warn_proc)(char *format, GC_word argument);
void GC_set_warn_proc(GC_warn_proc fn);
GC_warn_proc GC_get_warn_proc(void);
void GC_ignore_warn_proc(char *format, GC_word argument);

/* Called before the library aborts or, with NULL, exits. */
typedef void (*GC_abort_func)(const char *message);
void GC_set_abort_func(GC_abort_func fn);
GC_abort_func GC_get_abort_func(void);

void GC_set_log_fd(int descriptor);

/* ---- Settings that Loam only keeps and reports back ---- */

void GC_set_allocd_bytes_per_finalizer(GC_word bytes);
GC_word GC_get_allocd_bytes_per_finalizer(void);
void GC_set_dont_precollect(int value);
int GC_get_dont_precollect(void);
void GC_set_full_freq(int value);
int GC_get_full_freq(void);
void GC_set_java_finalization(int value);
int GC_get_java_finalization(void);
void GC_set_manual_vdb_allowed(int value);
int GC_get_manual_vdb_allowed(void);
void GC_set_max_prior_attempts(int value);
int GC_get_max_prior_attempts(void);
void GC_set_min_bytes_allocd(size_t bytes);
size_t GC_get_min_bytes_allocd(void);
void GC_set_mprotect_vdb_allowed(int value);
int GC_get_mprotect_vdb_allowed(void);
void GC_set_non_gc_bytes(GC_word bytes);
GC_word GC_get_non_gc_bytes(void);
void GC_set_rate(int value);
int GC_get_rate(void);

/* ---- The variables behind the settings, which older programs use directly ---- */

GC_VARIABLE_ int GC_all_interior_pointers, GC_dont_expand, GC_dont_gc, GC_dont_precollect;
GC_VARIABLE_ int GC_finalize_on_demand, GC_find_leak, GC_full_freq, GC_java_finalization;
GC_VARIABLE_ int GC_no_dls, GC_use_entire_heap;
GC_VARIABLE_ GC_word GC_free_space_divisor, GC_gc_no, GC_max_retries, GC_non_gc_bytes;
GC_VARIABLE_ unsigned long GC_time_limit;
GC_VARIABLE_ char *GC_stackbottom;
GC_VARIABLE_ GC_finalizer_notifier_proc GC_finalizer_notifier;
GC_VARIABLE_ GC_on_heap_resize_proc GC_on_heap_resize;
GC_VARIABLE_ GC_oom_func GC_oom_fn;
#ifdef GC_THREADS
GC_VARIABLE_ int GC_parallel;
#endif

GC_END_C_

#include "gc_debugging.h"
#include "gc_init_macro.h"
#ifdef _WIN32
#include "gc_windows.h"
#endif
#ifdef GC_PTHREADS
#include "gc_pthread_redirects.h"
#endif

#endif
