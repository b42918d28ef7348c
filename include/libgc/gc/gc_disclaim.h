/* Finalization for a whole kind, with no table entry for each object. */
#ifndef GC_DISCLAIM_H
#define GC_DISCLAIM_H

#include "gc.h"

GC_BEGIN_C_

/* Called, with the lock held, for each dead object of the kind. Returning nonzero keeps the object
 * until the next collection. With `marks_from_all`, what it refers to is intact in the call. */
typedef int (*GC_disclaim_proc)(void *object);
void GC_register_disclaim_proc(int kind, GC_disclaim_proc proc, int marks_from_all);

/* Objects that are made with their finalizer, which runs in no order and with the lock held. The
 * closure has to outlive them. */
struct GC_finalizer_closure {
    GC_finalization_proc proc;
    void *cd; /* its second argument */
};
void GC_init_finalized_malloc(void);
GC_ALLOCATOR_(1) void *GC_finalized_malloc(size_t size, const struct GC_finalizer_closure *closure);

GC_END_C_

#endif
