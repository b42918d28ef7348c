/* The hostile shapes of bench/shapes, small: each stays whole while it lives, and then dies. */
#include "shapes/shapes.h"
#include "support/objects.h"

#include <dirent.h>
#include <stdio.h>

static void run_shape(struct fixture *f, const struct shape *shape, size_t size) {
    char options[128];
    (void)snprintf(options, sizeof options, "collector=%s,nursery=256k,huge-pages=off%s",
                   f->collector, THREAD_SANITIZER ? ",signals=off" : "");
    const char *problem = shape->run(options, size).problem;
    if (problem) fail_msg("%s: %s", shape->name, problem);
}

static void every_shape_lives_and_dies(struct fixture *f) {
    for (const struct shape *shape = shapes; shape < shapes + SHAPE_COUNT; shape++)
        run_shape(f, shape, shape->full_size / (shape->full_size > 1000000 ? 500 : 100));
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
        open_exact(f, "pause=1ms");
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
        TEST(destroyed_heaps_leave_no_file_open, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
