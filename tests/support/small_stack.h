/* Measures how much of its caller's stack a call takes. */
#pragma once

#include <stddef.h>

/* What loam.h allows a call. */
enum { STACK_ALLOWANCE = 8 * 1024 };

/* Runs `fn` on a coroutine that nobody declares, and returns how many bytes of that it wrote.
 * Only the first call needs memory. */
size_t stack_taken_by(void (*fn)(void));
