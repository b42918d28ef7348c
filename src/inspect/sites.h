/* Sampled allocation sites, for objects whose kind does not name them.
 *
 * A cell is sampled if a hash of its address says so, with a chance in proportion to its size. A
 * run is cut short before such a cell, so that the slow path allocates it and the fast path need
 * not know. No pattern of allocation can fall into step with that, as it could with a count. */
#pragma once

#include "weak/attachments.h"

/* Keyed by a hash of its frames. A cell's identity holds its site's index plus one. */
struct site {
    struct entry entry;
    void *frames[MAX_SITE_DEPTH]; /* return addresses, innermost first; NULL past the last */
};

/* After each allocation on the slow path, while `sites` is on, with no lock held. The site starts
 * at the return address `caller`, or if that is NULL, outside the shared library that Loam is in.
 */
void sites_notice(struct registry *sites, loam_heap *heap, loam_thread *self, char *cell,
                  const void *caller);
