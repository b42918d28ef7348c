/* The cases of the soak. A seed alone decides a case: its collector, threads, options and length.
 */
#pragma once

#include "support/mutator.h"

struct mutator_plan case_of_seed(uint64_t seed);

/* Prints the case on standard error, with no line end. */
void case_print(const struct mutator_plan *plan);
