/* The drop-in for Boehm's libgc.so.1: what its files share.
 *
 * There is one heap, made at the first call that needs it. The heap lock is libgc's allocation
 * lock, and guards everything here. A program may call back in while it holds that lock.
 *
 * The library's own static data is no root. Its exported variables may have been copied into the
 * program, which may write them at any time, so they are read afresh where they matter. */
#pragma once

#define GC_BUILD
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc/gc.h>
#include <gc/gc_disclaim.h>
#include <gc/gc_gcj.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <gc/javaxfc.h>

#include "runtime/heap.h"

#include <inttypes.h>

/* ---- What libgc exports with no declaration in its headers ---- */

enum { ARRAYS_BYTES = 182768, FREE_LIST_LENGTH = 129 };

extern void *GC_arrays[ARRAYS_BYTES / sizeof(void *)];
extern void **const GC_aobjfreelist_ptr, **const GC_objfreelist_ptr;
extern void **const GC_uobjfreelist_ptr, **const GC_auobjfreelist_ptr;
extern GC_abort_func GC_on_abort;
extern GC_push_other_roots_proc GC_push_other_roots;

PRINTF_LIKE(1, 2) void GC_printf(const char *format, ...);
PRINTF_LIKE(1, 2) void GC_err_printf(const char *format, ...);
PRINTF_LIKE(1, 2) void GC_log_printf(const char *format, ...);
void GC_incr_bytes_allocd(size_t bytes);
void GC_incr_bytes_freed(size_t bytes);

#pragma GCC visibility push(hidden)

#define THREAD_LOCAL OS_THREAD_LOCAL

enum { WORD = sizeof(GC_word), DEBUG_HEADER = 32 };

/* libgc numbers its kinds from 0, and programs know the first four. */
enum { ATOMIC = BUILT_IN_KINDS, NORMAL, UNCOLLECTABLE, ATOMIC_UNCOLLECTABLE };

static inline loam_kind kind_numbered(int number) {
    return (loam_kind)number + ATOMIC;
}

static inline int kind_number(loam_kind kind) {
    return (int)(kind - ATOMIC);
}

/* The `data` of every kind that has any. */
struct kind_info {
    GC_word descriptor;
    void **free_list;
    GC_disclaim_proc disclaim;
    GC_describe_type_fn describe;
    bool adds_size; /* to the descriptor */
    bool marks_from_all;
};

struct adaptor {
    loam_heap *heap; /* NULL until it is ready */
    size_t padding;  /* a byte, while a pointer just past an object has to keep it */
    bool threaded;   /* the program expects its mark procedures to run in parallel */
    bool busy;       /* a collection is under way, so its callbacks can start no other */
    bool collecting; /* the world is stopped for a collection */

    /* What the program and the GC_ variables of the environment asked for. */
    size_t min_heap, max_heap;
    unsigned markers;
    bool incremental, never_incremental, manual_only, executable, ignores_gcj, aborts_on_leak;
    bool wants_markers, forks_by_hand;
    bool logs, dumps, prints_map, loops_on_abort;
    GC_stop_func stop;
    GC_start_callback_proc on_start;
    GC_on_collection_event_proc on_event;
    GC_on_thread_event_proc on_thread_event;
    GC_await_finalize_proc on_due;
    GC_toggleref_func toggle;
    GC_has_static_roots_func filter;
    GC_warn_proc warn;
    GC_sp_corrector_proc correct_stack;
    GC_on_os_get_mem_proc on_growth;
    GC_on_mark_stack_empty_proc on_stack_empty;
    struct marker *marker;    /* while that one is being called */
    unsigned most_finalizers; /* in one call, or 0 */
    struct masking masking;
    uint8_t displacements[PAGE]; /* those that count while interior pointers do not */
};

extern struct adaptor gc;

/* ---- libgc/start.c ---- */

/* Makes the heap unless it is there, and attaches the calling thread. NULL if it cannot attach. */
loam_thread *gc_attach(void);

/* With the lock held, outside a collection: brings the heap into line with the settings. */
void gc_apply_settings(void);

/* The heap if it has been made. Pairs with the store in start.c. */
static inline loam_heap *gc_heap_if_any(void) {
    return __atomic_load_n(&gc.heap, __ATOMIC_ACQUIRE);
}

static inline loam_heap *gc_heap(void) {
    if (UNLIKELY(!gc_heap_if_any())) gc_attach();
    return gc.heap;
}

static inline loam_thread *gc_self(void) {
    return LIKELY(own_threads) ? own_threads : gc_attach();
}

/* Returns the world if this call locked it. Until there is a heap, there is nothing to lock. */
static inline struct world *gc_lock(void) {
    loam_heap *heap = gc_heap_if_any();
    if (!heap || world_is_locked_by_caller(&heap->world)) return NULL;
    world_lock(&heap->world, NULL);
    return &heap->world;
}

static inline void gc_unlock(struct world *const *locked) {
    if (*locked) world_unlock(*locked);
}

/* Holds the lock to the end of the block. */
#define LOCK_SCOPE()                                                                               \
    struct world *const locked __attribute__((cleanup(gc_unlock), unused)) = gc_lock()

/* The cell that `pointer` points to or into, or NULL. */
static inline char *gc_cell(const void *pointer) {
    loam_heap *heap = gc_heap_if_any();
    return heap ? cell_at(&heap->space, pointer) : NULL;
}

static inline struct block *gc_block(const void *cell) {
    return block_of(&gc.heap->space, cell);
}

static inline size_t gc_cell_size(const void *cell) {
    return cell_size_at(&gc.heap->space, gc_block(cell), cell);
}

/* Whether the program has freed a cell that has to wait for a collection. */
static inline bool gc_is_freed(const char *cell) {
    const struct space *space = &gc.heap->space;
    return bit_test(space->freed, granule_of(space, cell));
}

/* A table is about to name the cell, so GC_free() must leave it for a collection to reclaim. */
static inline void gc_attach_to(const char *cell) {
    const struct space *space = &gc.heap->space;
    if (cell && !bit_test(space->attached, granule_of(space, cell)))
        cell_annotate(space, space->attached, cell);
}

/* ---- libgc/environment.c ---- */

void gc_read_environment(void);

/* ---- libgc/threads.c ---- */

void gc_thread_attached(loam_thread *self);

/* Runs `fn` as a thread that may touch the heap, even inside GC_do_blocking(). */
void *gc_call_running(loam_thread *self, void *(*fn)(void *), void *arg);

void gc_visit_thread_results(loam_tracer *tracer);

/* ---- libgc/allocate.c ---- */

/* Pads the size, and asks the program's hook if memory runs out. */
void *gc_allocate(loam_kind kind, size_t size);

/* Frees a cell for the next collection to reclaim. Returns NULL if it cannot, or need not. */
void *gc_free_locked(char *cell);

/* ---- libgc/kinds.c ---- */

bool gc_make_first_kinds(loam_heap *heap);

/* Makes a kind with a copy of `info`, from a layout or a callback. Returns 0 for want of memory. */
loam_kind gc_add_kind(const char *name, unsigned flags, const loam_layout *layout,
                      loam_trace_fn *trace, struct kind_info info);

/* The same for a kind that its descriptor describes; it aborts for want of memory. */
loam_kind gc_add_described_kind(const char *name, struct kind_info info, bool cleared);

/* With the lock held. It aborts for a number that is no kind's. */
struct kind_info *gc_kind_info(int number);

void gc_empty_free_lists(void);

/* ---- libgc/descriptors.c ---- */

enum { MOST_FIELDS = 256 };

/* Where GC_push_all() and its like report to on this thread, or NULL. */
extern THREAD_LOCAL loam_tracer *gc_tracer;

/* A procedure sees a megabyte of room on its mark stack. */
static inline struct GC_ms_entry *gc_stack_limit(const loam_tracer *tracer) {
    return (struct GC_ms_entry *)((uintptr_t)tracer + MIB);
}

/* Lists the offsets that a descriptor names; false if they are not fixed, or are too many. */
bool gc_list_fields(GC_word descriptor, uint32_t fields[MOST_FIELDS], uint32_t *count);

void gc_trace_described(loam_tracer *tracer, char *object, size_t size, GC_word descriptor);
void gc_set_proc(unsigned index, GC_mark_proc proc);

/* ---- libgc/roots.c ---- */

bool gc_start_roots(loam_heap *heap);
void gc_push_nothing(void);

/* Between these two, GC_push_other_roots runs exactly once. */
void gc_expect_other_roots(void);
void gc_finish_other_roots(void);

/* From a root or a mark procedure: keeps the cell. False if the caller is neither. */
bool gc_push_cell(const void *cell);

/* ---- libgc/pushing.c ---- */

/* While roots are being pushed. */
void gc_push_corrected_stacks(void);

/* With all that is reachable marked: lets the program push more, until it has no more. */
void gc_offer_empty_stack(struct marker *marker);

/* ---- libgc/collect.c ---- */

void gc_start_observing(loam_heap *heap);

/* ---- libgc/links.c ---- */

void gc_ask_toggles(void);
void gc_visit_toggles(loam_tracer *tracer);
void gc_clear_short_links(const struct marker *marker);
void gc_clear_long_links(const struct marker *marker);
void gc_settle_links(void);
void gc_dump_links(void);

/* ---- libgc/finalize.c ---- */

/* With no lock held: runs the finalizers that are due, or tells the program of them. */
void gc_offer_finalizers(void);

/* ---- libgc/disclaim.c ---- */

void gc_mark_from_disclaimed(struct marker *marker);
void gc_find_disclaimed(struct marker *marker);
void gc_run_disclaimers(void);

/* ---- libgc/marks.c ---- */

void gc_forget_marks(void);

/* Calls `fn` for each cell of a kind that the marker has not reached, and that was not freed. */
void gc_each_dead_cell(struct marker *marker, const struct kind *kind,
                       void (*fn)(struct marker *marker, char *cell));

/* ---- libgc/debug.c ---- */

/* Reports overwritten objects and, if asked for, leaks. */
void gc_check_objects(struct marker *marker);

/* ---- libgc/statistics.c ---- */

/* Bytes that this thread has freed and not yet added to the total. */
extern THREAD_LOCAL size_t gc_freed_bytes;

void gc_count_freed(void);
void gc_count_start(void);
void gc_count_stopped(void);
void gc_count_marked(void);
void gc_count_end(void);

/* Tells the program if the heap's size has changed, or its range has grown. */
void gc_announce_size(void);

/* ---- libgc/messages.c ---- */

void gc_print_warning(char *format, GC_word argument);
void gc_print_abort(const char *message);
void gc_redirect_output(int descriptor, bool log_only);

/* `format` takes at most one word, and starts as libgc's warnings do. */
void gc_warn(const char *format, GC_word argument);
#define WARNING(text) "GC Warning: " text "\n"

/* For a misuse that libgc's interface gives no way to report. */
__attribute__((noreturn)) void gc_abort(const char *message);

#pragma GCC visibility pop
