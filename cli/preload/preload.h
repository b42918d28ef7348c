/* What the command and the library that it preloads agree on. */
#pragma once

#include <linux/limits.h>
/* That is for PATH_MAX, which clang's limits.h lacks in a freestanding build. */
#include "inspect/output.h"

#define PRELOAD_LIBRARY "libloam-run.so"
#define DROP_IN_LIBRARY "libgc.so.1"
#define ASAN_IN_ANY_ORDER "verify_asan_link_order=0"
