/* trees_floor [THREADS]: `trees` with no collection. A bump pointer starts again for each tree. */
#include "workloads/trees.h"

#include <pthread.h>

enum { TREE_NODES = 2 << DEPTH };

struct node {
    struct node *left, *right;
};

/* Room for the kept tree, then for one tree of each thread. */
static struct node *arena;
static struct share shares[MAX_THREADS];

static struct node *make(struct node **next, int depth) {
    struct node *left = depth ? make(next, depth - 1) : NULL;
    struct node *right = depth ? make(next, depth - 1) : NULL;
    struct node *node = (*next)++;
    node->left = left;
    node->right = right;
    return node;
}

static uint64_t count(const struct node *node) {
    return node->left ? 1 + count(node->left) + count(node->right) : 1;
}

static NOINLINE uint64_t one_tree(struct node *next, int depth) {
    return count(make(&next, depth));
}

static void *work(void *arg) {
    struct share *share = arg;
    struct node *room = arena + (share - shares + 1) * TREE_NODES;
    for (int depth = MIN_DEPTH; depth <= DEPTH; depth += 2) {
        uint64_t nodes = 0;
        for (unsigned i = trees_to_make(share, depth); i > 0; i--) nodes += one_tree(room, depth);
        share->nodes[depth] = nodes;
    }
    return NULL;
}

int main(int argc, char **argv) {
    unsigned threads = thread_count(argc, argv);
    arena = malloc((1 + MAX_THREADS) * sizeof *arena * TREE_NODES);
    if (!arena) die("out of memory");
    uint64_t hash = mix(HASH_INIT, one_tree(arena, DEPTH + 1));
    struct node *next = arena, *kept = make(&next, DEPTH);

    pthread_t helpers[MAX_THREADS];
    for (unsigned t = 0; t < threads; t++) shares[t].threads = threads;
    for (unsigned t = 1; t < threads; t++)
        if (pthread_create(&helpers[t], NULL, work, &shares[t])) die("cannot start a thread");
    work(&shares[0]);
    for (unsigned t = 1; t < threads; t++) pthread_join(helpers[t], NULL);

    print_checksum(mix(mix_shares(hash, shares, threads), count(kept)));
    return 0;
}
