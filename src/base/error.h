/* The calling thread's last error, as loam_error() returns it. Not for use during a stop. */
#pragma once

#include "base/common.h"

PRINTF_LIKE(1, 2) void set_error(const char *format, ...);
const char *last_error(void);
