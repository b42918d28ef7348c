/* Objects and arrays that are allocated with a descriptor.
 *
 * The first few hundred types get a kind each, so their objects carry nothing. A kind costs memory
 * in every thread, so objects of later types, and of those that no layout fits, end in a trailer.
 */
#include "libgc/adaptor.h"

enum { TYPE_BITS = 9, TYPE_SLOTS = 1 << TYPE_BITS, MOST_TYPES = TYPE_SLOTS / 2 };

/* Written once, under the lock. */
struct type {
    GC_descr descriptor;
    size_t stride; /* of an array's elements, or 0 */
    loam_kind kind;
};

struct trailer {
    size_t count, stride;
    GC_descr descriptor;
};

static struct type types[TYPE_SLOTS];
static size_t type_count;
static loam_kind trailed;

static struct trailer *trailer_of(void *cell, size_t size) {
    return (struct trailer *)((char *)cell + size) - 1;
}

static void trace_by_trailer(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)data;
    struct trailer trailer = *trailer_of(object, size);
    for (size_t i = 0; i < trailer.count; i++)
        gc_trace_described(tracer, (char *)object + i * trailer.stride, trailer.stride,
                           trailer.descriptor);
}

/* The type's slot, or the empty one where it belongs. The load pairs with add_type(). */
static struct type *find_type(GC_descr descriptor, size_t stride, loam_kind *kind) {
    for (size_t i = (descriptor + stride) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TYPE_BITS);;
         i++) {
        struct type *type = &types[i % TYPE_SLOTS];
        *kind = __atomic_load_n(&type->kind, __ATOMIC_ACQUIRE);
        if (!*kind || (type->descriptor == descriptor && type->stride == stride)) return type;
    }
}

static loam_kind layout_kind(GC_descr descriptor, size_t stride) {
    uint32_t fields[MOST_FIELDS], count;
    if (stride > UINT32_MAX || !gc_list_fields(descriptor, fields, &count)) return 0;
    loam_layout layout = {.fields = fields, .field_count = count};
    if (stride)
        layout = (loam_layout){
            .tail_fields = fields, .tail_field_count = count, .tail_stride = (uint32_t)stride};
    return gc_add_kind("typed", LOAM_CONSERVATIVE, &layout, NULL, (struct kind_info){0});
}

static NOINLINE loam_kind add_type(GC_descr descriptor, size_t stride) {
    gc_heap();
    LOCK_SCOPE();
    loam_kind kind;
    struct type *type = find_type(descriptor, stride, &kind);
    if (kind) return kind;
    if (type_count < MOST_TYPES) kind = layout_kind(descriptor, stride);
    if (!kind && !trailed)
        POKE(trailed, gc_add_kind("typed, with a trailer", LOAM_CONSERVATIVE, NULL,
                                  trace_by_trailer, (struct kind_info){0}));
    if (!kind) kind = trailed;
    if (kind && type_count < MOST_TYPES) {
        type_count++;
        type->descriptor = descriptor;
        type->stride = stride;
        __atomic_store_n(&type->kind, kind, __ATOMIC_RELEASE); /* pairs with find_type() */
    }
    return kind;
}

static void *allocate_trailed(size_t size, struct trailer trailer) {
    if (__builtin_add_overflow(size, sizeof trailer, &size)) size = SIZE_MAX;
    void *object = gc_allocate(trailed, size);
    /* The program's hook may have returned anything. A stop that finds the trailer half written
     * finds only zeros to scan. */
    if (gc_cell(object) && gc_block(object)->kind->id == trailed)
        *trailer_of(object, GC_size(object)) = trailer;
    return object;
}

ALWAYS_INLINE void *allocate_typed(size_t size, GC_descr descriptor, size_t stride) {
    loam_kind kind;
    find_type(descriptor, stride, &kind);
    if (UNLIKELY(!kind)) kind = add_type(descriptor, stride);
    if (UNLIKELY(!kind)) return GC_malloc(size);
    if (LIKELY(kind != PEEK(trailed))) return gc_allocate(kind, size);
    return allocate_trailed(size, stride ? (struct trailer){size / stride, stride, descriptor}
                                         : (struct trailer){1, size, descriptor});
}

void *GC_malloc_explicitly_typed(size_t size, GC_descr descriptor) {
    return allocate_typed(size, descriptor, 0);
}

void *GC_malloc_explicitly_typed_ignore_off_page(size_t size, GC_descr descriptor) {
    return GC_malloc_explicitly_typed(size, descriptor);
}

void *GC_calloc_explicitly_typed(size_t count, size_t element_size, GC_descr descriptor) {
    size_t size;
    if (__builtin_mul_overflow(count, element_size, &size)) return GC_get_oom_fn()(SIZE_MAX);
    /* Elements that are not whole words have no aligned layout, so every word is scanned. */
    if (descriptor && element_size % WORD) return GC_malloc(size);
    return allocate_typed(size, descriptor, descriptor && count > 1 ? element_size : 0);
}
