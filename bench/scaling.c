/* scaling: counts what would limit 64 busy threads, where there are too few cores to time them. It
 * prints how often the heap lock is taken for each MiB allocated and for a thousand calls that pin,
 * hash or set a finalizer, and the share of a full collection's work that is serial. It reads
 * counters inside the library. */
#include "runtime/heap.h"

#undef NOINLINE
#include "bench.h"

#include <pthread.h>

enum { THREADS = 64, KEPT_DEPTH = 16, DROPPED_DEPTH = 10, ROUNDS = 200, COLLECTIONS = 5 };
enum { ATTACHED_DEPTH = 13, CALLS = THREADS * 4 * ((1 << ATTACHED_DEPTH) - 1) };

struct node {
    struct node *left, *right;
    uint64_t value;
};

static loam_heap *heap;
static loam_kind nodes;
static pthread_barrier_t barrier;

// NOLINTNEXTLINE(misc-no-recursion)
static struct node *make_tree(loam_thread *self, int depth) {
    struct node *left = depth > 1 ? make_tree(self, depth - 1) : NULL;
    struct node *right = depth > 1 ? make_tree(self, depth - 1) : NULL;
    struct node *node = loam_alloc(self, nodes, sizeof *node);
    if (!node) die(loam_error());
    LOAM_INIT(self, node, left, left);
    LOAM_INIT(self, node, right, right);
    return node;
}

static void *meet(void *unused) {
    pthread_barrier_wait(&barrier);
    return unused;
}

static void forget(loam_thread *self, void *object, void *data) {
    (void)self, (void)object, (void)data;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void attach_to_tree(loam_thread *self, struct node *node, int depth) {
    if (!loam_pin(self, node) || !loam_hash(self, node) ||
        !loam_set_finalizer(self, node, forget, NULL, LOAM_UNORDERED) || !loam_unpin(self, node))
        die(loam_error());
    if (depth == 1) return;
    attach_to_tree(self, node->left, depth - 1);
    attach_to_tree(self, node->right, depth - 1);
}

static void *work(void *unused) {
    loam_thread *self = loam_attach(heap);
    if (!self) die(loam_error());
    struct node *kept = make_tree(self, KEPT_DEPTH);
    for (int round = 0; round < ROUNDS; round++) make_tree(self, DROPPED_DEPTH);
    loam_blocking(self, meet, NULL);
    loam_blocking(self, meet, NULL);
    attach_to_tree(self, kept, ATTACHED_DEPTH);
    loam_blocking(self, meet, NULL);
    loam_blocking(self, meet, NULL);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    if (!(heap = loam_heap_create(NULL))) die(loam_error());
    loam_thread *self = loam_attach(heap);
    nodes = LOAM_KIND(heap, LOAM_BARRIERED | LOAM_MOVABLE, struct node, left, right);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL)) die("cannot start a thread");
    loam_blocking(self, meet, NULL);
    loam_collect(self, LOAM_FULL);
    printf("locks_per_mib=%.1f\n",
           (double)heap->world.acquisitions / (double)heap->space.allocated_bytes * (double)MIB);

    const struct crew *crew = &heap->collection.crew;
    uint64_t start = now_ns(), rounds = crew->round_ns, shared = crew->work_ns;
    for (int i = 0; i < COLLECTIONS; i++) loam_collect(self, LOAM_FULL);
    double serial = (double)(now_ns() - start - (crew->round_ns - rounds));
    printf("serial_percent=%.1f\n", 100 * serial / (serial + (double)(crew->work_ns - shared)));
    uint64_t before = heap->world.acquisitions;
    loam_blocking(self, meet, NULL);
    loam_blocking(self, meet, NULL);
    printf("locks_per_1000_calls=%.1f\n",
           1000.0 * (double)(heap->world.acquisitions - before) / CALLS);
    loam_blocking(self, meet, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    print_checksum(HASH_INIT);
    return 0;
}
