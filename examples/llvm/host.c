/* The runtime under trees.ll: it makes the heap and the kind, and reports the frames' roots. */
#include <loam/compiler.h>

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct node {
    struct node *left, *right;
    int64_t value;
} node;

enum { DEPTH = 9, ROUNDS = 100 };

/* Shared with trees.ll. */
loam_kind node_kind;
extern const uint32_t assumed[13];
int64_t run(loam_thread *self, int depth, int rounds, int *waiting, int *done);

/* LLVM's shadow stack. Its head is one global variable, so one thread runs the compiled code. */
struct frame {
    struct frame *caller;
    const int32_t *root_count; /* the start of the function's frame map */
    void *roots[];
};
extern struct frame *llvm_gc_root_chain;

static void report_frames(loam_tracer *tracer, void *data) {
    (void)data;
    for (struct frame *frame = llvm_gc_root_chain; frame; frame = frame->caller)
        loam_trace_range(tracer, frame->roots, (size_t)*frame->root_count * sizeof(void *));
}

static _Noreturn void fail(const char *why) {
    (void)fprintf(stderr, "%s\n", why);
    exit(1);
}

static bool give_up(loam_thread *self, size_t size, void *data) {
    (void)self, (void)size, (void)data;
    fail(loam_error());
}

/* A just-in-time compiler would emit these numbers. Code that is compiled ahead checks them. */
static bool assumptions_hold(loam_heap *heap) {
    loam_fast_paths paths;
    loam_get_fast_paths(heap, &paths, sizeof paths);
    const uint32_t actual[] = {
        paths.granule,           paths.runs_per_kind,     paths.run.size,
        paths.run.next,          paths.run.end,           paths.thread.runs,
        paths.thread.run_count,  paths.thread.heap_start, paths.thread.barrier_granules,
        paths.thread.unlogged,   paths.thread.locals,     paths.thread.diverted,
        paths.thread.stop_wanted};
    return sizeof(node) <= paths.largest_inline && memcmp(actual, assumed, sizeof actual) == 0;
}

static int waiting, done;

/* With no signals, this collection can begin only because the compiled loop polls. */
static void *collect_meanwhile(void *heap) {
    while (!__atomic_load_n(&waiting, __ATOMIC_ACQUIRE)) sched_yield();
    loam_thread *self = loam_attach(heap);
    if (!self) fail(loam_error());
    loam_collect(self, LOAM_RELEASE);
    loam_detach(self);
    __atomic_store_n(&done, 1, __ATOMIC_RELEASE);
    return NULL;
}

int main(void) {
    loam_heap *heap =
        loam_heap_create("collector=appel, nursery=256k, stacks=off, statics=off, signals=off");
    loam_thread *self = heap ? loam_attach(heap) : NULL;
    if (!self) fail(loam_error());
    if (!assumptions_hold(heap)) fail("the code was compiled for another version of Loam");
    node_kind = LOAM_KIND(heap, LOAM_BARRIERED | LOAM_MOVABLE, node, left, right);
    if (!node_kind || !loam_add_root_callback(self, report_frames, NULL, 0)) fail(loam_error());
    loam_on_exhaustion(heap, give_up, NULL);

    pthread_t helper;
    if (pthread_create(&helper, NULL, collect_meanwhile, heap) != 0) fail("cannot start a thread");
    int64_t total = run(self, DEPTH, ROUNDS, &waiting, &done);
    pthread_join(helper, NULL);

    loam_stats stats;
    loam_get_stats(heap, &stats, sizeof stats);
    printf("the sum is %" PRId64 ", %" PRIu64 " nodes were left, and %s moved\n", total,
           stats.live_objects, stats.moved_bytes ? "some" : "none");
    loam_heap_destroy(heap);
    return 0;
}
