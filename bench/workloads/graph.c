/* graph: how fast a random graph of 198 MiB is marked, with no locality to help. The backends that
 * free by hand never free a node, so they show only the program's own share of the time. */
#define MEM_OPTIONS getenv("BENCH_ENCODING") /* such as tags=0, to time the decoding */

#include "mem.h"

enum { NODES = 1 << 22, COLLECTIONS = 2, REWIRES = 1000000, CHECK_STEPS = 250000 };

struct node {
    struct node *edge[4];
    uint32_t id, degree;
};

static mem_kind node_kind;

static struct node *new_node(mem *m, uint32_t id, uint32_t degree) {
    struct node *node = mem_new(m, node_kind, sizeof *node);
    for (int k = 0; k < 4; k++) node->edge[k] = NULL;
    node->id = id;
    node->degree = degree;
    return node;
}

static NOINLINE struct node *build(mem *m, uint32_t scale) {
    const uint32_t nodes = NODES * scale;
    void **index = mem_new_array(m, nodes);
    for (uint32_t i = 0; i < nodes; i++) {
        struct node *node = new_node(m, i, 2 + (uint32_t)below(3));
        mem_store(m, &index[i], node);
    }

    /* Edge 0 of node i leads to (i * stride + a prime) % nodes. As 4 and each prime factor of
     * `nodes` divide stride - 1, these edges form one cycle, and every node stays live. */
    const uint64_t stride = 1 + 1664524 * (uint64_t)scale;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the scale is at least 1
    uint64_t successor = 1013904223 % nodes;
    for (uint32_t i = 0; i < nodes; i++) {
        struct node *node = index[i];
        MEM_STORE(m, node, edge[0], index[successor]);
        successor += stride;
        if (successor >= nodes) successor -= nodes;
        for (uint32_t k = 1; k < node->degree; k++)
            MEM_STORE(m, node, edge[k], index[below(nodes)]);
    }

    /* A stale reference to the index must not turn marking into the scan of an array. */
    struct node *root = index[0];
    for (uint32_t i = 0; i < nodes; i++) mem_store(m, &index[i], NULL);
    __asm__ volatile("" : : "r"(index) : "memory"); /* or the compiler drops those stores */
    mem_free(index);
    return root;
}

int main(void) {
    const uint32_t scale = bench_scale(), nodes = NODES * scale;
    mem *m = mem_start();
    node_kind = MEM_KIND(struct node, edge[0], edge[1], edge[2], edge[3]);
    random_state = 2;

    struct node *current = build(m, scale);
    for (int i = 1; i <= COLLECTIONS; i++) {
        uint64_t start = now_ns();
        mem_collect(m);
        printf("gc%d_ns=%.2f\n", i, (double)(now_ns() - start) / nodes);
    }

    uint64_t hash = HASH_INIT, start = now_ns();
    for (uint32_t i = 0; i < REWIRES; i++) {
        struct node *fresh = new_node(m, nodes + i, 2);
        struct node *next = current->edge[below(current->degree)];
        MEM_INIT(m, fresh, edge[0], next);
        MEM_INIT(m, fresh, edge[1], next->edge[0]);
        MEM_STORE(m, current, edge[1], fresh);
        current = next;
        hash = mix(hash, current->id);
    }
    printf("rewire_ns=%.1f\n", (double)(now_ns() - start) / REWIRES);

    mem_collect(m);
    for (int i = 0; i < CHECK_STEPS; i++) {
        current = current->edge[below(current->degree)];
        hash = mix(hash, current->id);
    }
    print_checksum(hash);
    return 0;
}
