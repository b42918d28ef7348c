/* libgc's object kinds, each one a kind of the heap. A descriptor that names fixed words becomes a
 * layout, which is scanned much faster than by a callback. Every slot is conservative. */
#include "base/error.h"
#include "heap/mixed.h"
#include "libgc/adaptor.h"

#include <stdlib.h>

/* Old programs refill and use a kind's own free lists. Loam never puts anything on them. */
void *GC_arrays[ARRAYS_BYTES / sizeof(void *)];
void **const GC_aobjfreelist_ptr = GC_arrays;
void **const GC_objfreelist_ptr = GC_arrays + FREE_LIST_LENGTH;
void **const GC_uobjfreelist_ptr = GC_arrays + 2 * FREE_LIST_LENGTH;
void **const GC_auobjfreelist_ptr = GC_arrays + 3 * FREE_LIST_LENGTH;

int GC_gcj_kind, GC_gcj_debug_kind;

bool gc_make_first_kinds(loam_heap *heap) {
    static const struct {
        const char *name;
        unsigned flags;
    } first[] = {
        {"atomic", LOAM_UNZEROED},
        {"normal", LOAM_CONSERVATIVE},
        {"uncollectable", LOAM_CONSERVATIVE | LOAM_UNCOLLECTABLE},
        {"atomic uncollectable", LOAM_UNCOLLECTABLE},
    };
    static struct kind_info infos[sizeof first / sizeof *first];
    for (size_t i = 0; i < sizeof first / sizeof *first; i++) {
        infos[i].free_list = GC_arrays + i * FREE_LIST_LENGTH;
        if (!space_add_kind(&heap->space, kind_new(first[i].name, first[i].flags | KIND_UNNAMED,
                                                   NULL, NULL, &infos[i])))
            return false;
    }
    static struct mixing mixings[2];
    space_kind(&heap->space, ATOMIC)->mixing = &mixings[0];
    space_kind(&heap->space, NORMAL)->mixing = &mixings[1];
    return true;
}

loam_kind gc_add_kind(const char *name, unsigned flags, const loam_layout *layout,
                      loam_trace_fn *trace, struct kind_info info) {
    struct space *space = &gc_heap()->space;
    struct kind_info *copy = malloc(sizeof *copy);
    if (!copy) return 0;
    *copy = info;
    LOCK_SCOPE();
    loam_kind kind =
        space_add_kind(space, kind_new(name, flags | KIND_UNNAMED, layout, trace, copy));
    if (!kind) free(copy);
    return kind;
}

static void trace_by_kind(loam_tracer *tracer, void *object, size_t size, void *data) {
    const struct kind_info *info = data;
    gc_trace_described(tracer, object, size, info->descriptor + (info->adds_size ? size : 0));
}

loam_kind gc_add_described_kind(const char *name, struct kind_info info, bool cleared) {
    uint32_t fields[MOST_FIELDS];
    loam_layout layout = {.fields = fields};
    unsigned flags = LOAM_CONSERVATIVE;
    loam_kind kind;
    if (info.adds_size && !info.descriptor) {
        kind = gc_add_kind(name, flags, NULL, NULL, info);
    } else if (!info.adds_size && gc_list_fields(info.descriptor, fields, &layout.field_count)) {
        if (!layout.field_count) flags = cleared ? 0 : LOAM_UNZEROED;
        kind = gc_add_kind(name, flags, &layout, NULL, info);
    } else {
        if ((info.descriptor & GC_DS_TAGS) == GC_DS_LENGTH) flags |= KIND_SELF_CONTAINED;
        kind = gc_add_kind(name, flags, NULL, trace_by_kind, info);
    }
    if (!kind) gc_abort("out of memory for a new kind");
    return kind;
}

unsigned GC_new_kind(void **free_list, GC_word descriptor, int adds_size, int cleared) {
    struct kind_info info = {
        .descriptor = descriptor, .adds_size = adds_size, .free_list = free_list};
    return (unsigned)kind_number(gc_add_described_kind("custom", info, cleared));
}

unsigned GC_new_kind_inner(void **free_list, GC_word descriptor, int adds_size, int cleared) {
    return GC_new_kind(free_list, descriptor, adds_size, cleared);
}

void **GC_new_free_list(void) {
    void **list = calloc(FREE_LIST_LENGTH, sizeof *list);
    if (!list) gc_abort("out of memory for a free list");
    return list;
}

void **GC_new_free_list_inner(void) {
    return GC_new_free_list();
}

/* What is on a kind's own lists is no root, so it must not be handed out after a collection. */
void gc_empty_free_lists(void) {
    VEC_FOREACH (struct kind *, kind, &gc.heap->space.kinds) {
        const struct kind_info *info = *kind ? (*kind)->data : NULL;
        for (size_t i = 0; info && info->free_list && i < FREE_LIST_LENGTH; i++)
            if (info->free_list[i]) info->free_list[i] = NULL;
    }
}

struct kind_info *gc_kind_info(int number) {
    const struct kind *kind =
        number >= 0 ? space_kind(&gc.heap->space, kind_numbered(number)) : NULL;
    if (!kind || !kind->data) gc_abort("there is no such kind of object");
    return kind->data;
}

void GC_register_describe_type_fn(int kind, GC_describe_type_fn describe) {
    gc_heap();
    LOCK_SCOPE();
    gc_kind_info(kind)->describe = describe;
}

/* ---- Objects whose first word points to a type, whose second word is their descriptor ---- */

void GC_init_gcj_malloc_mp(unsigned index, GC_mark_proc proc, size_t offset) {
    gc_heap();
    LOCK_SCOPE();
    if (GC_gcj_kind) return;
    if (offset % WORD) gc_abort("GC_init_gcj_malloc_mp: the descriptor is not aligned");
    gc_set_proc(index, proc);
    struct kind_info plain = {.descriptor =
                                  -(GC_word)(offset + GC_INDIR_PER_OBJ_BIAS) | GC_DS_PER_OBJECT};
    struct kind_info debug = {.descriptor = GC_MAKE_PROC((GC_word)index, 1)};
    if (gc.ignores_gcj) plain = debug = (struct kind_info){.adds_size = true};
    GC_gcj_kind = kind_number(gc_add_described_kind("gcj", plain, true));
    GC_gcj_debug_kind = kind_number(gc_add_described_kind("gcj debug", debug, true));
}

void GC_init_gcj_malloc(int index, void *proc) {
    GC_init_gcj_malloc_mp((unsigned)index, (GC_mark_proc)proc, GC_GCJ_MARK_DESCR_OFFSET);
}

void *GC_gcj_malloc(size_t size, void *type) {
    if (!GC_gcj_kind) gc_abort("GC_gcj_malloc: GC_init_gcj_malloc has not been called");
    void **object = GC_generic_malloc(size, GC_gcj_kind);
    if (object) *object = type;
    return object;
}

void *GC_gcj_malloc_ignore_off_page(size_t size, void *type) {
    return GC_gcj_malloc(size, type);
}
