/* Questions about one pointer, and the checks that are built on them. They take no lock. */
#include "libgc/adaptor.h"
#include "runtime/resize.h"

void *GC_base(void *pointer) {
    return gc_cell(pointer);
}

int GC_is_heap_ptr(const void *pointer) {
    loam_heap *heap = gc_heap_if_any();
    return heap && space_holds(&heap->space, pointer);
}

size_t GC_size(const void *object) {
    if (!GC_is_heap_ptr(object)) return 0;
    const char *cell = gc_cell(object);
    if (cell) return usable_size(&gc.heap->space, cell);
    const struct block *block = gc_block(object);
    return block->kind && !PEEK(block->mixed) ? block->cell_size : 0;
}

int GC_get_kind_and_size(const void *object, size_t *size) {
    if (size) *size = GC_size(object);
    return gc_cell(object) ? kind_number(gc_block(object)->kind->id) : -1;
}

/* ---- Checked pointer arithmetic ---- */

static void report_different_objects(void *first, void *second) {
    GC_err_printf("%p and %p are not in the same object\n", first, second);
    gc_abort("GC_same_obj test failed");
}

static void report_bad_displacement(void *pointer) {
    GC_err_printf("%p would not keep an object alive\n", pointer);
    gc_abort("GC_is_valid_displacement test failed");
}

static void report_invisible(void *pointer) {
    GC_err_printf("%p is not a place that the collector scans\n", pointer);
    gc_abort("GC_is_visible test failed");
}

void (*GC_same_obj_print_proc)(void *, void *) = report_different_objects;
void (*GC_is_valid_displacement_print_proc)(void *) = report_bad_displacement;
void (*GC_is_visible_print_proc)(void *) = report_invisible;

void *GC_same_obj(void *first, void *second) {
    if (gc_cell(first) != gc_cell(second)) GC_same_obj_print_proc(first, second);
    return first;
}

void *GC_is_valid_displacement(void *pointer) {
    if (GC_is_heap_ptr(pointer) &&
        !cell_referred_to(&gc.heap->space, (uintptr_t)pointer, AMBIGUOUS))
        GC_is_valid_displacement_print_proc(pointer);
    return pointer;
}

/* Outside the heap it may be on any thread's stack, so it passes. */
void *GC_is_visible(void *pointer) {
    if ((uintptr_t)pointer % WORD || (GC_is_heap_ptr(pointer) && !gc_cell(pointer)))
        GC_is_visible_print_proc(pointer);
    return pointer;
}

void *GC_pre_incr(void **pointer, ptrdiff_t bytes) {
    return *pointer = GC_is_valid_displacement(GC_same_obj((char *)*pointer + bytes, *pointer));
}

void *GC_post_incr(void **pointer, ptrdiff_t bytes) {
    void *before = *pointer;
    GC_pre_incr(pointer, bytes);
    return before;
}

/* ---- Stores. The kernel says which pages were written, so the program need not. ---- */

void GC_change_stubborn(const void *object) {
    (void)object;
}

void GC_end_stubborn_change(const void *object) {
    (void)object;
}

void GC_ptr_store_and_dirty(void *slot, const void *value) {
    *(const void **)slot = value;
}

void GC_debug_change_stubborn(const void *object) {
    (void)object;
}

void GC_debug_end_stubborn_change(const void *object) {
    if (!gc_cell(object)) gc_abort("GC_debug_end_stubborn_change: the pointer is not to an object");
}

void GC_debug_ptr_store_and_dirty(void *slot, const void *value) {
    GC_ptr_store_and_dirty(GC_is_visible(slot), GC_is_valid_displacement((void *)value));
}

void GC_noop1(GC_word word) {
    loam_keep_alive((void *)word);
}
