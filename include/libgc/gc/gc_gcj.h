/* Objects whose first word points to their type, which holds their descriptor (see gc_mark.h).
 * That word does not keep the type alive. */
#ifndef GC_GCJ_H
#define GC_GCJ_H

#include "gc.h"

GC_BEGIN_C_

/* Where a type has its descriptor. */
#ifndef GC_GCJ_MARK_DESCR_OFFSET
#define GC_GCJ_MARK_DESCR_OFFSET GC_SIZEOF_PTR
#endif

/* Call this first. `proc` is the GC_mark_proc for descriptors with that index. It also marks the
 * debug objects, for which its last argument is 1. */
void GC_init_gcj_malloc(int index, void *proc);
GC_VARIABLE_ int GC_gcj_kind, GC_gcj_debug_kind;

GC_ALLOCATOR_(1) void *GC_gcj_malloc(size_t size, void *type);
GC_ALLOCATOR_(1) void *GC_gcj_malloc_ignore_off_page(size_t size, void *type);
GC_ALLOCATOR_(1) void *GC_debug_gcj_malloc(size_t size, void *type, GC_EXTRA_PARAMS);

GC_END_C_

#define GC_GCJ_MALLOC(size, type)                                                                  \
    GC_CHOOSE_(GC_gcj_malloc, GC_debug_gcj_malloc)(size, type GC_ORIGIN_)
#define GC_GCJ_MALLOC_IGNORE_OFF_PAGE(size, type)                                                  \
    GC_CHOOSE_(GC_gcj_malloc_ignore_off_page, GC_debug_gcj_malloc)(size, type GC_ORIGIN_)

#endif
