/* Anonymous mappings, for the tests. Each has to be unmapped whole. */
#pragma once

#include <stddef.h>

enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2 };
enum { MAP_PRIVATE = 1, MAP_ANONYMOUS = 2, MAP_NORESERVE = 4, MAP_STACK = 8 };
#define MAP_FAILED ((void *)-1)

void *mmap(void *hint, size_t size, int protection, int flags, int file, long offset);
int munmap(void *start, size_t size);
int mprotect(void *start, size_t size, int protection);
int mincore(void *start, size_t size, unsigned char *resident);
