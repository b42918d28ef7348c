/* Kinds that a program describes with loam_field. Each is a ranged callback of Loam's own. */
#include "base/error.h"
#include "heap/bitmap.h"
#include "heap/kind.h"

#include <stdlib.h>

enum { WORD = sizeof(void *) };

/* The head's fields come first. Those of the tail are counted from the start of an element. */
struct fields {
    size_t head_count, count, tail_start, tail_stride;
    loam_field list[];
};

/* The program may be writing the tag meanwhile, and then the barrier has the slot looked at again.
 */
__attribute__((no_sanitize("thread"))) static inline bool
holds_reference(const loam_field *field, const char *base, size_t size) {
    if (field->offset >= size) return false;
    if (!field->tag_mask) return true;
    if (field->tag_offset >= size) return false;
    unsigned tag = *(const volatile uint8_t *)(base + field->tag_offset) & field->tag_mask;
    return tag - field->first_tag <= (unsigned)(field->last_tag - field->first_tag);
}

/* Much of a weak table is empty, and a weak slot costs more to report than to look at. */
static inline bool is_null(const loam_field *field, const char *base) {
    return !read_slot((const loam_word_ *)(base + field->offset));
}

/* A key that is no reference never dies. */
ALWAYS_INLINE void trace_ephemeron(loam_tracer *tracer, const loam_field *key,
                                   const loam_field *value, char *base, size_t size) {
    loam_word_ *held = value && holds_reference(value, base, size) && !is_null(value, base)
                           ? (loam_word_ *)(base + value->offset)
                           : NULL;
    if (holds_reference(key, base, size) && !is_null(key, base))
        tracer_visit_weak(tracer,
                          (struct weak_slot){(loam_word_ *)(base + key->offset), held, true});
    else if (held)
        tracer->visit(tracer, held, held + 1);
}

/* `size` is what the cell has from `base` on. */
ALWAYS_INLINE void trace_each(loam_tracer *tracer, const loam_field *field, const loam_field *end,
                              char *base, size_t size) {
    for (; field < end; field++) {
        loam_word_ *slot = (loam_word_ *)(base + field->offset);
        if (LIKELY(field->role == LOAM_STRONG)) {
            if (holds_reference(field, base, size)) tracer->visit(tracer, slot, slot + 1);
        } else if (field->role == LOAM_WEAK) {
            if (holds_reference(field, base, size) && !is_null(field, base))
                tracer_visit_weak(tracer, (struct weak_slot){.key = slot});
        } else if (field->role == LOAM_KEY) {
            bool has_value = field + 1 < end && field[1].role == LOAM_VALUE_OF_KEY;
            trace_ephemeron(tracer, field, has_value ? field + 1 : NULL, base, size);
        }
    }
}

/* This is asked for each logged store, and a division of 64 bits takes three times one of 32. */
static size_t offset_in_element(size_t offset, size_t stride) {
    return offset <= UINT32_MAX ? (uint32_t)offset % (uint32_t)stride : offset % stride;
}

static void trace_part(loam_tracer *tracer, void *object, size_t size, size_t from, size_t to,
                       void *data) {
    const struct fields *fields = data;
    const loam_field *tail = fields->list + fields->head_count, *end = fields->list + fields->count;
    size_t start = fields->tail_start, stride = fields->tail_stride;
    if (!stride || from < start) trace_each(tracer, fields->list, tail, object, size);
    if (!stride || tail == end) return;
    if (from > start) start = from - offset_in_element(from - start, stride);
    if (tail + 1 == end && tail->role == LOAM_STRONG) { /* an array of values: all in registers */
        const loam_field only = *tail;
        for (; start < to; start += stride)
            trace_each(tracer, &only, &only + 1, (char *)object + start, size - start);
    }
    for (; start < to; start += stride)
        trace_each(tracer, tail, end, (char *)object + start, size - start);
}

/* ---- Making one ---- */

static bool in_tail(const struct fields *fields, size_t offset) {
    return fields->tail_stride && offset >= fields->tail_start;
}

/* `before` is the field that is listed before it, or NULL. */
static const char *field_problem(const struct fields *fields, const loam_field *field,
                                 const loam_field *before) {
    bool repeats = in_tail(fields, field->offset);
    size_t end = fields->tail_start + fields->tail_stride;
    if (field->offset % WORD) return "a field is not aligned to a pointer";
    if (field->role > LOAM_VALUE_OF_KEY) return "a field has an unknown role";
    if (repeats && field->offset >= end) return "a field lies beyond the tail's first element";
    if (field->role == LOAM_VALUE_OF_KEY &&
        (!before || before->role != LOAM_KEY || in_tail(fields, before->offset) != repeats))
        return "a value does not follow its key, in the same element";
    if (!field->tag_mask)
        return field->first_tag || field->last_tag ? "a field has tags but no mask" : NULL;
    if (field->first_tag > field->last_tag) return "a field's first tag is above its last";
    if (field->first_tag > field->tag_mask) return "a field's mask leaves none of its tags";
    if (in_tail(fields, field->tag_offset) != repeats || (repeats && field->tag_offset >= end))
        return "a tag is not in the same element as its field";
    return NULL;
}

static const char *copy_fields(struct fields *to, const loam_field *from, size_t count) {
    if (to->tail_start % WORD || to->tail_stride % WORD ||
        (to->tail_start | to->tail_stride) > UINT32_MAX)
        return "the tail is not aligned to a pointer, or is beyond 4 GiB";
    for (size_t i = 0; i < count; i++) {
        const char *problem = field_problem(to, &from[i], i ? &from[i - 1] : NULL);
        if (problem) return problem;
        if (!in_tail(to, from[i].offset)) to->list[to->count++] = from[i];
    }
    to->head_count = to->count;
    for (size_t i = 0; i < count; i++) {
        if (!in_tail(to, from[i].offset)) continue;
        loam_field *field = &to->list[to->count++];
        *field = from[i];
        field->offset -= (uint32_t)to->tail_start;
        field->tag_offset -= field->tag_mask ? (uint32_t)to->tail_start : 0;
    }
    return NULL;
}

struct kind *kind_new_fields(const char *name, unsigned flags, const loam_field *fields,
                             size_t count, size_t tail_start, size_t tail_stride) {
    bool listed = fields && count && count <= UINT32_MAX;
    struct fields *copy = listed ? malloc(sizeof *copy + count * sizeof *fields) : NULL;
    if (copy) *copy = (struct fields){.tail_start = tail_start, .tail_stride = tail_stride};
    const char *problem = !listed ? "it has no fields"
                          : copy  ? copy_fields(copy, fields, count)
                                  : "out of memory";
    if (problem) set_error("cannot make kind '%s': %s", name ? name : "", problem);
    struct kind *kind =
        problem ? NULL
                : kind_new_ranged(name, flags | LOAM_CONCURRENT | KIND_OF_FIELDS, trace_part, copy);
    if (!kind) free(copy);
    return kind;
}
