/* Address space and pages. All memory that Loam may need during a stop comes from here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define HUGE_PAGE (2 * MIB)

/* `unit` is a power of two. */
static inline size_t round_up(size_t value, size_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

static inline size_t round_down(size_t value, size_t unit) {
    return value & ~(unit - 1);
}

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

size_t os_page_size(void);

/* Zeroed memory that costs nothing until it is touched, or NULL. */
void *os_map(size_t size);
void *os_remap(void *start, size_t old_size, size_t new_size);
void os_unmap(void *start, size_t size);

/* Inaccessible address space aligned to a huge page, or NULL; os_commit() makes parts usable. */
void *os_reserve(size_t size);
bool os_commit(void *start, size_t size, bool executable);
void os_decommit(void *start, size_t size);

/* Like os_map(), at a given address that is not mapped. A system may always refuse. */
bool os_map_at(void *start, size_t size, bool executable);

/* Gives back the whole pages within a range, which then read as zero. False if the kernel refuses,
 * as it does for locked memory. */
bool os_release(void *start, size_t size);

void os_set_huge_pages(void *start, size_t size, bool wanted);
