/* Runs of pages. The lowest run that fits is taken and the highest are given back, so pages that
 * were just emptied are used again while they are still in the cache. */
#pragma once

#include "heap/space.h"

struct page_run {
    size_t first;
    char *dirty, *dirty_end; /* the part that may not be zero */
};

/* Fails at the space's limit, or when the system refuses. `alignment` is in bytes. */
bool pages_take(struct space *space, size_t count, size_t alignment, struct page_run *taken);
void pages_return(struct space *space, size_t first, size_t count);

/* Counts as resident the whole huge pages that are free from `start` on, up to `size` bytes, since
 * they are about to be touched. Returns their end. */
char *pages_anticipate(struct space *space, char *start, size_t size);

/* Gives free pages back to the system until `keep` bytes of them are left, in runs of at least
 * `least` bytes. Returns false if it stopped because the deadline had passed. */
bool pages_release(struct space *space, size_t keep, size_t least, uint64_t deadline);
