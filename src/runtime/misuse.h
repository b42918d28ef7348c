/* Checking a program's calls before they are carried out. */
#pragma once

#include "base/error.h"
#include "runtime/heap.h"

/* Sets the error and reports a fault. Returns false. */
PRINTF_LIKE(2, 3) bool heap_misuse(loam_heap *heap, const char *format, ...);

/* Whether the handle is the caller's, and the caller may take the heap lock; if not, a misuse. */
bool heap_admits(loam_thread *self, const char *call);

/* Takes the heap lock for a call, unless the call is a misuse. */
static inline bool lock_for(loam_thread *self, const char *call, loam_thread *at_point) {
    if (!heap_admits(self, call)) return false;
    world_lock(self->world, at_point);
    return true;
}

/* The same check for a call that has no handle. In a callback it would wait for ever. */
static inline bool is_outside_callbacks(loam_heap *heap, const char *call) {
    return (!on_marking_thread && !world_is_locked_by_caller(&heap->world)) ||
           heap_misuse(heap, "%s: called from a trace, root or event callback", call);
}

/* The cell that a program's pointer, tagged or not, points to or into; or NULL. */
static inline char *cell_of(const loam_heap *heap, const void *pointer) {
    return cell_at(&heap->space, decode(&heap->space, (uintptr_t)pointer, AMBIGUOUS));
}

/* The same where anything else is a misuse. */
static inline char *expect_object(loam_thread *self, const void *pointer, const char *call) {
    char *cell = cell_of(self->heap, pointer);
    if (!cell) heap_misuse(self->heap, "%s: %p is not an object of this heap", call, pointer);
    return cell;
}

static inline bool out_of_memory(const char *call) {
    set_error("%s: out of memory", call);
    return false;
}

/* A local root of Loam's own, around a call that may run the program's hook or finalizers. Those
 * may leave by longjmp(), and a program whose stacks are scanned has no reason to call
 * loam_unwind(). So there the variable is only kept in memory, on a chain that nobody reads. */
#define OWN_LOCAL(self, variable)                                                                  \
    LOAM_LOCAL((self)->heap->config.stacks ? (loam_thread *)&(struct loam_fast_){0} : (self),      \
               variable)
