/* The hostile shapes of bench/shapes, small: each stays whole while it lives, and then dies. */
#include "shapes/shapes.h"
#include "support/objects.h"

#include <dirent.h>
#include <stdio.h>

static void run_shape(struct fixture *f, const struct shape *shape, size_t size) {
    char options[128];
    (void)snprintf(options, sizeof options,
                   "collector=%s,max-heap=32m,nursery=256k,huge-pages=off%s", f->collector,
                   THREAD_SANITIZER ? ",signals=off" : "");
    const char *problem = shape->run(options, size).problem;
    if (problem) fail_msg("%s: %s", shape->name, problem);
}

static void every_shape_lives_and_dies(struct fixture *f) {
    for (const struct shape *shape = shapes; shape < shapes + SHAPE_COUNT; shape++)
        run_shape(f, shape, shape->full_size / (shape->full_size > 1000000 ? 500 : 100));
}

/* Every stop goes through all of them, so its cost grows with their number. */
static void many_fibers_make_collections_rarer(struct fixture *f) {
    enum { FIBERS = 100000, SIZE = 1024 };
    static char stack[SIZE]; /* none of them runs */
    open_exact(f, "huge-pages=off,max-heap=1g");
    for (int i = 0; i < FIBERS; i++) assert_non_null(loam_fiber_new(f->self, stack, SIZE));
    loam_kind raw = loam_kind_new(f->heap, "raw", LOAM_UNZEROED, NULL);
    for (int i = 0; i < 400; i++) assert_non_null(loam_alloc(f->self, raw, MIB));
    assert_in_range(stats_of(f).collections, 1, 40);
}

static size_t entries_in(const char *path) {
    DIR *folder = opendir(path);
    assert_non_null(folder);
    size_t count = 0;
    while (folder && readdir(folder)) count++;
    if (folder) closedir(folder);
    return count;
}

/* scarcity_test counts memory. A heap that tracks written pages also holds files. */
static void destroyed_heaps_leave_no_file_open(struct fixture *f) {
    size_t files = entries_in("/proc/self/fd");
    for (int i = 0; i < 3; i++) {
        open_exact(f, "pause=1ms,max-heap=32m");
        node *list = new_list_of(f, LOAM_WORDS, NODES_IN(MIB));
        LOAM_LOCAL(f->self, list);
        collect_every_way(f);
    }
    close_heap(f);
    assert_int_equal(entries_in("/proc/self/fd"), files);
}

int main(void) {
    static const struct test tests[] = {
        TEST(every_shape_lives_and_dies, ANY),
        TEST(many_fibers_make_collections_rarer, ANY),
        TEST(destroyed_heaps_leave_no_file_open, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
