/* Runs each hostile shape at a tenth of its size and at its full size, and prints how time and side
 * memory grow. A ratio of about 10 is linear.
 *
 * Usage: hostile_shapes [SHAPE|all [DIVISOR]]. DIVISOR shrinks both sizes; LOAM_OPTIONS picks the
 * collector.
 *
 * Each run is a process of its own. Time is the processor's, over all threads; the kernel's part,
 * mostly spent on zeroing new pages, is shown apart. Side memory is the peak resident size, less
 * the heap's peak and what the shape itself keeps outside the heap. */
#include "bench.h"
#include "shapes.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define MIB 1048576.0

struct cost {
    double seconds, kernel_seconds, heap_mib, side_mib;
    size_t collections;
};

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static struct cost measure(const struct shape *shape, size_t size, struct shape_result *shared) {
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        *shared = shape->run("", size);
        if (shared->problem) die(shared->problem);
        _exit(0);
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status) die("the shape failed");
    double heap = (double)shared->heap_bytes / MIB, own = (double)shared->own_bytes / MIB;
    return (struct cost){seconds_of(usage.ru_utime), seconds_of(usage.ru_stime), heap,
                         (double)usage.ru_maxrss / 1024 - heap - own, shared->collections};
}

static void compare(const struct shape *shape, unsigned divisor, struct shape_result *shared) {
    size_t tenth = shape->full_size / divisor / 10;
    if (!tenth) tenth = 1;
    struct cost small = measure(shape, tenth, shared), large = measure(shape, tenth * 10, shared);
    printf("%-10s %10zu %8.3f %8.3f %6.1f %8.3f %9.1f %8.1f %8.1f %6.1f %6zu %6zu\n", shape->name,
           tenth * 10, small.seconds, large.seconds, large.seconds / small.seconds,
           large.kernel_seconds, large.heap_mib, small.side_mib, large.side_mib,
           large.side_mib / small.side_mib, small.collections, large.collections);
}

static bool is_chosen(const struct shape *shape, const char *name) {
    return strcasecmp(name, "all") == 0 || strcasecmp(name, shape->name) == 0;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "all";
    bool known = false;
    for (size_t i = 0; i < SHAPE_COUNT; i++) known |= is_chosen(&shapes[i], name);
    if (!known || argc > 3) {
        (void)fputs("usage: hostile_shapes [SHAPE [DIVISOR]], where SHAPE is one of: all", stderr);
        for (size_t i = 0; i < SHAPE_COUNT; i++) (void)fprintf(stderr, " %s", shapes[i].name);
        die("");
    }
    unsigned divisor = count_from(argc > 2 ? argv[2] : NULL, "DIVISOR", 1000);
    struct shape_result *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) die("out of memory");
    printf("%-10s %10s %8s %8s %6s %8s %9s %8s %8s %6s %6s %6s\n", "shape", "size", "s, 1/10", "s",
           "ratio", "kernel s", "heap MiB", "side/10", "side MiB", "ratio", "GCs/10", "GCs");
    for (size_t i = 0; i < SHAPE_COUNT; i++)
        if (is_chosen(&shapes[i], name)) compare(&shapes[i], divisor, shared);
    return 0;
}
