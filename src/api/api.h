/* What the public functions share. */
#pragma once

#include "runtime/misuse.h"

/* Returns whether any ran. */
ALWAYS_INLINE bool finalize_if_automatic(loam_thread *self) {
    if (LIKELY(!self->heap->config.auto_finalize) || !PEEK(self->heap->attachments.due_count) ||
        callout_is_open(&self->finalizing, thread_active_home(self)) || !loam_run_finalizers(self))
        return false;
    os_wipe_stack();
    return true;
}
