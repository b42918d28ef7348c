/* Allocating without a call, from free lists that the program keeps.
 *
 * `lists` is an array of GC_TINY_FREELISTS pointers for one thread and one kind. It starts zeroed,
 * and must be where the collector scans. Sizes are not padded, so a pointer just past an object
 * does not keep it. */
#ifndef GC_INLINE_H
#define GC_INLINE_H

#include "gc.h"
#include "gc_tiny_fl.h"

#ifndef GC_ASSERT
#include <assert.h>
#define GC_ASSERT(condition) assert(condition)
#endif

#ifdef __GNUC__
#define GC_EXPECT(value, likely) __builtin_expect(value, likely)
#else
#define GC_EXPECT(value, likely) (value)
#endif

#if !defined(GC_PREFETCH_FOR_WRITE) && defined(__GNUC__) && !defined(GC_NO_PREFETCH_FOR_WRITE)
#define GC_PREFETCH_FOR_WRITE(address) __builtin_prefetch(address, 1)
#elif !defined(GC_PREFETCH_FOR_WRITE)
#define GC_PREFETCH_FOR_WRITE(address) ((void)0)
#endif

GC_BEGIN_C_

/* The kinds of GC_malloc_atomic() and GC_malloc(). */
#define GC_I_PTRFREE 0
#define GC_I_NORMAL 1

GC_ALLOCATOR_(1) void *GC_malloc_kind(size_t size, int kind);
GC_ALLOCATOR_(1) void *GC_malloc_kind_global(size_t size, int kind);

/* Stores a list of new objects, linked through their first words; or NULL if there is no room. */
void GC_generic_malloc_many(size_t size, int kind, void **list);

/* Always 0: with all interior pointers on, GC_malloc() pads each object by a byte. */
int GC_get_dont_add_byte_at_end(void);

void GC_print_free_list(int kind, size_t granules);

GC_END_C_

/* Sets `result` to an object of `granules` granules. One from a list has the link in its first
 * word, and the statement `init` is run for it. Other objects come from the expression `otherwise`:
 * those too large for a list, and those made while the list is warming up.
 *
 * A list that starts as 1, not NULL, is warming up. It counts what has been allocated, and is first
 * filled once that passes `warm_up` granules. */
#define GC_FAST_MALLOC_GRANS(result, granules, lists, warm_up, kind, otherwise, init)              \
    do {                                                                                           \
        size_t gc_index_ = (granules);                                                             \
        void **gc_list_ = gc_index_ < GC_TINY_FREELISTS ? (lists) + gc_index_ : (void **)0;        \
        GC_word gc_warm_ = (warm_up), gc_head_ = gc_list_ ? (GC_word)*gc_list_ : 0;                \
        if (GC_EXPECT(gc_head_ <= gc_warm_ + GC_TINY_FREELISTS + 1, 0)) {                          \
            size_t gc_size_ = GC_RAW_BYTES_FROM_INDEX(gc_index_ ? gc_index_ : 1);                  \
            if (!gc_list_ || (gc_head_ && gc_head_ <= gc_warm_)) {                                 \
                if (gc_list_) *gc_list_ = (void *)(gc_head_ + gc_index_ + 1);                      \
                result = (otherwise);                                                              \
                break;                                                                             \
            }                                                                                      \
            GC_generic_malloc_many(gc_size_, kind, gc_list_);                                      \
            gc_head_ = (GC_word)*gc_list_;                                                         \
            if (!gc_head_) {                                                                       \
                result = GC_get_oom_fn()(gc_size_);                                                \
                break;                                                                             \
            }                                                                                      \
        }                                                                                          \
        result = (void *)gc_head_;                                                                 \
        *gc_list_ = GC_NEXT(gc_head_);                                                             \
        GC_reachable_here(gc_head_); /* the rest is on the list before the link is overwritten */  \
        GC_PREFETCH_FOR_WRITE(*gc_list_);                                                          \
        init;                                                                                      \
    } while (0)

#define GC_MALLOC_WORDS_KIND(result, words, lists, kind, init)                                     \
    do {                                                                                           \
        size_t gc_granules_ = GC_PTRS_TO_WHOLE_GRANULES(words);                                    \
        GC_FAST_MALLOC_GRANS(result, gc_granules_, lists, 0, kind,                                 \
                             GC_malloc_kind(GC_RAW_BYTES_FROM_INDEX(gc_granules_), kind), init);   \
    } while (0)

#define GC_MALLOC_WORDS(result, words, lists)                                                      \
    GC_MALLOC_WORDS_KIND(result, words, lists, GC_I_NORMAL, GC_NEXT(result) = 0)
#define GC_MALLOC_ATOMIC_WORDS(result, words, lists)                                               \
    GC_MALLOC_WORDS_KIND(result, words, lists, GC_I_PTRFREE, (void)0)

/* An object of two words, with these values. */
#define GC_CONS(result, first, second, lists)                                                      \
    do {                                                                                           \
        void *gc_first_ = (void *)(first), *gc_second_ = (void *)(second);                         \
        GC_MALLOC_WORDS_KIND(result, 2, lists, GC_I_NORMAL, (void)0);                              \
        if (!(result)) break;                                                                      \
        ((void **)(result))[0] = gc_first_;                                                        \
        ((void **)(result))[1] = gc_second_;                                                       \
    } while (0)

#endif
