/* Calls that are a line or two over others. */
#include "libgc/adaptor.h"

#include <errno.h>
#include <wchar.h>

void *GC_valloc(size_t size) {
    return GC_memalign(os_page_size(), size);
}

void *GC_pvalloc(size_t size) {
    size_t page = os_page_size();
    return GC_memalign(page, size > SIZE_MAX - page ? SIZE_MAX : round_up(size, page));
}

static size_t wide_size(const wchar_t *text) {
    return (wcslen(text) + 1) * sizeof *text;
}

static wchar_t *copy_wide(wchar_t *copy, const wchar_t *text) {
    if (!copy) errno = ENOMEM;
    return copy ? memcpy(copy, text, wide_size(text)) : NULL;
}

wchar_t *GC_wcsdup(const wchar_t *text) {
    return copy_wide(GC_malloc_atomic(wide_size(text)), text);
}

wchar_t *GC_debug_wcsdup(const wchar_t *text, const char *file, int line) {
    return copy_wide(GC_debug_malloc_atomic(wide_size(text), file, line), text);
}

void *GC_reallocf(void *object, size_t size) {
    void *resized = GC_realloc(object, size);
    if (!resized && size) GC_free(object);
    return resized;
}

void *GC_debug_reallocf(void *object, size_t size, const char *file, int line) {
    void *resized = GC_debug_realloc(object, size, file, line);
    if (!resized && size) GC_debug_free(object);
    return resized;
}

void *GC_debug_reallocf_replacement(void *object, size_t size) {
    return GC_debug_reallocf(object, size, NULL, 0);
}

void *GC_debug_malloc_uncollectable_replacement(size_t size) {
    return GC_debug_malloc_uncollectable(size, NULL, 0);
}

void *GC_debug_generic_malloc(size_t size, int kind, const char *file, int line) {
    return GC_debug_generic_or_special_malloc(size, kind, file, line);
}

void GC_freezero(void *object, size_t size) {
    if (!object || gc_cell(object) != object || gc_is_freed(object)) return;
    explicit_bzero(object, min_size(size, GC_size(object)));
    GC_free(object);
}

/* The table takes a pointer to any part of an object. */
int GC_debug_toggleref_add(void *object, int strong) {
    return GC_toggleref_add(object, strong);
}

void GC_noop1_ptr(volatile void *pointer) {
    loam_keep_alive((void *)pointer);
}

/* Readers hold the lock so briefly that sharing it would cost more than it saved. */
void *GC_call_with_reader_lock(GC_fn_type fn, void *arg, int release) {
    (void)release;
    return GC_call_with_alloc_lock(fn, arg);
}

int GC_get_dont_add_byte_at_end(void) {
    return false;
}

/* ---- Typed arrays in two steps. Finding a type's kind is one lookup, so the first only notes.
 * ----
 */

enum { COUNT, ELEMENT_SIZE, DESCRIPTOR };

int GC_calloc_prepare_explicitly_typed(struct GC_calloc_typed_descr_s *shape, size_t shape_size,
                                       size_t count, size_t element_size, GC_descr descriptor) {
    size_t size;
    if (shape_size != sizeof *shape) gc_abort("GC_calloc_prepare_explicitly_typed: wrong size");
    *shape = (struct GC_calloc_typed_descr_s){
        .opaque = {[COUNT] = count, [ELEMENT_SIZE] = element_size, [DESCRIPTOR] = descriptor}};
    return !__builtin_mul_overflow(count, element_size, &size);
}

void *GC_calloc_do_explicitly_typed(const struct GC_calloc_typed_descr_s *shape,
                                    size_t shape_size) {
    if (shape_size != sizeof *shape) gc_abort("GC_calloc_do_explicitly_typed: wrong size");
    return GC_calloc_explicitly_typed(shape->opaque[COUNT], shape->opaque[ELEMENT_SIZE],
                                      shape->opaque[DESCRIPTOR]);
}
