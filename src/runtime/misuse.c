#include "runtime/misuse.h"

#include <stdarg.h>
#include <stdio.h>

bool heap_misuse(loam_heap *heap, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* Setting the error may need malloc. */
    if (!PEEK(heap->world.stopped)) set_error("%s", message);
    report_fault(&heap->inspector, "%s", message);
    return false;
}

bool heap_admits(loam_thread *self, const char *call) {
    if (UNLIKELY(world_self(self->world) != self))
        return heap_misuse(self->heap, "%s: the handle belongs to another thread, or is detached",
                           call);
    if (UNLIKELY(world_is_locked_by_caller(self->world)))
        return heap_misuse(self->heap, "%s: called from a trace, root or event callback", call);
    if (UNLIKELY(self->parker != NULL))
        return heap_misuse(self->heap, "%s: called inside loam_blocking()", call);
    return true;
}
