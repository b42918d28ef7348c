/* A growing array in mapped memory, so that it can grow while the world is stopped. A zeroed vec
 * is empty. Growth moves the items. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct vec {
    void *items;
    size_t count;
    size_t mapped; /* bytes */
};

bool vec_grow(struct vec *vec, size_t bytes);
void vec_free(struct vec *vec);

/* Empties the vec, and gives back its memory if that is much. */
void vec_clear(struct vec *vec);

/* Makes room for `bytes` in all. New memory is zeroed. */
static inline bool vec_reserve(struct vec *vec, size_t bytes) {
    return __builtin_expect(bytes <= vec->mapped, 1) || vec_grow(vec, bytes);
}

#define VEC_AT(vec, type, index) (((type *)(vec)->items)[index])

/* Appends an item made from the initialisers. False if there is no memory. */
#define VEC_PUSH(vec, type, ...)                                                                   \
    (vec_reserve(vec, ((vec)->count + 1) * sizeof(type)) &&                                        \
     (VEC_AT(vec, type, (vec)->count) = (type){__VA_ARGS__}, ++(vec)->count))

/* The body must not grow the vec. */
#define VEC_FOREACH(type, item, vec)                                                               \
    for (__typeof__(type) *item = (vec)->items;                                                    \
         (item) && (item) < &VEC_AT(vec, type, (vec)->count); (item)++)
