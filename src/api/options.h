/* Options as text: one table gives their names, defaults, parsers and help. */
#pragma once

#include "base/config.h"

/* Fills `config` with the defaults. */
void options_default(struct config *config);

/* Applies `text` (which may be NULL), then LOAM_OPTIONS. On a bad name or value it returns false,
 * and set_error() has named it and the valid choices. */
bool options_apply(struct config *config, const char *text);

/* The same for a heap that is in use, with its lock held. Only the options that tune it are
 * allowed. */
bool options_retune(struct config *config, const char *text, size_t most_heap);
