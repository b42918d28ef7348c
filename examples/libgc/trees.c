/* A libgc program that gives its one hot type an exact kind, and leaves the rest as it was.
 *
 *   trees libgc|exact [DEPTH]
 *
 * It keeps one large binary tree, in a record from GC_MALLOC, while it makes many small ones. */
#include <gc/gc_loam.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_DEPTH = 21, SMALL_DEPTH = 10, MOST_DEPTH = 28, GARBAGE_PER_NODE = 32 };

typedef struct node {
    struct node *left, *right;
} node;

struct forest {
    char *name;
    node *tree;
};

static loam_thread *self;
static loam_kind nodes; /* 0 while they come from libgc's interface */

static node *grow(int depth) {
    node *tree = nodes ? loam_alloc(self, nodes, sizeof *tree) : GC_MALLOC(sizeof *tree);
    if (!tree) exit(EXIT_FAILURE);
    if (depth) {
        tree->left = grow(depth - 1);
        tree->right = grow(depth - 1);
    }
    return tree;
}

static long count(const node *tree) {
    return tree ? 1 + count(tree->left) + count(tree->right) : 0;
}

int main(int argc, char **argv) {
    long depth = argc > 2 ? strtol(argv[2], NULL, 10) : DEFAULT_DEPTH;
    bool exact = argc > 1 && strcmp(argv[1], "exact") == 0;
    if (argc < 2 || (!exact && strcmp(argv[1], "libgc") != 0) || depth < 1 || depth > MOST_DEPTH) {
        fprintf(stderr, "usage: trees libgc|exact [DEPTH, from 1 to %d]\n", MOST_DEPTH);
        return 2;
    }

    GC_INIT();
    if (exact) {
        loam_heap *heap = GC_get_loam_heap();
        self = loam_attach(heap);
        nodes = LOAM_KIND(heap, 0, node, left, right);
    }

    struct forest *forest = GC_NEW(struct forest);
    if (!forest) return EXIT_FAILURE;
    forest->name = GC_STRDUP("the old tree");
    forest->tree = grow((int)depth);
    long garbage = 0, wanted = GARBAGE_PER_NODE * count(forest->tree);
    while (garbage < wanted) garbage += count(grow(SMALL_DEPTH));
    printf("%s has %ld nodes of %zu bytes\n", forest->name, count(forest->tree),
           GC_size(forest->tree));
    return 0;
}
