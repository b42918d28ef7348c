#include "heap/kind.h"

#include "base/error.h"
#include "os/os.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(void *), MASK_BYTES = 16 * WORD };

void tracer_visit(loam_tracer *tracer, const void *start, const void *end) {
    uintptr_t low = round_up((uintptr_t)start, WORD), high = round_down((uintptr_t)end, WORD);
    if (low >= high) return;
    if (UNLIKELY(high - low >= LARGE_RANGE) && tracer->visit_large) {
        tracer->visit_large(tracer, (struct extent){(char *)low, (char *)high});
        return;
    }
    tracer->reported += high - low;
    tracer->visit(tracer, (loam_word_ *)low, (loam_word_ *)high);
}

void tracer_visit_strongly(loam_tracer *tracer, struct weak_slot slot) {
    tracer->visit(tracer, slot.key, slot.key + 1);
    if (slot.value) tracer->visit(tracer, slot.value, slot.value + 1);
}

static bool offsets_are_valid(const uint32_t *offsets, uint32_t count, size_t limit) {
    if (count && !offsets) return false;
    for (uint32_t i = 0; i < count; i++)
        if (offsets[i] % WORD || offsets[i] >= limit) return false;
    return true;
}

static const char *layout_problem(const loam_layout *layout, unsigned flags) {
    if (flags & LOAM_TYPED) return "a LOAM_TYPED kind takes no layout";
    size_t head = layout->tail_field_count ? layout->tail_start : SIZE_MAX;
    if (!offsets_are_valid(layout->fields, layout->field_count, head))
        return "a field is not aligned to a pointer, or lies in the tail";
    if (layout->tail_field_count &&
        (layout->tail_start % WORD || layout->tail_stride % WORD ||
         !offsets_are_valid(layout->tail_fields, layout->tail_field_count, layout->tail_stride)))
        return "the tail is not aligned to a pointer, or a field lies outside its element";
    return NULL;
}

static const char *flags_problem(unsigned flags, bool traced) {
    if ((flags & LOAM_UNZEROED) && (flags & KIND_SCANNED))
        return "LOAM_UNZEROED is only for kinds that hold no references";
    if ((flags & LOAM_TYPED) && traced) return "a LOAM_TYPED kind takes no callback";
    return NULL;
}

/* Copies offsets, leaving out repeats, which would only be visited twice. */
static uint32_t copy_offsets(uint32_t *to, const uint32_t *from, uint32_t count) {
    uint32_t kept = 0, highest = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t seen = kept && from[i] <= highest ? 0 : kept;
        while (seen < kept && to[seen] != from[i]) seen++;
        if (seen == kept) to[kept++] = from[i];
        if (from[i] > highest) highest = from[i];
    }
    return kept;
}

/* The kind, its offsets and its names share one allocation. */
static struct kind *kind_with(const char *name, const loam_layout *layout) {
    const char *names = layout->field_names ? layout->field_names : "";
    size_t offset_count = (size_t)layout->field_count + layout->tail_field_count;
    size_t name_size = strlen(name) + 1, names_size = strlen(names) + 1;
    struct kind *kind =
        calloc(1, sizeof *kind + offset_count * sizeof(uint32_t) + name_size + names_size);
    if (!kind) return NULL;
    uint32_t *fields = (uint32_t *)(kind + 1), *tail_fields = fields + layout->field_count;
    kind->name = memcpy(fields + offset_count, name, name_size);
    kind->layout = (loam_layout){
        .fields = fields,
        .tail_fields = tail_fields,
        .field_count = copy_offsets(fields, layout->fields, layout->field_count),
        .tail_field_count =
            copy_offsets(tail_fields, layout->tail_fields, layout->tail_field_count),
        .tail_start = layout->tail_start,
        .tail_stride = layout->tail_stride,
        .field_names = memcpy(kind->name + name_size, names, names_size),
    };
    return kind;
}

struct kind *kind_new(const char *name, unsigned flags, const loam_layout *layout,
                      loam_trace_fn *trace, void *data) {
    static const loam_layout none;
    static const uint32_t first_word;
    static const loam_layout every_word = {
        .tail_fields = &first_word, .tail_field_count = 1, .tail_stride = WORD};
    bool calls_back = trace || (flags & KIND_RANGED);
    if (!name) name = "";
    if (!*name) flags |= KIND_UNNAMED;
    const char *problem = layout ? layout_problem(layout, flags) : NULL;
    if (!layout)
        layout = (flags & (LOAM_CONSERVATIVE | LOAM_TYPED)) == LOAM_CONSERVATIVE && !calls_back
                     ? &every_word
                     : &none;
    if (calls_back || (flags & LOAM_TYPED) || layout->field_count || layout->tail_field_count)
        flags |= KIND_SCANNED;
    if (!trace) flags |= KIND_SELF_CONTAINED;
    if (layout->tail_field_count && layout->tail_stride == WORD && !layout->tail_start)
        flags |= KIND_EVERY_WORD;
    /* Which words a callback reports may change with no store. */
    bool countable =
        (flags & (LOAM_BARRIERED | LOAM_CONSERVATIVE)) == LOAM_BARRIERED && !calls_back;
    if ((flags & (KIND_SCANNED | KIND_IS_WEAK)) == KIND_SCANNED)
        flags |= countable ? KIND_COUNTED : KIND_UNCOUNTED;
    if (flags & KIND_ROOTED) flags &= ~(unsigned)LOAM_MOVABLE;
    if (!problem) problem = flags_problem(flags, calls_back);
    struct kind *kind = problem ? NULL : kind_with(name, layout);
    if (!kind) {
        set_error("cannot make kind '%s': %s", name, problem ? problem : "out of memory");
        return NULL;
    }
    os_excuse_leak(kind);
    kind->flags = flags;
    kind->trace = trace;
    kind->data = data;
    return kind;
}

struct kind *kind_new_ranged(const char *name, unsigned flags, loam_trace_part_fn *trace,
                             void *data) {
    struct kind *kind = kind_new(name, flags | KIND_RANGED, NULL, NULL, NULL);
    if (!kind) return NULL;
    kind->trace_part = trace;
    kind->part_data = data;
    return kind;
}

void kind_free(struct kind *kind) {
    if (kind && (kind->flags & KIND_OF_FIELDS)) free(kind->part_data);
    free(kind);
}

/* Neighbouring fields are visited together. */
static void trace_fields(const uint32_t *fields, uint32_t count, char *base, const char *from,
                         const char *to, loam_tracer *tracer) {
    for (uint32_t i = 0; i < count;) {
        char *start = base + fields[i++], *end = start + WORD;
        if (start < from || start >= to) continue;
        for (; i < count && base + fields[i] == end && end < to; i++) end += WORD;
        tracer->visit(tracer, (loam_word_ *)start, (loam_word_ *)end);
    }
}

static void trace_layout(const loam_layout *layout, char *cell, size_t from, size_t to,
                         loam_tracer *tracer) {
    trace_fields(layout->fields, layout->field_count, cell, cell + from, cell + to, tracer);
    size_t start = layout->tail_start, stride = layout->tail_stride;
    if (!layout->tail_field_count || to <= start) return;
    if (stride == WORD) {
        tracer->visit(tracer, (loam_word_ *)(cell + max_size(from, start)),
                      (loam_word_ *)(cell + to));
        return;
    }
    if (from > start) start += (from - start) / stride * stride;
    for (; start < to; start += stride)
        trace_fields(layout->tail_fields, layout->tail_field_count, cell + start, cell + from,
                     cell + to, tracer);
}

static const loam_layout *layout_of(const struct kind *kind, const char *cell) {
    if (!(kind->flags & LOAM_TYPED)) return &kind->layout;
    return (const loam_layout *)read_slot((const loam_word_ *)cell);
}

void kind_trace(const struct kind *kind, char *cell, size_t cell_size, size_t from, size_t to,
                loam_tracer *tracer) {
    tracer->strength = kind->flags & LOAM_CONSERVATIVE ? AMBIGUOUS : EXACT;
    const loam_layout *layout = layout_of(kind, cell);
    if (kind->trace)
        kind->trace(tracer, cell, cell_size, kind->data);
    else if (kind->trace_part && from < min_size(to, cell_size))
        kind->trace_part(tracer, cell, cell_size, from, min_size(to, cell_size), kind->part_data);
    else if (layout)
        trace_layout(layout, cell, from, min_size(to, cell_size), tracer);
}

uint16_t kind_slot_mask(const struct kind *kind, size_t cell_size) {
    const loam_layout *layout = &kind->layout;
    if (kind->trace || (kind->flags & (LOAM_TYPED | KIND_IS_WEAK))) return 0;
    unsigned mask = 0;
    for (uint32_t i = 0; i < layout->field_count; i++) {
        if (layout->fields[i] >= cell_size) continue;
        if (layout->fields[i] >= MASK_BYTES) return 0;
        mask |= 1U << layout->fields[i] / WORD;
    }
    if (layout->tail_field_count && cell_size > MASK_BYTES) return 0;
    for (uint32_t i = 0; i < layout->tail_field_count; i++)
        for (size_t at = (size_t)layout->tail_start + layout->tail_fields[i]; at < cell_size;
             at += layout->tail_stride)
            mask |= 1U << at / WORD;
    return (uint16_t)mask;
}

void kind_field_name(const struct kind *kind, const char *cell, size_t offset, char *name,
                     size_t size) {
    const loam_layout *layout = layout_of(kind, cell);
    const char *names = layout ? layout->field_names : NULL;
    name[0] = '\0';
    for (uint32_t i = 0; names && i < layout->field_count; i++) {
        names += strspn(names, ", ");
        size_t length = strcspn(names, ", ");
        if (layout->fields[i] == offset) {
            length = min_size(length, size - 1);
            memcpy(name, names, length);
            name[length] = '\0';
            return;
        }
        names += length;
    }
}
