/* Heaps shaped to bring out the worst in a collector. Each shape builds itself in a heap of its
 * own, collects, checks that it is whole, lets go of it and collects again. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct shape_result {
    const char *problem; /* NULL if all went well */
    size_t heap_bytes;   /* the heap's peak */
    size_t collections;
    size_t own_bytes; /* what the shape itself keeps outside the heap, such as stacks */
};

struct shape {
    const char *name;
    size_t full_size;
    struct shape_result (*run)(const char *options, size_t size);
};

enum { SHAPE_COUNT = 7 };

extern const struct shape shapes[SHAPE_COUNT];
