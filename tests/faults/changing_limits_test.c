/* A heap maps about what it uses, and follows limits that change while the program runs. Large
 * objects are left untouched, so that the tests need little real memory. */
#include "os/linux/linux.h"
#include "runtime/heap.h"
#include "support/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

/* The linker puts this in place of the real one, whose reading of files limits_test covers. */
static struct memory_limits cgroup;
static size_t readings;
bool mock_cgroup(const char *root, struct memory_limits *limits) __asm__("__wrap_os_cgroup_memory");
bool mock_cgroup(const char *root, struct memory_limits *limits) {
    (void)root;
    readings++;
    *limits = cgroup;
    return true;
}

enum { PIECES = 512 };

static array *pieces;
static loam_kind raw;

static void open_with_pieces(struct fixture *f, size_t soft, size_t hard) {
    cgroup = (struct memory_limits){soft, hard};
    readings = 0;
    open_exact(f, "huge-pages=off,markers=1");
    raw = loam_kind_new(f->heap, "raw", LOAM_UNZEROED, NULL);
    pieces = new_array(f, PIECES);
    assert_true(LOAM_GLOBAL(f->self, pieces));
}

/* Keeps up to `most` MiB in all, and returns how many that came to. */
static size_t keep(struct fixture *f, size_t most) {
    for (size_t count = 0; count < most; count++) {
        if (pieces->at[count]) continue;
        void *piece = loam_alloc(f->self, raw, MIB);
        if (!piece) return count;
        LOAM_STORE(f->self, pieces, at[count], piece);
    }
    return most;
}

static void assert_recovers(struct fixture *f) {
    assert_mentions(loam_error(), "out of memory");
    for (size_t i = 0; i < PIECES; i++) LOAM_STORE(f->self, pieces, at[i], NULL);
    for (size_t i = 0; i < 100; i++) assert_non_null(loam_alloc(f->self, raw, MIB));
    assert_list(f, new_list(f, NODES_IN(MIB)), NODES_IN(MIB));
}

/* ---- The cgroup ---- */

/* A checker poisons what dies, which would touch it all. */
static void need_untouched_garbage(void) {
    if (os_checker()) skip();
}

static void a_soft_limit_makes_the_heap_frugal_and_fails_nothing(struct fixture *f) {
    need_untouched_garbage();
    open_with_pieces(f, 64 * MIB, SIZE_MAX);
    assert_int_equal(keep(f, 256), 256);
    loam_collect(f->self, LOAM_FULL);
    uint64_t before = stats_of(f).full_collections;
    for (size_t i = 0; i < 256; i++) assert_non_null(loam_alloc(f->self, raw, MIB));
    assert_in_range(f->heap->sizing.size, 256 * MIB, 330 * MIB);
    assert_in_range(stats_of(f).full_collections - before, 0, 64);
}

static void a_cgroup_limit_is_followed_down_and_up(struct fixture *f) {
    need_untouched_garbage();
    open_with_pieces(f, 1024 * MIB, 1024 * MIB);
    assert_int_equal(keep(f, 50), 50);
    cgroup = (struct memory_limits){128 * MIB, 128 * MIB};
    assert_in_range(keep(f, PIECES), 96, 112);
    cgroup = (struct memory_limits){256 * MIB, 256 * MIB};
    assert_in_range(keep(f, PIECES), 200, 224);
    assert_recovers(f);
    cgroup = (struct memory_limits){SIZE_MAX, SIZE_MAX};
    assert_non_null(loam_alloc(f->self, raw, 300 * MIB));
}

static void small_objects_get_a_raised_limit_too(struct fixture *f) {
    open_with_pieces(f, 8 * MIB, 8 * MIB);
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    for (node *head; (head = loam_alloc(f->self, f->nodes, KIB)); list = head)
        LOAM_INIT(f->self, head, next, list);
    cgroup = (struct memory_limits){64 * MIB, 64 * MIB};
    assert_list(f, new_list(f, NODES_IN(2 * MIB)), NODES_IN(2 * MIB));
}

static void limits_are_read_seldom(struct fixture *f) {
    open_with_pieces(f, SIZE_MAX, SIZE_MAX);
    churn(f, MIB);
    assert_int_equal(readings, 0);
    uint64_t start = os_now();
    assert_int_equal(keep(f, PIECES), PIECES);
    assert_in_range(readings, 1, 20 + (os_now() - start) / (250 * MILLISECOND));
}

/* ---- Address space ---- */

static size_t status_bytes(const char *label) {
    char line[256];
    size_t kib = 0;
    FILE *file = fopen("/proc/self/status", "r");
    assert_non_null(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0) kib = strtoul(line + strlen(label), NULL, 10);
    (void)fclose(file);
    return kib * KIB;
}

/* A sanitizer's or an emulator's own mappings would count too. */
static void need_own_address_space(void) {
    if (LOAM_SANITIZED) skip();
#ifdef EMULATED
    skip();
#endif
}

static void a_small_heap_maps_little(struct fixture *f) {
    need_own_address_space();
    size_t before = status_bytes("VmSize:");
    open_scanned(f, "");
    assert_node(f, new_node(f, 1), 1);
    loam_collect(f->self, LOAM_FULL);
    assert_in_range(status_bytes("VmSize:") - before, 1, 24 * MIB);
    close_heap(f);
    assert_in_range(status_bytes("VmSize:"), 0, before + MIB);
}

struct limited {
    struct fixture *f;
    int resource;
    const char *usage;
};

static void allow_more(const struct limited *limited, size_t bytes) {
    struct rlimit limit;
    assert_int_equal(getrlimit(limited->resource, &limit), 0);
    limit.rlim_cur = status_bytes(limited->usage) + bytes;
    assert_int_equal(setrlimit(limited->resource, &limit), 0);
}

static int follow_resource_limit(void *arg) {
    const struct limited *limited = arg;
    struct fixture *f = limited->f;
    open_with_pieces(f, SIZE_MAX, SIZE_MAX);
    assert_int_equal(keep(f, 20), 20);
    allow_more(limited, 128 * MIB);
    size_t kept = keep(f, PIECES);
    assert_in_range(kept, 64, 148);
    void *rest_of_program = os_map(8 * MIB);
    assert_non_null(rest_of_program);
    allow_more(limited, 256 * MIB);
    assert_in_range(keep(f, PIECES), kept + 100, kept + 256);
    allow_more(limited, 0);
    assert_in_range(keep(f, PIECES), kept + 100, kept + 256);
    assert_recovers(f);
    return 0;
}

static void ulimit_v_is_followed_down_and_up(struct fixture *f) {
    need_own_address_space();
    struct limited limited = {f, RLIMIT_AS, "VmSize:"};
    assert_int_equal(status_of_child(follow_resource_limit, &limited), 0);
}

static void ulimit_d_is_followed_down_and_up(struct fixture *f) {
    need_own_address_space();
    struct limited limited = {f, RLIMIT_DATA, "VmData:"};
    assert_int_equal(status_of_child(follow_resource_limit, &limited), 0);
}

static void a_mapping_in_the_way_is_left_alone(struct fixture *f) {
    need_untouched_garbage();
    for (int in_tables = 0; in_tables < 2; in_tables++) {
        open_with_pieces(f, SIZE_MAX, SIZE_MAX);
        const struct space *space = &f->heap->space;
        if (space->arena.reserved) skip();
        char *at =
            in_tables ? (char *)&space->freed[64 * MIB / GRANULE / 64] : space->start + 64 * MIB;
        char *foreign = (char *)round_up((uintptr_t)at, os_page_size());
        assert_true(os_map_at(foreign, os_page_size(), false));
        *foreign = 42;
        assert_in_range(keep(f, PIECES), 56, 72);
        assert_null(loam_base(f->heap, foreign));
        assert_recovers(f);
        loam_collect(f->self, LOAM_RELEASE);
        close_heap(f);
        assert_int_equal(*foreign, 42);
        os_unmap(foreign, os_page_size());
    }
}

static void the_barrier_follows_the_heap_and_no_further(struct fixture *f) {
    open_with_pieces(f, SIZE_MAX, SIZE_MAX);
    assert_int_equal(keep(f, 100), 100);
    array *high = new_array(f, MIB / sizeof(void *));
    LOAM_LOCAL(f->self, high);
    collect_every_way(f);
    node *young = new_node(f, 7);
    LOAM_STORE(f->self, high, at[1], young);
    loam_collect(f->self, LOAM_MINOR);
    assert_node(f, high->at[1], 7);
    assert_in_range(f->self->fast.barrier_granules, 0, f->heap->space.covered / GRANULE);
}

static void a_thousand_heaps_each_have_room_to_grow(struct fixture *f) {
    static struct fixture heaps[1000];
    need_own_address_space();
    cgroup = (struct memory_limits){SIZE_MAX, SIZE_MAX};
    for (size_t i = 0; i < COUNT(heaps); i++) {
        heaps[i] = (struct fixture){.collector = f->collector};
        open_exact(&heaps[i], "max-heap=256m");
    }
    for (size_t i = 0; i < COUNT(heaps); i++) {
        assert_non_null(loam_alloc(heaps[i].self, LOAM_BYTES, 100 * MIB));
        close_heap(&heaps[i]);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_soft_limit_makes_the_heap_frugal_and_fails_nothing, ANY),
        TEST(a_cgroup_limit_is_followed_down_and_up, ANY),
        TEST(small_objects_get_a_raised_limit_too, ANY),
        TEST(limits_are_read_seldom, DEFAULT),
        TEST(a_small_heap_maps_little, ANY),
        TEST(ulimit_v_is_followed_down_and_up, ANY),
        TEST(ulimit_d_is_followed_down_and_up, ANY),
        TEST(a_mapping_in_the_way_is_left_alone, ANY),
        TEST(the_barrier_follows_the_heap_and_no_further, ANY),
        TEST(a_thousand_heaps_each_have_room_to_grow, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
