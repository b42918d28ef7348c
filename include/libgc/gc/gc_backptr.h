/* libgc can be built to record what refers to each object. Debian's is not, and neither is Loam's,
 * so only the type is here. To learn why an object is alive, take a snapshot for `loam heap`. */
#ifndef GC_BACKPTR_H
#define GC_BACKPTR_H

#include "gc.h"

typedef enum {
    GC_UNREFERENCED,
    GC_NO_SPACE,
    GC_REFD_FROM_ROOT,
    GC_REFD_FROM_REG,
    GC_REFD_FROM_HEAP,
    GC_FINALIZER_REFD
} GC_ref_kind;

#endif
