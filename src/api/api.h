/* What the public functions share. */
#pragma once

#include "runtime/misuse.h"

static inline void finalize_if_automatic(loam_thread *self) {
    if (UNLIKELY(self->heap->config.auto_finalize) && PEEK(self->heap->attachments.due_count) &&
        !self->finalizing && loam_run_finalizers(self))
        os_wipe_stack();
}
