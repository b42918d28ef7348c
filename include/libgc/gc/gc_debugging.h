/* Part of gc.h: the debug allocator, the pointer checks, the dumps, and the macros that GC_DEBUG
 * turns from the plain calls to these. */
#ifndef GC_DEBUGGING_H
#define GC_DEBUGGING_H

#include "gc.h"

GC_BEGIN_C_

/* Nonzero reports each object that becomes unreachable without being freed. */
void GC_set_find_leak(int value);
int GC_get_find_leak(void);

/* ---- Debug objects ----
 * Each remembers its file and line, and has guard bytes that collections check. It starts a little
 * way into what GC_base() returns, so it needs the debug form of every call that has one. */

#define GC_EXTRAS __FILE__, __LINE__
#define GC_EXTRA_PARAMS const char *s, int i /* programs use these two names */

GC_ALLOCATOR_(1) void *GC_debug_malloc(size_t size, GC_EXTRA_PARAMS);
GC_ALLOCATOR_(1) void *GC_debug_malloc_atomic(size_t size, GC_EXTRA_PARAMS);
GC_ALLOCATOR_(1) void *GC_debug_malloc_uncollectable(size_t size, GC_EXTRA_PARAMS);
GC_ALLOCATOR_(1) void *GC_debug_malloc_atomic_uncollectable(size_t size, GC_EXTRA_PARAMS);
GC_ALLOCATOR_(1) void *GC_debug_malloc_ignore_off_page(size_t size, GC_EXTRA_PARAMS);
GC_ALLOCATOR_(1) void *GC_debug_malloc_atomic_ignore_off_page(size_t size, GC_EXTRA_PARAMS);
void *GC_debug_malloc_stubborn(size_t size, GC_EXTRA_PARAMS);
GC_ATTR_MALLOC char *GC_debug_strdup(const char *text, GC_EXTRA_PARAMS);
GC_ATTR_MALLOC char *GC_debug_strndup(const char *text, size_t most, GC_EXTRA_PARAMS);
GC_ATTR_MALLOC wchar_t *GC_debug_wcsdup(const wchar_t *text, GC_EXTRA_PARAMS);
GC_ATTR_ALLOC_SIZE(2) void *GC_debug_realloc(void *object, size_t size, GC_EXTRA_PARAMS);
GC_ATTR_ALLOC_SIZE(2) void *GC_debug_reallocf(void *object, size_t size, GC_EXTRA_PARAMS);
void GC_debug_free(void *object);
void GC_debug_freezero(void *object, size_t size);

/* With the C library's signatures, and so with no file or line. */
GC_ALLOCATOR_(1) void *GC_debug_malloc_replacement(size_t size);
GC_ALLOCATOR_(1) void *GC_debug_malloc_uncollectable_replacement(size_t size);
GC_ATTR_ALLOC_SIZE(2) void *GC_debug_realloc_replacement(void *object, size_t size);
GC_ATTR_ALLOC_SIZE(2) void *GC_debug_reallocf_replacement(void *object, size_t size);

void GC_debug_register_finalizer(void *object, GC_finalization_proc fn, void *data,
                                 GC_finalization_proc *old_fn, void **old_data);
void GC_debug_register_finalizer_ignore_self(void *object, GC_finalization_proc fn, void *data,
                                             GC_finalization_proc *old_fn, void **old_data);
void GC_debug_register_finalizer_no_order(void *object, GC_finalization_proc fn, void *data,
                                          GC_finalization_proc *old_fn, void **old_data);
void GC_debug_register_finalizer_unreachable(void *object, GC_finalization_proc fn, void *data,
                                             GC_finalization_proc *old_fn, void **old_data);
int GC_debug_toggleref_add(void *object, int is_strong);
void GC_debug_register_displacement(size_t offset);
void GC_debug_ptr_store_and_dirty(void *slot, const void *value);
void GC_debug_change_stubborn(const void *object);
void GC_debug_end_stubborn_change(const void *object);

/* ---- Checks. Each returns its first argument, and on failure calls a handler that aborts. ---- */

void *GC_same_obj(void *pointer, void *other);
void *GC_is_valid_displacement(void *pointer); /* it would keep its object alive */
void *GC_is_visible(void *slot);               /* the collector scans it */

/* Add to a pointer, check the sum, and return the new or the old value. */
void *GC_pre_incr(void **pointer, ptrdiff_t bytes);
void *GC_post_incr(void **pointer, ptrdiff_t bytes);

typedef void (*GC_same_obj_print_proc_t)(void *pointer, void *other);
typedef void (*GC_valid_ptr_print_proc_t)(void *pointer);
GC_VARIABLE_ GC_same_obj_print_proc_t GC_same_obj_print_proc;
GC_VARIABLE_ GC_valid_ptr_print_proc_t GC_is_valid_displacement_print_proc,
    GC_is_visible_print_proc;
void GC_set_same_obj_print_proc(GC_same_obj_print_proc_t handler);
GC_same_obj_print_proc_t GC_get_same_obj_print_proc(void);
void GC_set_is_valid_displacement_print_proc(GC_valid_ptr_print_proc_t handler);
GC_valid_ptr_print_proc_t GC_get_is_valid_displacement_print_proc(void);
void GC_set_is_visible_print_proc(GC_valid_ptr_print_proc_t handler);
GC_valid_ptr_print_proc_t GC_get_is_visible_print_proc(void);

/* ---- Dumps, to standard output ---- */

void GC_dump(void);
void GC_dump_named(const char *title);
void GC_dump_regions(void);
void GC_dump_finalization(void);

/* With the lock held: reports the heap's whole range, then each part of it in order. */
typedef enum {
    GC_HEAP_SECTION_TYPE_FREE,
    GC_HEAP_SECTION_TYPE_PADDING,
    GC_HEAP_SECTION_TYPE_USED,
    GC_HEAP_SECTION_TYPE_UNMAPPED,
    GC_HEAP_SECTION_TYPE_FORWARDING,
    GC_HEAP_SECTION_TYPE_WHOLE_SECT
} GC_heap_section_type;
typedef void (*GC_heap_section_proc)(void *low, void *high, GC_heap_section_type type, void *data);
void GC_foreach_heap_section_inner(GC_heap_section_proc fn, void *data);

GC_END_C_

/* ---- The macros ----
 * GC_CHOOSE_ picks a name, and GC_ORIGIN_ adds the arguments that a debug allocator takes. The
 * names are written out, since a program may have made `malloc` or `free` a macro. */

#ifdef GC_DEBUG
#define GC_CHOOSE_(plain, debug) debug
#define GC_ORIGIN_ , GC_EXTRAS
#else
#define GC_CHOOSE_(plain, debug) plain
#define GC_ORIGIN_
#endif

#ifdef GC_DEBUG_REPLACEMENT
#define GC_MALLOC(size) GC_debug_malloc_replacement(size)
#define GC_REALLOC(object, size) GC_debug_realloc_replacement(object, size)
#define GC_REALLOCF(object, size) GC_debug_reallocf_replacement(object, size)
#else
#define GC_MALLOC(size) GC_CHOOSE_(GC_malloc, GC_debug_malloc)(size GC_ORIGIN_)
#define GC_REALLOC(object, size) GC_CHOOSE_(GC_realloc, GC_debug_realloc)(object, size GC_ORIGIN_)
#define GC_REALLOCF(object, size)                                                                  \
    GC_CHOOSE_(GC_reallocf, GC_debug_reallocf)(object, size GC_ORIGIN_)
#endif

#define GC_MALLOC_ATOMIC(size) GC_CHOOSE_(GC_malloc_atomic, GC_debug_malloc_atomic)(size GC_ORIGIN_)
#define GC_MALLOC_UNCOLLECTABLE(size)                                                              \
    GC_CHOOSE_(GC_malloc_uncollectable, GC_debug_malloc_uncollectable)(size GC_ORIGIN_)
#define GC_MALLOC_ATOMIC_UNCOLLECTABLE(size)                                                       \
    GC_CHOOSE_(GC_malloc_atomic_uncollectable, GC_debug_malloc_atomic_uncollectable)               \
    (size GC_ORIGIN_)
#define GC_MALLOC_IGNORE_OFF_PAGE(size)                                                            \
    GC_CHOOSE_(GC_malloc_ignore_off_page, GC_debug_malloc_ignore_off_page)(size GC_ORIGIN_)
#define GC_MALLOC_ATOMIC_IGNORE_OFF_PAGE(size)                                                     \
    GC_CHOOSE_(GC_malloc_atomic_ignore_off_page, GC_debug_malloc_atomic_ignore_off_page)           \
    (size GC_ORIGIN_)
#define GC_MALLOC_STUBBORN(size) GC_MALLOC(size)
#define GC_STRDUP(text) GC_CHOOSE_(GC_strdup, GC_debug_strdup)(text GC_ORIGIN_)
#define GC_STRNDUP(text, most) GC_CHOOSE_(GC_strndup, GC_debug_strndup)(text, most GC_ORIGIN_)
#define GC_WCSDUP(text) GC_CHOOSE_(GC_wcsdup, GC_debug_wcsdup)(text GC_ORIGIN_)
#define GC_FREE(object) GC_CHOOSE_(GC_free, GC_debug_free)(object)
#define GC_FREEZERO(object, size) GC_CHOOSE_(GC_freezero, GC_debug_freezero)(object, size)
#define GC_FREEZEROALL(object) GC_FREEZERO(object, ~(size_t)0)

#define GC_NEW(type) ((type *)GC_MALLOC(sizeof(type)))
#define GC_NEW_ATOMIC(type) ((type *)GC_MALLOC_ATOMIC(sizeof(type)))
#define GC_NEW_UNCOLLECTABLE(type) ((type *)GC_MALLOC_UNCOLLECTABLE(sizeof(type)))
#define GC_NEW_STUBBORN(type) GC_NEW(type)
#define GC_NEW_ARRAY(type, count) ((type *)GC_MALLOC((count) * sizeof(type)))
#define GC_NEW_ATOMIC_ARRAY(type, count) ((type *)GC_MALLOC_ATOMIC((count) * sizeof(type)))
#define GC_NEW_UNCOLLECTABLE_ARRAY(type, count)                                                    \
    ((type *)GC_MALLOC_UNCOLLECTABLE((count) * sizeof(type)))

#define GC_REGISTER_FINALIZER(object, fn, data, old_fn, old_data)                                  \
    GC_CHOOSE_(GC_register_finalizer, GC_debug_register_finalizer)                                 \
    (object, fn, data, old_fn, old_data)
#define GC_REGISTER_FINALIZER_IGNORE_SELF(object, fn, data, old_fn, old_data)                      \
    GC_CHOOSE_(GC_register_finalizer_ignore_self, GC_debug_register_finalizer_ignore_self)         \
    (object, fn, data, old_fn, old_data)
#define GC_REGISTER_FINALIZER_NO_ORDER(object, fn, data, old_fn, old_data)                         \
    GC_CHOOSE_(GC_register_finalizer_no_order, GC_debug_register_finalizer_no_order)               \
    (object, fn, data, old_fn, old_data)
#define GC_REGISTER_FINALIZER_UNREACHABLE(object, fn, data, old_fn, old_data)                      \
    GC_CHOOSE_(GC_register_finalizer_unreachable, GC_debug_register_finalizer_unreachable)         \
    (object, fn, data, old_fn, old_data)
#define GC_TOGGLEREF_ADD(object, is_strong)                                                        \
    GC_CHOOSE_(GC_toggleref_add, GC_debug_toggleref_add)(object, is_strong)
#define GC_REGISTER_DISPLACEMENT(offset)                                                           \
    GC_CHOOSE_(GC_register_displacement, GC_debug_register_displacement)(offset)

/* The SAFE forms take a pointer to any part of the object. */
#define GC_GENERAL_REGISTER_DISAPPEARING_LINK_SAFE(link, object)                                   \
    GC_general_register_disappearing_link(link, GC_base_C(object))
#define GC_REGISTER_LONG_LINK_SAFE(link, object) GC_register_long_link(link, GC_base_C(object))
#define GC_GENERAL_REGISTER_DISAPPEARING_LINK(link, object)                                        \
    GC_general_register_disappearing_link(link, GC_CHOOSE_(object, GC_base_C(object)))
#define GC_REGISTER_LONG_LINK(link, object)                                                        \
    GC_register_long_link(link, GC_CHOOSE_(object, GC_base_C(object)))

#define GC_CHANGE_STUBBORN(object) GC_change_stubborn(object)
#define GC_END_STUBBORN_CHANGE(object)                                                             \
    GC_CHOOSE_(GC_end_stubborn_change, GC_debug_end_stubborn_change)(object)
#define GC_PTR_STORE_AND_DIRTY(slot, value)                                                        \
    GC_CHOOSE_(GC_ptr_store_and_dirty, GC_debug_ptr_store_and_dirty)(slot, value)

/* Stores and pointer arithmetic, which GC_DEBUG checks. */
#define GC_PTR_STORE(slot, value)                                                                  \
    (*(void **)GC_CHOOSE_(, GC_is_visible)((void *)(slot)) =                                       \
         GC_CHOOSE_(, GC_is_valid_displacement)((void *)(value)))
#if defined(GC_DEBUG) && defined(__GNUC__)
#define GC_STEP_(step, pointer, count)                                                             \
    ((__typeof__(pointer))step((void **)&(pointer), (count) * (ptrdiff_t)sizeof *(pointer)))
#define GC_PTR_ADD(pointer, count) ((__typeof__(pointer))GC_same_obj((pointer) + (count), pointer))
#define GC_PRE_INCR(pointer, count) GC_STEP_(GC_pre_incr, pointer, count)
#define GC_POST_INCR(pointer) GC_STEP_(GC_post_incr, pointer, 1)
#define GC_POST_DECR(pointer) GC_STEP_(GC_post_incr, pointer, -1)
#else
#define GC_PTR_ADD(pointer, count) ((pointer) + (count))
#define GC_PRE_INCR(pointer, count) ((pointer) += (count))
#define GC_POST_INCR(pointer) ((pointer)++)
#define GC_POST_DECR(pointer) ((pointer)--)
#endif

#endif
