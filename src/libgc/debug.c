/* The debug allocator, with its reports of overwrites and leaks.
 *
 * An object has guard bytes before and after it. Its size and origin are kept outside the heap,
 * where an overwrite cannot reach them. It is not reused before a collection, even if freed. */
#include "libgc/adaptor.h"

#include <errno.h>

enum { GUARD = 0xa5, TRAILING_GUARD = 8 };

/* Keyed by cell; `extra` is whether an overwrite has been reported. */
struct record {
    struct entry entry;
    size_t size;
    const char *file;
    int line;
};

static struct registry records = {.entry_size = sizeof(struct record)};
static bool found_fault;

const size_t GC_debug_header_size = DEBUG_HEADER;

size_t GC_get_debug_header_size(void) {
    return DEBUG_HEADER;
}

void GC_debug_register_displacement(size_t offset) {
    GC_register_displacement(offset);
    GC_register_displacement(offset + DEBUG_HEADER);
}

/* ---- Reports ---- */

static void print_object(const char *what, char *cell) {
    const struct record *record = registry_find(&records, cell);
    const struct block *block = gc_block(cell);
    const struct kind_info *info = block->kind->data;
    char *object = record ? cell + DEBUG_HEADER : cell;
    char described[GC_TYPE_DESCR_LEN + 1] = "";
    GC_describe_type_fn describe = info ? info->describe : NULL;
    if (describe) describe(object, described);
    const char *type = describe ? described : block->kind->name;
    if (record)
        GC_err_printf("%s at %p (%s:%d, sz=%zu, %s)\n", what, (void *)object, record->file,
                      record->line, record->size, type);
    else
        GC_err_printf("%s at %p (sz=%zu, %s)\n", what, (void *)object, gc_cell_size(cell), type);
    found_fault = true;
}

static const char *first_changed(const char *guard, size_t size) {
    for (; size; guard++, size--)
        if ((unsigned char)*guard != GUARD) return guard;
    return NULL;
}

static void check_guards(struct record *record) {
    char *cell = record->entry.key;
    const char *changed = first_changed(cell, DEBUG_HEADER);
    if (!changed) changed = first_changed(cell + DEBUG_HEADER + record->size, TRAILING_GUARD);
    if (!changed || record->entry.extra) return;
    record->entry.extra = true;
    GC_err_printf("Found a smashed location at %p\n", (const void *)changed);
    print_object("  in or near the object", cell);
}

static void abort_if_asked(void) {
    if (found_fault && gc.aborts_on_leak) gc_abort("Leaked or smashed objects encountered");
}

static void report_leak(struct marker *marker, char *cell) {
    (void)marker;
    print_object("Leaked object", cell);
}

void gc_check_objects(struct marker *marker) {
    VEC_FOREACH (struct kind *, kind, &marker->space->kinds)
        if (*kind && GC_find_leak) gc_each_dead_cell(marker, *kind, report_leak);
    for (size_t i = registry_count(&records); i-- > 0;) {
        struct record *record = registry_at(&records, i);
        if (!gc_is_freed(record->entry.key)) check_guards(record);
        if (marker_is_dead(marker, record->entry.key)) registry_remove(&records, record);
    }
    abort_if_asked();
}

/* ---- Allocating ---- */

void *GC_debug_generic_or_special_malloc(size_t size, int kind, const char *file, int line) {
    size_t total;
    if (__builtin_add_overflow(size, (size_t)DEBUG_HEADER + TRAILING_GUARD, &total))
        total = SIZE_MAX;
    char *cell = GC_generic_malloc(total, kind);
    if (!cell || gc_cell(cell) != cell || GC_size(cell) < total) return cell; /* from the hook */
    LOCK_SCOPE();
    GC_register_displacement(DEBUG_HEADER);
    struct record *record = registry_find(&records, cell);
    if (!record) record = registry_add(&records, cell);
    if (!record) return NULL;
    record->size = size;
    record->file = file ? file : "unknown";
    record->line = line;
    gc_attach_to(cell);
    memset(cell, GUARD, DEBUG_HEADER);
    memset(cell + DEBUG_HEADER + size, GUARD, TRAILING_GUARD);
    return cell + DEBUG_HEADER;
}

#define ALLOCATOR(name, kind)                                                                      \
    void *name(size_t size, const char *file, int line) {                                          \
        return GC_debug_generic_or_special_malloc(size, kind_number(kind), file, line);            \
    }

ALLOCATOR(GC_debug_malloc, NORMAL)
ALLOCATOR(GC_debug_malloc_ignore_off_page, NORMAL)
ALLOCATOR(GC_debug_malloc_stubborn, NORMAL)
ALLOCATOR(GC_debug_malloc_atomic, ATOMIC)
ALLOCATOR(GC_debug_malloc_atomic_ignore_off_page, ATOMIC)
ALLOCATOR(GC_debug_malloc_uncollectable, UNCOLLECTABLE)
ALLOCATOR(GC_debug_malloc_atomic_uncollectable, ATOMIC_UNCOLLECTABLE)

void *GC_debug_malloc_replacement(size_t size) {
    return GC_debug_malloc(size, NULL, 0);
}

void *GC_debug_gcj_malloc(size_t size, void *type, const char *file, int line) {
    if (!GC_gcj_kind) gc_abort("GC_debug_gcj_malloc: GC_init_gcj_malloc has not been called");
    void **object =
        GC_debug_generic_or_special_malloc(max_size(size, WORD), GC_gcj_debug_kind, file, line);
    if (object) *object = type;
    return object;
}

char *GC_debug_strndup(const char *text, size_t most, const char *file, int line) {
    size_t length = strnlen(text, most);
    char *copy = GC_debug_malloc_atomic(length + 1, file, line);
    if (!copy) {
        errno = ENOMEM;
        return NULL;
    }
    copy[length] = '\0';
    return memcpy(copy, text, length);
}

char *GC_debug_strdup(const char *text, const char *file, int line) {
    return text ? GC_debug_strndup(text, PTRDIFF_MAX, file, line) : NULL;
}

/* ---- Freeing and resizing ---- */

/* Checks an object that the program is done with. Returns the size that was asked for, or SIZE_MAX
 * if it is no debug object. */
static size_t check_object(void *object) {
    char *cell = gc_cell(object);
    if (!cell) gc_abort("the debug allocator was given a pointer that is not to an object");
    LOCK_SCOPE();
    struct record *record = registry_find(&records, cell);
    if (!record || object != cell + DEBUG_HEADER) {
        gc_warn(WARNING("The object at %#" PRIxPTR " has no debugging information"),
                (GC_word)object);
        return SIZE_MAX;
    }
    if (gc_is_freed(cell))
        print_object("Found a previously deallocated object", cell);
    else
        check_guards(record);
    abort_if_asked();
    return record->size;
}

void GC_debug_free(void *object) {
    if (!object) return;
    char *cell = check_object(object) == SIZE_MAX ? object : gc_cell(object);
    if (!gc_is_freed(cell)) GC_free(cell);
}

void GC_debug_freezero(void *object, size_t size) {
    if (!object) return;
    size_t asked = check_object(object);
    if (asked == SIZE_MAX) {
        GC_freezero(object, size);
    } else if (!gc_is_freed(gc_cell(object))) {
        explicit_bzero(object, min_size(size, asked));
        GC_free(gc_cell(object));
    }
}

void *GC_debug_realloc(void *object, size_t size, const char *file, int line) {
    if (!object) return GC_debug_malloc(size, file, line);
    if (!size) {
        GC_debug_free(object);
        return NULL;
    }
    size_t old_size = check_object(object);
    if (old_size == SIZE_MAX) return GC_realloc(object, size);
    void *moved =
        GC_debug_generic_or_special_malloc(size, GC_get_kind_and_size(object, NULL), file, line);
    if (!moved) return NULL;
    memcpy(moved, object, min_size(size, old_size));
    GC_free(gc_cell(object));
    return moved;
}

void *GC_debug_realloc_replacement(void *object, size_t size) {
    return GC_debug_realloc(object, size, NULL, 0);
}

/* ---- Finalizers, which are given the object and not its cell ---- */

struct closure {
    GC_finalization_proc fn;
    void *data;
    size_t offset;
};

static void call_closure(void *cell, void *data) {
    const struct closure *closure = data;
    closure->fn((char *)cell + closure->offset, closure->data);
}

typedef void registrar(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);

static void set_finalizer(registrar *set, void *object, struct closure wanted,
                          GC_finalization_proc *old_fn, void **old_data) {
    if (GC_find_leak) return;
    char *cell = gc_cell(object);
    struct closure *closure = NULL, old = {0};
    if (cell && wanted.fn) {
        closure = GC_malloc(sizeof *closure);
        if (!closure) return;
        *closure = (struct closure){wanted.fn, wanted.data, (size_t)((char *)object - cell)};
    }
    set(cell, closure ? call_closure : NULL, closure, &old.fn, &old.data);
    if (old.fn == call_closure) old = *(struct closure *)old.data;
    if (old_fn) *old_fn = old.fn;
    if (old_data) *old_data = old.data;
}

#define REGISTRAR(name, plain)                                                                     \
    void name(void *object, GC_finalization_proc fn, void *data, GC_finalization_proc *old_fn,     \
              void **old_data) {                                                                   \
        set_finalizer(plain, object, (struct closure){fn, data, 0}, old_fn, old_data);             \
    }

REGISTRAR(GC_debug_register_finalizer, GC_register_finalizer)
REGISTRAR(GC_debug_register_finalizer_ignore_self, GC_register_finalizer_ignore_self)
REGISTRAR(GC_debug_register_finalizer_no_order, GC_register_finalizer_no_order)
REGISTRAR(GC_debug_register_finalizer_unreachable, GC_register_finalizer_unreachable)
