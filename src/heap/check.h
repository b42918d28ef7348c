/* Each of these returns what is wrong with a structure, as words that follow its name, or NULL.
 * They are for a stop, before anything is condemned or after the sweep. */
#pragma once

#include "heap/increment.h"
#include "heap/registry.h"

const char *block_problem(const struct space *space, const struct block *block);

/* Its totals and its lists, but not each block's bitmaps. */
const char *space_problem(const struct space *space);

const char *allocator_problem(const struct allocator *allocator);
const char *registry_problem(const struct registry *registry);
