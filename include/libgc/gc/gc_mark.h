/* Kinds of object with their own layouts or mark procedures, roots that the program pushes, and
 * mark bits. A name that ends in `_inner` is for a caller that holds the lock. */
#ifndef GC_MARK_H
#define GC_MARK_H

#include "gc.h"

GC_BEGIN_C_

/* ---- Descriptors: one word that says where an object's pointers are ----
 *
 *   Low bits          The rest
 *   GC_DS_LENGTH      how many bytes to scan, from the start
 *   GC_DS_BITMAP      a bit for each word; the highest bit stands for the first word
 *   GC_DS_PROC        a mark procedure's index, and a value for it: see GC_MAKE_PROC
 *   GC_DS_PER_OBJECT  the offset of the real descriptor in the object; or, if negative,
 *                     -(offset + GC_INDIR_PER_OBJ_BIAS) in what its first word points to */
#define GC_DS_TAG_BITS 2
#define GC_DS_TAGS 3
#define GC_DS_LENGTH 0
#define GC_DS_BITMAP 1
#define GC_DS_PROC 2
#define GC_DS_PER_OBJECT 3
#define GC_INDIR_PER_OBJ_BIAS 16

#define GC_LOG_MAX_MARK_PROCS 6
#define GC_MAX_MARK_PROCS 64
#define GC_RESERVED_MARK_PROCS 8 /* GC_new_proc() returns none below this */
#define GC_GCJ_RESERVED_MARK_PROC_INDEX 0
#define GC_MAKE_PROC(index, value)                                                                 \
    ((value) << (GC_LOG_MAX_MARK_PROCS + GC_DS_TAG_BITS) | (index) << GC_DS_TAG_BITS | GC_DS_PROC)

/* ---- Pointers with tags, or packed into fewer bits ----
 * A scanned word then also stands for the address (word & mask) << shift. Set both before the first
 * allocation. A mark procedure has to work that address out itself. */
void GC_set_pointer_mask(GC_word mask);
GC_word GC_get_pointer_mask(void);
void GC_set_pointer_shift(unsigned shift);
unsigned GC_get_pointer_shift(void);

/* ---- Mark procedures ---- */

/* Neither has contents that a program may use. */
struct GC_ms_entry {
    void *opaque;
};
struct GC_hblk_s {
    void *opaque;
};

/* Pushes each pointer of an object, passing `top` from one push to the next, and returns the last.
 * It runs while the world is stopped, and must accept an object that is still zeroed. */
typedef struct GC_ms_entry *(*GC_mark_proc)(GC_word *object, struct GC_ms_entry *top,
                                            struct GC_ms_entry *limit, GC_word value);
unsigned GC_new_proc(GC_mark_proc proc);
unsigned GC_new_proc_inner(GC_mark_proc proc);

/* How much of an object libgc asks one call to deal with. Loam sets no limit. */
#define GC_PROC_BYTES 100

/* Every object lies between these two. The macro skips the call for a word that does not. */
GC_VARIABLE_ void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;
struct GC_ms_entry *GC_mark_and_push(void *object, struct GC_ms_entry *top,
                                     struct GC_ms_entry *limit, void **slot);
#define GC_MARK_AND_PUSH(object, top, limit, slot)                                                 \
    ((GC_word)(object) < (GC_word)GC_least_plausible_heap_addr ||                                  \
             (GC_word)(object) > (GC_word)GC_greatest_plausible_heap_addr                          \
         ? (top)                                                                                   \
         : GC_mark_and_push(object, top, limit, slot))

/* Push every word of a range, or the words of an object that a descriptor names. */
struct GC_ms_entry *GC_ms_push_all(void *low, void *high, struct GC_ms_entry *top,
                                   struct GC_ms_entry *limit);
struct GC_ms_entry *GC_ms_push_obj_descr(void *object, GC_word descriptor, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit);

/* An earlier name for GC_ms_push_all(). */
struct GC_ms_entry *GC_custom_push_range(void *low, void *high, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit);

/* Called when all that is reachable has been marked, and again for as long as it pushes something
 * new. With GC_is_marked() it can implement ephemerons. */
typedef struct GC_ms_entry *(*GC_on_mark_stack_empty_proc)(struct GC_ms_entry *top,
                                                           struct GC_ms_entry *limit);
void GC_set_on_mark_stack_empty(GC_on_mark_stack_empty_proc fn);
GC_on_mark_stack_empty_proc GC_get_on_mark_stack_empty(void);

/* ---- Kinds ---- */

/* Returns the kind's number. With `adds_size`, each object's size is added to the descriptor. */
unsigned GC_new_kind(void **free_list, GC_word descriptor, int adds_size, int zeroed);
unsigned GC_new_kind_inner(void **free_list, GC_word descriptor, int adds_size, int zeroed);
void **GC_new_free_list(void);
void **GC_new_free_list_inner(void);

GC_ALLOCATOR_(1) void *GC_generic_malloc(size_t size, int kind);
GC_ALLOCATOR_(1) void *GC_generic_malloc_ignore_off_page(size_t size, int kind);
GC_ALLOCATOR_(1) void *GC_generic_malloc_uncollectable(size_t size, int kind);
GC_ALLOCATOR_(1) void *GC_generic_or_special_malloc(size_t size, int kind);
GC_ALLOCATOR_(1) void *GC_debug_generic_malloc(size_t size, int kind, GC_EXTRA_PARAMS);
GC_ALLOCATOR_(1) void *GC_debug_generic_or_special_malloc(size_t size, int kind, GC_EXTRA_PARAMS);
#define GC_GENERIC_MALLOC(size, kind)                                                              \
    GC_CHOOSE_(GC_generic_malloc, GC_debug_generic_malloc)(size, kind GC_ORIGIN_)
#define GC_GENERIC_OR_SPECIAL_MALLOC(size, kind)                                                   \
    GC_CHOOSE_(GC_generic_or_special_malloc, GC_debug_generic_or_special_malloc)                   \
    (size, kind GC_ORIGIN_)

/* Returns the kind. `size` may be NULL. */
int GC_get_kind_and_size(const void *object, size_t *size);

/* GC_init_gcj_malloc() of gc_gcj.h, with types. The descriptor is at `offset` in each type. */
void GC_init_gcj_malloc_mp(unsigned index, GC_mark_proc proc, size_t offset);

/* For reports of leaks: names an object's type in a string of at most this size. */
#define GC_TYPE_DESCR_LEN 40
typedef void (*GC_describe_type_fn)(void *object, char *text);
void GC_register_describe_type_fn(int kind, GC_describe_type_fn describe);

/* A debug object starts this far past its base. */
GC_ATTR_CONST size_t GC_get_debug_header_size(void);
#ifdef GC_BUILD
GC_VARIABLE_ const size_t GC_debug_header_size;
#else
GC_VARIABLE_ size_t GC_debug_header_size;
#endif
#define GC_USR_PTR_FROM_BASE(base) ((void *)(GC_get_debug_header_size() + (char *)(base)))

/* ---- Roots that the program pushes ---- */

/* Each is called once in a collection, with the lock held: the first before the world stops, and
 * the second after. */
typedef void (*GC_start_callback_proc)(void);
void GC_set_start_callback(GC_start_callback_proc fn);
GC_start_callback_proc GC_get_start_callback(void);
typedef void (*GC_push_other_roots_proc)(void);
void GC_set_push_other_roots(GC_push_other_roots_proc fn);
GC_push_other_roots_proc GC_get_push_other_roots(void);

/* For that second procedure. The eager form is for a stack, or a range that will not last. */
void GC_push_all(void *low, void *high);
void GC_push_all_eager(void *low, void *high);
void GC_push_conditional(void *low, void *high, int all);
void GC_push_obj_descr(void *object, GC_word descriptor);
void GC_push_proc(GC_word descriptor, void *object); /* its earlier name and order */
void GC_push_finalizer_structures(void);

/* Gives `push` the calling thread's registers and its stack up to `base`. Frames older than
 * `cold_frame`, which may be NULL, will outlast the call; the rest comes with the hint. */
#define GC_CUSTOM_PUSH_HINT_EAGER 1U
typedef void (*GC_custom_push_proc)(void **low, void **high, void *data, unsigned hint);
void GC_custom_push_regs_and_stack(GC_custom_push_proc push, void *data,
                                   const struct GC_stack_base *base, void *cold_frame);

/* Whether an address is in static data that the collector found by itself. */
int GC_is_tmp_root(void *address);

/* Wipes stale pointers from the stack just below the caller, and returns its argument. */
void *GC_clear_stack(void *result);

/* ---- Marks and blocks, with the lock held ---- */

int GC_is_marked(const void *object);
void GC_set_mark_bit(const void *object);
void GC_clear_mark_bit(const void *object);

typedef void (*GC_reachable_object_proc)(void *object, size_t size, void *data);
void GC_enumerate_reachable_objects_inner(GC_reachable_object_proc fn, void *data);

/* A *block* holds objects of one kind and size, and is a multiple of this many bytes. */
GC_ATTR_CONST size_t GC_get_hblk_size(void);
typedef void (*GC_walk_hblk_fn)(struct GC_hblk_s *block, void *data);
void GC_apply_to_all_blocks(GC_walk_hblk_fn fn, void *data);
unsigned GC_count_set_marks_in_hblk(const void *inside);

/* Reports each run of free pages. A longer run has the same or a higher `size_index`. */
typedef void (*GC_walk_free_blk_fn)(struct GC_hblk_s *start, int size_index, void *data);
void GC_iterate_free_hblks(GC_walk_free_blk_fn fn, void *data);

/* Always NULL, since Loam keeps no blacklist. */
struct GC_hblk_s *GC_is_black_listed(struct GC_hblk_s *block, size_t size);

GC_END_C_

#endif
