/* graph_floor: a bare mark loop on one thread over the heap of `graph`, with cells of 48 bytes, a
 * side bit for each 16, huge pages and prefetching. It is no collector: it looks up no kind and no
 * pointer, and does not sweep. Its checksum is the number of nodes that it marked. */
#include "bench.h"

#include <sys/mman.h>

enum { NODES = 1 << 22, PREFETCH = 32, GRANULE = 16, HUGE_PAGE = 2 << 20 };

struct node {
    struct node *edge[4];
    uint32_t id, degree;
    uint64_t padding;
};

static uint64_t marks[NODES * sizeof(struct node) / GRANULE / 64];
static struct node *stack[NODES];

static void build(struct node *heap) {
    random_state = 2;
    for (uint32_t i = 0; i < NODES; i++)
        heap[i] = (struct node){.id = i, .degree = 2 + (uint32_t)below(3)};
    for (uint64_t i = 0; i < NODES; i++) {
        heap[i].edge[0] = &heap[(i * 1664525 + 1013904223) % NODES];
        for (uint32_t k = 1; k < heap[i].degree; k++) heap[i].edge[k] = &heap[below(NODES)];
    }
}

/* Marks from the first node, and returns how many it reached. */
static uint64_t mark(struct node *heap) {
    struct node *queue[PREFETCH];
    size_t top = 0, in = 0, out = 0;
    memset(marks, 0, sizeof marks);
    marks[0] = 1;
    stack[top++] = heap;
    while (top || in != out) {
        while (top && in - out < PREFETCH) {
            struct node *node = queue[in++ % PREFETCH] = stack[--top];
            __builtin_prefetch(&node->edge[0]);
            __builtin_prefetch(&node->edge[3]);
        }
        struct node *node = queue[out++ % PREFETCH];
        for (int k = 0; k < 4; k++) {
            if (!node->edge[k]) continue;
            size_t granule = (size_t)((char *)node->edge[k] - (char *)heap) / GRANULE;
            uint64_t bit = (uint64_t)1 << granule % 64;
            if (marks[granule / 64] & bit) continue;
            marks[granule / 64] |= bit;
            stack[top++] = node->edge[k];
        }
    }
    return out;
}

int main(void) {
    struct node *heap = aligned_alloc(HUGE_PAGE, NODES * sizeof *heap);
    if (!heap) die("out of memory");
    madvise(heap, NODES * sizeof *heap, MADV_HUGEPAGE);
    build(heap);

    uint64_t marked = 0;
    for (int pass = 1; pass <= 2; pass++) {
        uint64_t start = now_ns();
        marked = mark(heap);
        printf("gc%d_ns=%.2f\n", pass, (double)(now_ns() - start) / NODES);
    }
    print_checksum(marked);
    free(heap);
    return 0;
}
