/* Ways to look at the process that are safe during a stop: they take no lock, use neither stdio nor
 * malloc, and are not cancellation points. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No page is smaller, so an aligned piece of this size is readable either all or not at all. */
enum { SMALLEST_PAGE = 4096 };

/* Whether an aligned word can be read; true if the system will not say. It costs a system call. */
bool os_can_read(uintptr_t address);

/* Copies whole, aligned words from memory that may be freed or unmapped. False if some of them
 * cannot be read. It costs system calls. */
bool os_peek(void *to, const void *from, size_t size);

/* A read-only descriptor that exec closes, or -1. */
int os_open(const char *path);
void os_close(int descriptor);

/* Gives `visit` each line of a file, less its line end, until it returns false. A line is cut
 * short at SMALLEST_PAGE - 1 bytes, or at 511 for want of memory. A file that cannot be read has
 * none. */
void os_each_line(const char *path, bool (*visit)(void *arg, char *line), void *arg);
