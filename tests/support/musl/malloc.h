/* musl's malloc() has one arena, and nothing to tune. */
#pragma once

#include_next <malloc.h>

#define mallopt(option, value) ((void)0)
