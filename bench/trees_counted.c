/* trees-counted [THREADS]: `trees` as a program that counts all its references. Each variable that
 * holds a node across an allocation retains it, as a std::shared_ptr would. */
#include "workloads/trees.h"

#include <loam/loam.h>

#include <pthread.h>

struct node {
    struct node *left, *right;
};

static loam_heap *heap;
static loam_kind node_kind;

static loam_thread *attach(void) {
    loam_thread *self = loam_attach(heap);
    if (!self) die(loam_error());
    return self;
}

static struct node *new_node(loam_thread *self) {
    struct node *node = loam_retain(self, loam_alloc(self, node_kind, sizeof *node));
    if (!node) die(loam_error());
    return node;
}

/* The caller releases the result. */
static struct node *make(loam_thread *self, int depth) {
    if (depth == 0) return new_node(self);
    struct node *left = make(self, depth - 1);
    struct node *right = make(self, depth - 1);
    struct node *node = new_node(self);
    LOAM_INIT(self, node, left, left);
    LOAM_INIT(self, node, right, right);
    loam_release(self, left);
    loam_release(self, right);
    return node;
}

static uint64_t count(const struct node *node) {
    return node->left ? 1 + count(node->left) + count(node->right) : 1;
}

static NOINLINE uint64_t one_tree(loam_thread *self, int depth) {
    struct node *tree = make(self, depth);
    LOAM_SCOPED(self, tree);
    return count(tree);
}

static void *work(void *arg) {
    struct share *share = arg;
    loam_thread *self = attach();
    for (int depth = MIN_DEPTH; depth <= DEPTH; depth += 2) {
        uint64_t nodes = 0;
        for (unsigned i = trees_to_make(share, depth); i > 0; i--) nodes += one_tree(self, depth);
        share->nodes[depth] = nodes;
    }
    return NULL;
}

static void *join(void *thread) {
    pthread_join(*(pthread_t *)thread, NULL);
    return NULL;
}

int main(int argc, char **argv) {
    static struct share shares[MAX_THREADS];
    static pthread_t helpers[MAX_THREADS];
    unsigned threads = thread_count(argc, argv);
    heap = loam_heap_create("collector=refcount, counted");
    if (!heap) die(loam_error());
    loam_thread *self = attach();
    node_kind = LOAM_KIND(heap, LOAM_BARRIERED, struct node, left, right);
    if (!node_kind) die(loam_error());

    uint64_t hash = mix(HASH_INIT, one_tree(self, DEPTH + 1));
    struct node *kept = make(self, DEPTH);
    LOAM_SCOPED(self, kept);

    for (unsigned t = 0; t < threads; t++) shares[t].threads = threads;
    for (unsigned t = 1; t < threads; t++)
        if (pthread_create(&helpers[t], NULL, work, &shares[t])) die("cannot start a thread");
    work(&shares[0]);
    for (unsigned t = 1; t < threads; t++) loam_blocking(self, join, &helpers[t]);

    print_checksum(mix(mix_shares(hash, shares, threads), count(kept)));
    return 0;
}
