/* Objects in which only the words named by a bitmap may be pointers.
 *
 *     GC_word bitmap[GC_BITMAP_SIZE(struct node)] = {0};
 *     GC_set_bit(bitmap, GC_WORD_OFFSET(struct node, next));
 *     GC_descr nodes = GC_make_descriptor(bitmap, GC_WORD_LEN(struct node));
 *     struct node *node = GC_MALLOC_EXPLICITLY_TYPED(sizeof *node, nodes); */
#ifndef GC_TYPED_H
#define GC_TYPED_H

#include "gc.h"

GC_BEGIN_C_

typedef GC_word *GC_bitmap;
typedef GC_word GC_descr;

#define GC_WORDSZ (sizeof(GC_word) * 8)
#define GC_get_bit(bitmap, word) (1 & (bitmap)[(word) / GC_WORDSZ] >> (word) % GC_WORDSZ)
#define GC_set_bit(bitmap, word) ((bitmap)[(word) / GC_WORDSZ] |= (GC_word)1 << (word) % GC_WORDSZ)

#define GC_SIZEOF_IN_PTRS(type) (sizeof(type) / GC_SIZEOF_PTR)
#define GC_OFFSETOF_IN_PTRS(type, field) (offsetof(type, field) / GC_SIZEOF_PTR)
#define GC_WORD_LEN(type) GC_SIZEOF_IN_PTRS(type)
#define GC_WORD_OFFSET(type, field) GC_OFFSETOF_IN_PTRS(type, field)
#define GC_BITMAP_SIZE(type) ((GC_WORDSZ - 1 + GC_WORD_LEN(type)) / GC_WORDSZ)

/* A descriptor lasts for ever, so make one for each type and keep it. */
GC_descr GC_make_descriptor(const GC_word *bitmap, size_t words);

/* The objects are zeroed. They must not be given to GC_realloc(). */
GC_ALLOCATOR_(1) void *GC_malloc_explicitly_typed(size_t size, GC_descr descriptor);
GC_ALLOCATOR_(1) void *GC_malloc_explicitly_typed_ignore_off_page(size_t size, GC_descr descriptor);
GC_ATTR_MALLOC GC_ATTR_CALLOC_SIZE(1, 2) void *GC_calloc_explicitly_typed(size_t count,
                                                                          size_t element_size,
                                                                          GC_descr descriptor);

/* The last of those in two steps, for many arrays of one shape. `shape_size` is sizeof *shape.
 * Preparing returns whether such an array can be made; if not, making one runs out of memory. */
#define GC_CALLOC_TYPED_DESCR_PTRS 1
#define GC_CALLOC_TYPED_DESCR_WORDS 8
struct GC_calloc_typed_descr_s {
    GC_uintptr_t opaque_p[GC_CALLOC_TYPED_DESCR_PTRS];
    GC_word opaque[GC_CALLOC_TYPED_DESCR_WORDS - GC_CALLOC_TYPED_DESCR_PTRS];
};
int GC_calloc_prepare_explicitly_typed(struct GC_calloc_typed_descr_s *shape, size_t shape_size,
                                       size_t count, size_t element_size, GC_descr descriptor);
GC_ATTR_MALLOC void *GC_calloc_do_explicitly_typed(const struct GC_calloc_typed_descr_s *shape,
                                                   size_t shape_size);

GC_END_C_

/* A debug object has no descriptor: all of it is scanned. */
#define GC_TYPED_(call, size, descriptor) GC_CHOOSE_(call, ((void)(descriptor), GC_MALLOC(size)))
#define GC_MALLOC_EXPLICITLY_TYPED(size, descriptor)                                               \
    GC_TYPED_(GC_malloc_explicitly_typed(size, descriptor), size, descriptor)
#define GC_MALLOC_EXPLICITLY_TYPED_IGNORE_OFF_PAGE(size, descriptor)                               \
    GC_TYPED_(GC_malloc_explicitly_typed_ignore_off_page(size, descriptor), size, descriptor)
#define GC_CALLOC_EXPLICITLY_TYPED(count, size, descriptor)                                        \
    GC_TYPED_(GC_calloc_explicitly_typed(count, size, descriptor), (count) * (size), descriptor)

#endif
