/* A user's program, valid as both C and C++: a ring must come through a collection whole. */
#include <loam/loam.h>

typedef struct node {
    struct node *next;
    long value;
} node;

int main(void) {
    loam_heap *heap = loam_heap_create("max-heap=64m");
    if (!heap) return 1;
    loam_thread *self = loam_attach(heap);
    loam_kind nodes = LOAM_KIND(heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next);

    node *ring = (node *)loam_alloc(self, nodes, sizeof *ring);
    LOAM_STORE(self, ring, next, (node *)loam_alloc(self, nodes, sizeof *ring));
    LOAM_STORE(self, ring->next, next, ring);
    ring->next->value = 42;
    loam_collect(self, LOAM_FULL);

    bool whole = ring->next->next == ring && ring->next->value == 42;
    loam_heap_destroy(heap);
    return whole ? 0 : 1;
}
