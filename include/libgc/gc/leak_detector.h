/* Sends a file's malloc() and its relatives to the debug allocator. After GC_set_find_leak(1), each
 * CHECK_LEAKS() reports the objects that were lost without being freed. */
#ifndef GC_LEAK_DETECTOR_H
#define GC_LEAK_DETECTOR_H

#ifndef GC_DEBUG
#define GC_DEBUG
#endif
#include "gc.h"

/* These declare the names below, so they must come before the macros. */
#ifndef GC_DONT_INCLUDE_STDLIB
#include <stdlib.h>
#include <string.h>
#endif
#ifdef GC_REQUIRE_WCSDUP
#include <wchar.h>
#undef wcsdup
#define wcsdup(text) GC_WCSDUP(text)
#endif

#undef malloc
#undef calloc
#undef realloc
#undef reallocf
#undef free
#undef freezero
#undef freezeroall
#undef strdup
#undef strndup
#undef memalign
#undef posix_memalign

#define malloc(size) GC_MALLOC(size)
#define calloc(count, size) GC_MALLOC((count) * (size))
#define realloc(object, size) GC_REALLOC(object, size)
#define reallocf(object, size) GC_REALLOCF(object, size)
#define free(object) GC_FREE(object)
#define freezero(object, size) GC_FREEZERO(object, size)
#define freezeroall(object) GC_FREEZEROALL(object)
#define strdup(text) GC_STRDUP(text)
#define strndup(text, most) GC_STRNDUP(text, most)
#define memalign(alignment, size) GC_memalign(alignment, size)
#define posix_memalign(result, alignment, size) GC_posix_memalign(result, alignment, size)

#ifndef CHECK_LEAKS
#define CHECK_LEAKS() GC_gcollect()
#endif

#endif
