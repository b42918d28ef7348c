/* The public functions that describe objects. */
#include "api/api.h"

static bool may_make(const char *name, unsigned flags, bool has_callback) {
    if (flags & ~(unsigned)PUBLIC_KIND_FLAGS)
        set_error("cannot make kind '%s': unknown flags %#x", name ? name : "",
                  flags & ~(unsigned)PUBLIC_KIND_FLAGS);
    else if (!has_callback)
        set_error("cannot make kind '%s': it has no callback", name ? name : "");
    else
        return true;
    return false;
}

/* With a NULL kind, the error is set already. */
static loam_kind add_kind(loam_heap *heap, struct kind *kind, const char *call) {
    world_lock(&heap->world, NULL);
    loam_kind id = kind ? space_add_kind(&heap->space, kind) : 0;
    world_unlock(&heap->world);
    if (!id) set_error("%s: %s", call, last_error());
    return id;
}

loam_kind loam_kind_new(loam_heap *heap, const char *name, unsigned flags,
                        const loam_layout *layout) {
    if (!is_outside_callbacks(heap, __func__)) return 0;
    bool valid = may_make(name, flags, true);
    return add_kind(heap, valid ? kind_new(name, flags, layout, NULL, NULL) : NULL, __func__);
}

loam_kind loam_kind_new_fields(loam_heap *heap, const char *name, unsigned flags,
                               const loam_field *fields, size_t count, size_t tail_start,
                               size_t tail_stride) {
    if (!is_outside_callbacks(heap, __func__)) return 0;
    bool valid = may_make(name, flags, true);
    return add_kind(
        heap, valid ? kind_new_fields(name, flags, fields, count, tail_start, tail_stride) : NULL,
        __func__);
}

loam_kind loam_kind_new_traced(loam_heap *heap, const char *name, unsigned flags,
                               loam_trace_fn *trace, void *data) {
    if (!is_outside_callbacks(heap, __func__)) return 0;
    bool valid = may_make(name, flags, trace != NULL);
    return add_kind(heap, valid ? kind_new(name, flags, NULL, trace, data) : NULL, __func__);
}

loam_kind loam_kind_new_ranged(loam_heap *heap, const char *name, unsigned flags,
                               loam_trace_part_fn *trace, void *data) {
    if (!is_outside_callbacks(heap, __func__)) return 0;
    bool valid = may_make(name, flags, trace != NULL);
    return add_kind(heap, valid ? kind_new_ranged(name, flags, trace, data) : NULL, __func__);
}

void loam_trace(loam_tracer *tracer, void *slot) {
    tracer->reported += sizeof(void *);
    tracer->visit(tracer, slot, (loam_word_ *)slot + 1);
}

void loam_trace_range(loam_tracer *tracer, void *start, size_t size) {
    if (size) tracer_visit(tracer, start, (char *)start + size);
}
