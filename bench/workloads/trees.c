/* trees [THREADS]: how fast short-lived nodes of two pointers are allocated. 16 MiB is live. */
#include "trees.h"
#include "mem.h"

struct node {
    struct node *left, *right;
};

static mem_kind node_kind;

static struct node *make(mem *m, int depth) {
    if (depth == 0) {
        struct node *leaf = mem_new(m, node_kind, sizeof *leaf);
        leaf->left = leaf->right = NULL;
        return leaf;
    }
    struct node *left = make(m, depth - 1);
    struct node *right = make(m, depth - 1);
    struct node *node = mem_new(m, node_kind, sizeof *node);
    MEM_INIT(m, node, left, left);
    MEM_INIT(m, node, right, right);
    return node;
}

static uint64_t count(const struct node *node) {
    return node->left ? 1 + count(node->left) + count(node->right) : 1;
}

static void destroy(struct node *node) {
    if (node->left) {
        destroy(node->left);
        destroy(node->right);
    }
    mem_free(node);
}

static NOINLINE uint64_t one_tree(mem *m, int depth) {
    struct node *tree = make(m, depth);
    uint64_t nodes = count(tree);
    if (MEM_MANUAL) destroy(tree);
    return nodes;
}

static void work(mem *m, void *arg) {
    struct share *share = arg;
    for (int depth = MIN_DEPTH; depth <= DEPTH; depth += 2) {
        uint64_t nodes = 0;
        for (unsigned i = trees_to_make(share, depth); i > 0; i--) nodes += one_tree(m, depth);
        share->nodes[depth] = nodes;
    }
}

int main(int argc, char **argv) {
    static struct share shares[MAX_THREADS];
    static struct mem_thread helpers[MAX_THREADS];
    unsigned threads = thread_count(argc, argv);
    /* At most, the kept trees are live and one more of their size. */
    unsigned kept_count = 2 * bench_scale() - 1;
    mem *m = mem_start();
    node_kind = MEM_KIND(struct node, left, right);

    uint64_t hash = mix(HASH_INIT, one_tree(m, DEPTH + 1));
    void **kept = mem_new_array(m, kept_count);
    for (unsigned i = 0; i < kept_count; i++) {
        struct node *tree = make(m, DEPTH);
        mem_store(m, &kept[i], tree);
    }

    for (unsigned t = 0; t < threads; t++) shares[t].threads = threads;
    for (unsigned t = 1; t < threads; t++) mem_spawn(&helpers[t], work, &shares[t]);
    work(m, &shares[0]);
    for (unsigned t = 1; t < threads; t++) mem_join(m, &helpers[t]);

    hash = mix_shares(hash, shares, threads);
    for (unsigned i = 0; i < kept_count; i++) hash = mix(hash, count(kept[i]));
    print_checksum(hash);
    mem_free(kept);
    return 0;
}
