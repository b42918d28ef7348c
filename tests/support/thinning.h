/* Shorter runs, for the builds that are slow. */
#pragma once

#include <stddef.h>

/* N, if each test is to run under only every Nth collector: LOAM_TEST_THIN, or 1. */
size_t thinning(void);
