/* Loam: a garbage collector for C.
 *
 * A call that fails returns NULL, 0 or false, and loam_error() says why.
 *
 * A call takes at most 8 KiB of its caller's stack, beside what the program's own callbacks take
 * and the kernel's frame for a signal.
 *
 * A *collection point* is a call that allocates, collects, polls, blocks or runs finalizers. Only
 * there can an object move, or die, under a local variable that is not a root. While stacks are
 * scanned (the default) every local variable is a root, and collection points need no thought.
 * Another thread's collection may come at any time, so a reference that is kept anywhere else has
 * to be in an object or a root.
 *
 * Under `tags=` or `boxes=`, every exact field and root follows that encoding: a plain pointer in
 * one is a reference only if the encoding allows it. */
#ifndef LOAM_LOAM_H
#define LOAM_LOAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOAM_VERSION "0.1.0"

/* The headers need GCC or Clang, which may be in its MSVC mode. */
#ifdef _WIN32
#define LOAM_API /* one declaration serves the DLL and the static library */
#else
#define LOAM_API __attribute__((visibility("default")))
#endif
#define LOAM_INLINE static inline __attribute__((always_inline, unused))

typedef struct loam_heap loam_heap;
typedef struct loam_thread loam_thread;
typedef struct loam_tracer loam_tracer;
typedef struct loam_fiber loam_fiber;
typedef struct loam_weak loam_weak;

/* ---- Heaps ---- */

/* Makes a heap. `options` is NULL or a list such as "collector=appel, max-heap=1g". The environment
 * variable LOAM_OPTIONS overrides it. Heaps are independent: a pointer into one heap that is
 * stored in another retains nothing. */
LOAM_API loam_heap *loam_heap_create(const char *options);

/* Frees the heap with all its objects, kinds, fibers and thread handles, and runs no finalizer.
 * No other thread may be using it. */
LOAM_API void loam_heap_destroy(loam_heap *heap);

/* Why the calling thread's last failed call failed. */
LOAM_API const char *loam_error(void);

/* Every option with its default and meaning, as text for a terminal. */
LOAM_API const char *loam_options_help(void);

/* Called when an allocation cannot be met even after a full collection. It may drop references,
 * allocate, collect, and leave by longjmp() or an exception. It returns true to have the allocation
 * tried once more. */
typedef bool loam_exhaustion_fn(loam_thread *self, size_t size, void *data);
LOAM_API void loam_on_exhaustion(loam_heap *heap, loam_exhaustion_fn *hook, void *data);

/* Called with each misuse that Loam sees, each finding of `verify` and each thread that will not
 * stop, perhaps while the world is stopped, so it must not take a lock. Without a hook, misuse only
 * fails the call; under `verify` misuse and findings are written to standard error, and the program
 * aborts. */
typedef void loam_fault_fn(const char *message, void *data);
LOAM_API void loam_on_fault(loam_heap *heap, loam_fault_fn *hook, void *data);

/* ---- Threads ---- */

/* Attaches the calling thread, or returns the handle that it already has. A handle belongs to one
 * OS thread, so a fiber that migrates calls this again. A thread that exits is detached.
 *
 * A collection stops a thread that does not answer with SIGPWR, which attaching unblocks. Outside
 * loam_blocking(), an attached thread must not block or wait for that signal, and the program must
 * not replace its handler; one that was there first still gets every SIGPWR that is not Loam's.
 * Under `signals=off` a thread has to reach a collection point instead. After three seconds a
 * collection names the thread and the cause to the fault hook, or else on standard error, and goes
 * on waiting. */
LOAM_API loam_thread *loam_attach(loam_heap *heap);
LOAM_API void loam_detach(loam_thread *self);

/* Lets a waiting collection start. Needed only under `signals=off`, in loops that do not allocate.
 */
LOAM_INLINE void loam_poll(loam_thread *self);

/* Runs `fn`, which may block for long, so that collections neither wait for it nor signal it. It
 * must not touch references or movable objects, except inside loam_unblocked(). */
LOAM_API void *loam_blocking(loam_thread *self, void *(*fn)(void *), void *arg);
LOAM_API void *loam_unblocked(loam_thread *self, void *(*fn)(void *), void *arg);

/* ---- Kinds: where an object's references are, and what Loam may do with it ---- */

typedef uint32_t loam_kind; /* belongs to one heap; 0 is no kind */

enum {
    LOAM_BYTES = 1, /* in every heap: holds no references, and never moves */
    LOAM_WORDS = 2, /* in every heap: any word may be a reference, and it never moves */
};

enum {
    /* A reference reported by this kind or root may be an integer, so its target is pinned. With no
     * layout or callback, every word is reported. */
    LOAM_CONSERVATIVE = 1 << 0,
    /* Every reference is written with LOAM_STORE or its relatives, or followed by loam_touch(). */
    LOAM_BARRIERED = 1 << 1,
    /* The object may move, unless it is pinned. Objects above 32 KiB stay where they are. */
    LOAM_MOVABLE = 1 << 2,
    /* The object is a root, and stays in place, until loam_free(). */
    LOAM_UNCOLLECTABLE = 1 << 3,
    /* The object is a root, and stays in place, until the heap is destroyed. */
    LOAM_IMMORTAL = 1 << 4,
    /* The object is expected to live long, and is allocated straight into the old generation. */
    LOAM_TENURED = 1 << 5,
    /* The object's first word is NULL or points to its type information block: immortal or static
     * memory that starts with a loam_layout. Set that word once, with `=`, before any other. */
    LOAM_TYPED = 1 << 6,
    /* New objects are not zeroed. Only for kinds that hold no references. */
    LOAM_UNZEROED = 1 << 7,
    /* The kind's callback is safe while other threads write the object. */
    LOAM_CONCURRENT = 1 << 8,
    /* Every weak slot in the object is read with loam_weak_load(), and not even by loam_copy(), so
     * they can be cleared in steps. */
    LOAM_WEAK_LOADS = 1 << 9,
};

/* Listed fields, then elements that repeat to the end of the object. Offsets are in bytes, and are
 * multiples of the size of a pointer. A listed field may hold NULL, a pointer to anywhere outside
 * the heap, or a pointer to or into an object. */
typedef struct loam_layout {
    const uint32_t *fields;
    const uint32_t *tail_fields; /* offsets within one element */
    uint32_t field_count, tail_field_count;
    uint32_t tail_start, tail_stride; /* offset of the first element; size of each */
    const char *field_names;          /* for reports: NULL, or "left, right" */
} loam_layout;

/* Makes a kind, copying `name` and `layout`. A NULL layout means no references, unless `flags` has
 * LOAM_CONSERVATIVE or LOAM_TYPED. */
LOAM_API loam_kind loam_kind_new(loam_heap *heap, const char *name, unsigned flags,
                                 const loam_layout *layout);

/* LOAM_KIND(heap, flags, type, fields...) makes the kind of a struct from its reference fields, up
 * to 24. LOAM_ARRAY_KIND(heap, flags, type, tail, fields...) is for a struct whose last member
 * `tail` is an array of references. LOAM_LAYOUT and LOAM_ARRAY_LAYOUT give only the loam_layout.
 * All four are for use inside a function. */
#define LOAM_KIND(heap, flags, ...)                                                                \
    LOAM_KIND_(heap, flags, LOAM_LAYOUT(__VA_ARGS__), __VA_ARGS__, ~)
#define LOAM_ARRAY_KIND(heap, flags, ...)                                                          \
    LOAM_KIND_(heap, flags, LOAM_ARRAY_LAYOUT(__VA_ARGS__), __VA_ARGS__, ~)
#define LOAM_LAYOUT(...) LOAM_LAYOUT_(0, 0, __VA_ARGS__)
#define LOAM_ARRAY_LAYOUT(type, ...)                                                               \
    LOAM_LAYOUT_(1, offsetof(type, LOAM_FIRST_(__VA_ARGS__, ~)), type LOAM_REST_(__VA_ARGS__))

/* A field that a loam_layout cannot describe: one that is weak, or that holds a reference only
 * while a tag beside it says so. */
enum {
    LOAM_STRONG,
    LOAM_WEAK,         /* as for loam_trace_weak() */
    LOAM_KEY,          /* of an ephemeron, as for loam_trace_ephemeron() */
    LOAM_VALUE_OF_KEY, /* of the key that is listed just before it */
};
typedef struct loam_field {
    uint32_t offset;
    uint32_t role; /* one of those above */
    /* With a mask that is not 0: the field holds a reference only while the byte at `tag_offset`,
     * masked, is from `first_tag` to `last_tag`. Write the two with LOAM_STORE_TAGGED. */
    uint32_t tag_offset;
    uint8_t tag_mask, first_tag, last_tag;
} loam_field;

/* Makes a kind from `count` fields. Unless `tail_stride` is 0, those from offset `tail_start` on
 * are in the first of the elements that repeat to the end of the object. */
LOAM_API loam_kind loam_kind_new_fields(loam_heap *heap, const char *name, unsigned flags,
                                        const loam_field *fields, size_t count, size_t tail_start,
                                        size_t tail_stride);

/* Reports an object's references with loam_trace() and loam_trace_range(). `size` is at least the
 * size asked for. It must accept a zeroed object, and may run on several threads at once. It runs
 * while the world is stopped, so it must not take a lock, allocate, or read other movable objects.
 * It may write to its object, and report slots outside it in memory that does not move; under
 * LOAM_BARRIERED those need loam_touch(). An object that has moved is seen at its new place, while
 * pointers into itself are still old. */
typedef void loam_trace_fn(loam_tracer *tracer, void *object, size_t size, void *data);
LOAM_API loam_kind loam_kind_new_traced(loam_heap *heap, const char *name, unsigned flags,
                                        loam_trace_fn *trace, void *data);

/* The same for an object that may be large, so that one store does not cost all of it. The callback
 * reports at least the slots, and the ephemerons, that overlap the bytes from offset `from` up to
 * `to`. They must lie in the object, and may be rewritten only after it has returned. */
typedef void loam_trace_part_fn(loam_tracer *tracer, void *object, size_t size, size_t from,
                                size_t to, void *data);
LOAM_API loam_kind loam_kind_new_ranged(loam_heap *heap, const char *name, unsigned flags,
                                        loam_trace_part_fn *trace, void *data);

/* Reports the reference stored at `slot`, or each one in `size` bytes from `start`. Loam rewrites
 * a slot whose target has moved. A slot may be reported more than once. */
LOAM_API void loam_trace(loam_tracer *tracer, void *slot);
LOAM_API void loam_trace_range(loam_tracer *tracer, void *start, size_t size);

/* Report a slot that does not keep its target. It is rewritten if that moves, and set to zero when
 * a loam_weak of the same sort would be cleared. So a key outlasts finalizers that can reach it;
 * `value_slot` may be NULL. To clear slots, Loam runs the callback again with the world stopped,
 * and the call that clears one returns true. Such slots are always exact. */
LOAM_API bool loam_trace_weak(loam_tracer *tracer, void *slot);
LOAM_API bool loam_trace_ephemeron(loam_tracer *tracer, void *key_slot, void *value_slot);

/* ---- Allocation ---- */

/* Returns a zeroed object aligned to 16 bytes, or NULL when the heap is exhausted. */
LOAM_INLINE void *loam_alloc(loam_thread *self, loam_kind kind, size_t size);

/* The same for any power-of-two alignment, which the object keeps if it moves. */
LOAM_API void *loam_alloc_aligned(loam_thread *self, loam_kind kind, size_t size, size_t alignment);

/* Fills `objects`, which must be on the stack or in a root, at one collection point. Returns how
 * many it made: fewer than `count` only when the heap is nearly exhausted. */
LOAM_API size_t loam_alloc_many(loam_thread *self, loam_kind kind, size_t size, void **objects,
                                size_t count);

/* Like calloc(): any word may be a reference, fields are assigned with `=`, and a pointer just past
 * the end keeps the object. */
LOAM_INLINE void *loam_malloc(loam_thread *self, size_t size);

/* Resizes an object within its kind, zeroing what is new. If the result is another object, the old
 * one is freed, and the new one gets the destructor unless that has begun. A NULL object means
 * loam_malloc(). On failure the object is untouched. */
LOAM_API void *loam_realloc(loam_thread *self, void *object, size_t size);

/* Frees an object now, cancels its finalizer and clears each loam_weak that refers to it. A weak
 * slot is left dangling like any other. NULL is allowed. */
LOAM_API bool loam_free(loam_thread *self, void *object);

/* The start, usable size and kind of the object that `pointer` points to or into; else NULL or 0.
 */
LOAM_API void *loam_base(loam_heap *heap, const void *pointer);
LOAM_API size_t loam_size(loam_heap *heap, const void *pointer);
LOAM_API loam_kind loam_kind_of(loam_heap *heap, const void *pointer);

/* ---- Writing references into LOAM_BARRIERED objects; harmless on any other memory ---- */

/* `object->field = value`. Evaluates the value first, then the object, once each. */
#define LOAM_STORE(self, object, field, value) LOAM_WRITE_(loam_store, self, object, field, value)

/* The same but cheaper, for an object made at the thread's latest collection point. One from
 * loam_alloc_many() must have stayed in an array on the stack. */
#define LOAM_INIT(self, object, field, value) LOAM_WRITE_(loam_init_, self, object, field, value)

/* Writes a value and the tag beside it, in the order that another thread's collection needs. */
#define LOAM_STORE_TAGGED(self, object, field, value, tag_field, tag)                              \
    LOAM_STORE_TAGGED_(self, object, field, value, tag_field, tag,                                 \
                       LOAM_JOIN_(loam_tagged_, __COUNTER__))

LOAM_INLINE void loam_store(loam_thread *self, void *slot, const void *value);

/* Atomically stores `value` if the slot holds `expected`, and says whether it did. */
LOAM_API bool loam_compare_and_swap(loam_thread *self, void *slot, const void *expected,
                                    const void *value);

/* memmove() for `size` bytes that may hold references. All three are multiples of a pointer's size.
 */
LOAM_API void loam_copy(loam_thread *self, void *to, const void *from, size_t size);

/* The barrier for a whole object of a kind from loam_kind_new_traced(), after plain stores to any
 * slots that its callback reports. If a collection can come first, as while a coroutine runs on its
 * stack, a root callback has to report those slots until then. */
LOAM_INLINE void loam_touch(loam_thread *self, void *object);

/* ---- Roots ----
 * By default the roots are attached threads' stacks, registers and thread-local data, and the
 * static data of the program and its libraries. They are conservative. Memory from malloc() is no
 * root. */

/* Makes the words of a range roots: exact ones, or with LOAM_CONSERVATIVE ambiguous ones. Adding
 * a range with the same start replaces it. */
LOAM_API bool loam_add_roots(loam_thread *self, void *start, size_t size, unsigned flags);
LOAM_API bool loam_remove_roots(loam_thread *self, void *start);

/* Has `report` called for roots, once or more in each collection, under a trace callback's rules.
 */
typedef void loam_roots_fn(loam_tracer *tracer, void *data);
LOAM_API bool loam_add_root_callback(loam_thread *self, loam_roots_fn *report, void *data,
                                     unsigned flags);
LOAM_API bool loam_remove_root_callback(loam_thread *self, loam_roots_fn *report, void *data);

/* Make a variable an exact root: a global one until loam_remove_roots(self, &variable), a local one
 * until its block ends. */
#define LOAM_GLOBAL(self, variable) loam_add_roots(self, &(variable), sizeof(void *), 0)
#define LOAM_LOCAL(self, variable) LOAM_LOCAL_(self, variable, __COUNTER__)

/* longjmp() skips the ends of blocks: take loam_locals() before setjmp(), and unwind to it before
 * the jump. Under `stacks=off`, a jump out of a hook or a finalizer always needs that.
 * pthread_exit() and cancellation need nothing: the thread's stack is scanned instead. */
LOAM_INLINE void *loam_locals(loam_thread *self);
LOAM_INLINE void loam_unwind(loam_thread *self, void *locals);

/* Keeps an object alive and in place until the matching unpin. Pins nest. */
LOAM_API bool loam_pin(loam_thread *self, const void *object);
LOAM_API bool loam_unpin(loam_thread *self, const void *object);

/* Keeps a reference on a scanned stack up to this point, however the compiler optimises. */
LOAM_INLINE void loam_keep_alive(const void *object);

/* A number for the object's identity, the same after every move. Never 0, except on failure. */
LOAM_API uint64_t loam_hash(loam_thread *self, const void *object);

/* ---- Counted references ----
 * Under every collector, a retained object is a root and stays in place: a retain is a pin.
 *
 * A program that sets the option `counted` declares that its variables only borrow: an object may
 * die as soon as it loses its last retain, or its last reference from a LOAM_BARRIERED object. A
 * new object has neither, and lives by the usual roots until it gets one. Under
 * `collector=refcount` the call that takes the last of them runs the finalizers and frees the
 * objects before it returns. It may be a release, a store or a free, and is a collection point if
 * it runs a finalizer. */

/* Returns `object`, or NULL on failure. Both calls allow NULL. */
LOAM_API void *loam_retain(loam_thread *self, const void *object);
LOAM_API bool loam_release(loam_thread *self, const void *object);

/* Releases whatever a pointer variable holds when its block ends. It does not retain. */
#define LOAM_SCOPED(self, variable) LOAM_SCOPED_(self, variable, __COUNTER__)

/* ---- Fibers ---- */

/* Declares a stack on which the program will run. It is a root until it is freed. One that is an
 * array on another stack must be declared after that one, unless makecontext() or a signal leads to
 * it, or the option `whole-stacks` is set. */
LOAM_API loam_fiber *loam_fiber_new(loam_thread *self, void *stack, size_t size);
LOAM_API void loam_fiber_free(loam_thread *self, loam_fiber *fiber);

/* From now on the fiber is no root: it lives as long as `owner` does, which a thread that runs on
 * it keeps too. Loam frees the handle when the owner dies, after any finalizer, but not the stack.
 * With NULL it is a root again. */
LOAM_API bool loam_fiber_set_owner(loam_thread *self, loam_fiber *fiber, const void *owner);

/* Promises that nothing changes a reference on a fiber's stack, or in its LOAM_LOCAL variables,
 * until loam_fiber_switch() returns to it. Then a pause scans it only if it has run since the last.
 * To write to it while it is suspended, as a channel may, withdraw the promise first; it can be
 * made again at once. The stack must last until the fiber is freed. NULL makes the same promise for
 * the calling thread's own stack and thread-local data, whenever it waits inside a call of Loam's
 * such as loam_blocking(). `verify` finds a broken promise. */
LOAM_API bool loam_fiber_set_private(loam_thread *self, loam_fiber *fiber, bool is_private);

/* Leaves the running fiber `from` (NULL for the thread's own stack) by calling `swap`, which does
 * the switch, as with swapcontext(). Returns when `swap` does, perhaps on another thread. But a
 * fiber that is inside a finalizer or a hook has to resume on the thread that called that. */
LOAM_API void loam_fiber_switch(loam_thread *self, loam_fiber *from, void (*swap)(void *),
                                void *arg);

/* ---- Weak references and finalizers ---- */

/* A weak reference is an object itself. It is cleared once its target can be reached only weakly
 * or from objects that await finalization, before any finalizer runs. */
LOAM_API loam_weak *loam_weak_new(loam_thread *self, void *target);

/* An ephemeron is a weak reference that keeps `value` alive for as long as it and `key` both are.
 * It is cleared only when no finalizer can reach the key either. */
LOAM_API loam_weak *loam_ephemeron_new(loam_thread *self, void *key, void *value);

/* Returns the target or key, or NULL once cleared. `value`, unless NULL, gets the value. */
LOAM_API void *loam_weak_get(loam_thread *self, loam_weak *weak, void **value);

/* Changes an ephemeron's value. Returns false if it has been cleared. */
LOAM_API bool loam_ephemeron_set(loam_thread *self, loam_weak *ephemeron, void *value);

/* Reads a weak slot or a key of a LOAM_WEAK_LOADS kind: NULL if its target has died, though it is
 * not cleared yet. A key's value is good only after this has returned the key. To reuse an entry
 * whose key this gave as NULL, store the key before the value. In any other kind a plain load is
 * safe. */
LOAM_API void *loam_weak_load(loam_thread *self, const void *slot);

/* Retains the target or key and returns it, in one step, or returns NULL once cleared. */
LOAM_API void *loam_weak_retain(loam_thread *self, loam_weak *weak);

/* An ordered finalizer runs before those of the objects that its object refers to, and never if
 * other objects lead back to its own. An unordered one runs in any order, in cycles too. The third
 * sort is unordered, but those that are due together run in reverse order of being set. */
enum { LOAM_UNORDERED = 0, LOAM_ORDERED = 1, LOAM_NEWEST_FIRST = 2 };

/* Has `fn` called once after the object becomes unreachable; NULL cancels. The object and all that
 * it refers to are intact in `fn`, which may resurrect it. `data` is a root until then. */
typedef void loam_finalizer_fn(loam_thread *self, void *object, void *data);
LOAM_API bool loam_set_finalizer(loam_thread *self, void *object, loam_finalizer_fn *fn, void *data,
                                 unsigned order);

/* Has `fn` called once for each object of a kind, with no cost until it dies. That waits until no
 * finalizer can reach the object, its own included, so none meets a destroyed one. Among
 * themselves destructors are like unordered finalizers. `data` is no root. */
LOAM_API bool loam_set_destructor(loam_heap *heap, loam_kind kind, loam_finalizer_fn *fn,
                                  void *data);

/* Before a heap is destroyed: collects, and then runs every finalizer and destructor that is left,
 * newest first, whether or not its object lives. Returns their number. They may set more. */
LOAM_API size_t loam_finalize_all(loam_thread *self);

/* Runs the finalizers that are due and returns their number. They never run inside an allocation,
 * except under `finalize=auto`. */
LOAM_API size_t loam_run_finalizers(loam_thread *self);

/* ---- Collecting ---- */

typedef enum loam_collection {
    LOAM_FULL,    /* finds every dead object */
    LOAM_MINOR,   /* the smallest collection that the collector has */
    LOAM_RELEASE, /* full; compacts where it may, and gives all free memory back to the system */
} loam_collection;

LOAM_API void loam_collect(loam_thread *self, loam_collection what);

/* Spends up to about `nanoseconds` of idle time on incremental work. Returns true if more is left.
 */
LOAM_API bool loam_step(loam_thread *self, uint64_t nanoseconds);

/* Spends about as long on a full collection, which it starts unless one is under way. Returns true
 * once that has ended. A collector that cannot work in steps does it all. */
LOAM_API bool loam_collect_step(loam_thread *self, uint64_t nanoseconds);

/* Between these two, which nest, no thread's allocation collects: the heap grows, or is exhausted.
 * A call that asks for a collection still gets one. */
LOAM_API bool loam_disable(loam_thread *self);
LOAM_API bool loam_enable(loam_thread *self);

/* Changes options that only tune a heap, such as "growth=3, pause=2ms". LOAM_OPTIONS still
 * overrides them. */
LOAM_API bool loam_set_options(loam_thread *self, const char *options);

/* Says that objects now own this much more memory outside the heap, or less. It counts towards the
 * next collection, but this is no collection point. */
LOAM_API void loam_report_external(loam_thread *self, ptrdiff_t bytes);

/* Sets the one hook that runs after marking, under a trace callback's rules, so that a runtime can
 * sweep tables of its own. The dead are still intact, and so is all that finalizers can reach. With
 * LOAM_MINOR, nothing that was there at its last call has died or moved. It may run twice in a
 * collection: objects die before they slide. Once a heap has had one, each cycle clears all its
 * weak references in one pause. */
typedef void loam_marked_fn(loam_heap *heap, loam_collection what, void *data);
LOAM_API void loam_on_marked(loam_heap *heap, loam_marked_fn *hook, void *data);

/* In that hook, once for each pointer: where it points now, or NULL if its object has died. */
LOAM_API void *loam_survivor(loam_heap *heap, const void *object);

/* Collects, and then calls `fn` once for each object that was left, until it returns false. Returns
 * whether it came to the end. They stay alive and in place meanwhile, so `fn` may use the heap, but
 * it must return. */
typedef bool loam_walk_fn(void *object, loam_kind kind, size_t size, void *data);
LOAM_API bool loam_walk(loam_thread *self, loam_walk_fn *fn, void *data);

#ifdef __cplusplus
}
#endif

#include <loam/inline.h>
#include <loam/inspect.h>

#endif
