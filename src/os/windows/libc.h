/* The build includes this before each of Loam's sources. It has what POSIX asks of a C library,
 * and Microsoft's lacks or names otherwise. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Names are UTF-8, and may be longer than MAX_PATH. */
#undef PATH_MAX
#define PATH_MAX 4096

#define flockfile _lock_file
#define funlockfile _unlock_file

static inline void explicit_bzero(void *start, size_t size) {
    memset(start, 0, size);
    __asm__ volatile("" : : "r"(start) : "memory"); /* so that the stores are made */
}
