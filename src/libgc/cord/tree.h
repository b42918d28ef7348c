/* libcord: what its files share. It is an ordinary client of libgc.
 *
 * A cord that is neither empty nor a C string is a node, whose first byte is zero. Joins form an
 * AVL tree, so every cord is balanced and its height is below 1.45 times the logarithm of its
 * length. */
#pragma once

#include <gc/cord.h>
#include <gc/ec.h>
#include <gc/gc.h>

#include <stdbool.h>
#include <string.h>

#pragma GCC visibility push(hidden)

struct node {
    char zero;
    unsigned char height; /* 0 for a leaf */
    size_t length;
    union {
        struct {
            CORD left, right;
            size_t left_length;
        };
        /* A leaf is part of what `fn` gives or, if that is NULL, of the bytes at `data`. */
        struct {
            CORD_fn fn;
            void *data;
            size_t offset;
        };
    };
};

/* A cord with its length, which a C string does not record. */
struct piece {
    CORD cord;
    size_t length;
};

static inline const struct node *node_of(CORD cord) {
    return cord && !CORD_IS_STRING(cord) ? (const struct node *)cord : NULL;
}

static inline struct piece piece_of(CORD cord) {
    return (struct piece){cord, CORD_len(cord)};
}

static inline struct piece left_of(const struct node *join) {
    return (struct piece){join->left, join->left_length};
}

static inline struct piece right_of(const struct node *join) {
    return (struct piece){join->right, join->length - join->left_length};
}

/* A leaf's characters, or NULL if a function gives them. */
static inline const char *leaf_bytes(CORD leaf) {
    const struct node *node = node_of(leaf);
    return !node ? leaf : node->fn ? NULL : (const char *)node->data + node->offset;
}

static inline char leaf_char(CORD leaf, size_t index) {
    const char *bytes = leaf_bytes(leaf);
    const struct node *node = (const struct node *)leaf;
    if (bytes) return bytes[index];
    return node->fn(node->offset + index, node->data);
}

/* The leaf that holds the character at `*index`, which becomes an index into that leaf. */
struct piece cord_find_leaf(struct piece whole, size_t *index);

/* Collected room for `length` characters, with a NUL after them. */
char *cord_new_text(size_t length);

/* The cord of a result of that, which may hold NULs. */
CORD cord_of_text(const char *text, size_t length);

CORD cord_copy_of(const char *bytes, size_t length);

#pragma GCC visibility pop
