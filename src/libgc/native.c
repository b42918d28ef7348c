/* Loam's own interface on the drop-in's heap, as gc_loam.h offers it. Here are the calls that have
 * to keep a promise of libgc's as well. cmake/libgc.ld gives the others their names. */
#include "base/error.h"
#include "libgc/adaptor.h"

#include <gc/gc_loam.h>
#include <stdlib.h>

__typeof__(loam_attach) GC_loam_attach;
__typeof__(loam_kind_new) GC_loam_kind_new;
__typeof__(loam_kind_new_traced) GC_loam_kind_new_traced;
__typeof__(loam_alloc_slow_) GC_loam_alloc_slow_;
__typeof__(loam_alloc_aligned) GC_loam_alloc_aligned;
__typeof__(loam_alloc_many) GC_loam_alloc_many;

loam_heap *GC_get_loam_heap(void) {
    gc_self();
    return gc.heap;
}

loam_thread *GC_loam_attach(loam_heap *heap) {
    if (heap == gc_heap()) return gc_self();
    set_error("loam_attach: with gc_loam.h, the heap must be that of GC_get_loam_heap()");
    return NULL;
}

/* ---- Kinds ---- */

/* libgc's tables hold addresses, and its calls write into objects with no barrier. */
enum { IGNORED_FLAGS = LOAM_MOVABLE | LOAM_BARRIERED };

loam_kind GC_loam_kind_new(loam_heap *heap, const char *name, unsigned flags,
                           const loam_layout *layout) {
    return loam_kind_new(heap, name, flags & ~(unsigned)IGNORED_FLAGS, layout);
}

/* The drop-in takes any kind's data for a kind_info. */
struct traced_kind {
    struct kind_info info;
    loam_trace_fn *trace;
    void *data;
};

static void trace_by_program(loam_tracer *tracer, void *object, size_t size, void *data) {
    const struct traced_kind *kind = data;
    kind->trace(tracer, object, size, kind->data);
}

loam_kind GC_loam_kind_new_traced(loam_heap *heap, const char *name, unsigned flags,
                                  loam_trace_fn *trace, void *data) {
    struct traced_kind *traced = malloc(sizeof *traced);
    if (!traced) {
        set_error("cannot make kind '%s': out of memory", name ? name : "");
        return 0;
    }
    *traced = (struct traced_kind){.trace = trace, .data = data};
    loam_kind kind = loam_kind_new_traced(heap, name, flags & ~(unsigned)IGNORED_FLAGS,
                                          trace ? trace_by_program : NULL, traced);
    if (!kind) free(traced);
    return kind;
}

/* ---- Allocation ---- */

/* A program may now allocate in no other way, and still expects its callbacks and finalizers. */
static void call_program(void) {
    if (UNLIKELY(PEEK(GC_on_heap_resize) || PEEK(gc.on_growth))) gc_announce_size();
    if (UNLIKELY(PEEK(gc.heap->attachments.due_count))) gc_offer_finalizers();
}

/* After a failure: runs the finalizers that are due, and says whether they may have freed enough.
 * `left` starts as SIZE_MAX. */
static bool is_worth_retrying(size_t *left) {
    if (on_marking_thread || world_is_locked_by_caller(&gc.heap->world) ||
        !heap_finalizers_dwindle(gc.heap, left))
        return false;
    gc_offer_finalizers();
    return !GC_should_invoke_finalizers();
}

void *GC_loam_alloc_slow_(loam_thread *self, loam_kind kind, size_t size) {
    void *object;
    size_t left = SIZE_MAX;
    while (!(object = loam_alloc_slow_(self, kind, size)) && is_worth_retrying(&left)) continue;
    if (object) call_program();
    return object;
}

void *GC_loam_alloc_aligned(loam_thread *self, loam_kind kind, size_t size, size_t alignment) {
    void *object;
    size_t left = SIZE_MAX;
    while (!(object = loam_alloc_aligned(self, kind, size, alignment)) && is_worth_retrying(&left))
        continue;
    if (object) call_program();
    return object;
}

size_t GC_loam_alloc_many(loam_thread *self, loam_kind kind, size_t size, void **objects,
                          size_t count) {
    size_t made, left = SIZE_MAX;
    while (!(made = loam_alloc_many(self, kind, size, objects, count)) && is_worth_retrying(&left))
        continue;
    if (made) call_program();
    return made;
}
