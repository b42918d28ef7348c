/* `loam compare --tune`: what to run, and what to conclude. Each candidate gets one run in the
 * heats. The best are measured afresh in a final, so that a lucky run cannot win. In both, the
 * first contender is Loam with no more options. */
#pragma once

#include "comparison.h"

/* `tries` ends with NULL. `memory` is the program's peak with no more options. */
void tune_choose_candidates(struct comparison *heats, const char *const *tries, bool libgc,
                            double memory);

/* For each measure, the best candidate, and that joined with the best that sets something else. */
void tune_choose_finalists(const struct comparison *heats, struct comparison *final);

/* The first contender, unless another is clearly better. */
const struct contender *tune_winner(const struct comparison *final, enum measure measure);

void tune_print(const struct comparison *final);
json_t *tune_as_json(const struct comparison *final);
