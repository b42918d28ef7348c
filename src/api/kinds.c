/* The public functions that describe objects. */
#include "api/api.h"

static bool may_make(loam_heap *heap, const char *name, unsigned flags, bool has_callback) {
    if (!is_outside_callbacks(heap, "making a kind")) return false;
    if (flags & ~(unsigned)PUBLIC_KIND_FLAGS)
        set_error("cannot make kind '%s': unknown flags %#x", name ? name : "",
                  flags & ~(unsigned)PUBLIC_KIND_FLAGS);
    else if (!has_callback)
        set_error("cannot make kind '%s': it has no callback", name ? name : "");
    else
        return true;
    return false;
}

static loam_kind add_kind(loam_heap *heap, struct kind *kind) {
    world_lock(&heap->world, NULL);
    loam_kind id = space_add_kind(&heap->space, kind);
    world_unlock(&heap->world);
    return id;
}

loam_kind loam_kind_new(loam_heap *heap, const char *name, unsigned flags,
                        const loam_layout *layout) {
    return may_make(heap, name, flags, true)
               ? add_kind(heap, kind_new(name, flags, layout, NULL, NULL))
               : 0;
}

loam_kind loam_kind_new_fields(loam_heap *heap, const char *name, unsigned flags,
                               const loam_field *fields, size_t count, size_t tail_start,
                               size_t tail_stride) {
    if (!may_make(heap, name, flags, true)) return 0;
    return add_kind(heap, kind_new_fields(name, flags, fields, count, tail_start, tail_stride));
}

loam_kind loam_kind_new_traced(loam_heap *heap, const char *name, unsigned flags,
                               loam_trace_fn *trace, void *data) {
    if (!may_make(heap, name, flags, trace != NULL)) return 0;
    return add_kind(heap, kind_new(name, flags, NULL, trace, data));
}

loam_kind loam_kind_new_ranged(loam_heap *heap, const char *name, unsigned flags,
                               loam_trace_part_fn *trace, void *data) {
    if (!may_make(heap, name, flags, trace != NULL)) return 0;
    return add_kind(heap, kind_new_ranged(name, flags, trace, data));
}

void loam_trace(loam_tracer *tracer, void *slot) {
    tracer->reported += sizeof(void *);
    tracer->visit(tracer, slot, (loam_word_ *)slot + 1);
}

void loam_trace_range(loam_tracer *tracer, void *start, size_t size) {
    if (size) tracer_visit(tracer, start, (char *)start + size);
}
