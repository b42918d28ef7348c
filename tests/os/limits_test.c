/* Limits are read from made-up /proc and /sys trees, laid out as hosts and containers have them. */
#include "helpers.h"
#include "os/linux/linux.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char root[PATH_MAX];

static int make_root(void **state) {
    (void)state;
    snprintf(root, sizeof root, "%s", P_tmpdir "/loam-limits-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 64, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static struct memory_limits limits(void) {
    struct memory_limits found;
    assert_true(os_cgroup_memory(root, &found));
    return found;
}

static void missing_or_garbled_files_mean_no_limit(void **state) {
    (void)state;
    assert_int_equal(limits().hard, SIZE_MAX);
    put("proc/self/cgroup", "nonsense\n\n0::/\n");
    put("proc/self/mountinfo", " - cgroup2 \n");
    assert_int_equal(limits().hard, SIZE_MAX);
    put("sys/fs/cgroup/cgroup.procs", "");
    put("sys/fs/cgroup/memory.max", "\n");
    put("sys/fs/cgroup/cpu.max", "100 0\n");
    assert_int_equal(limits().hard, SIZE_MAX);
    assert_int_equal(os_cgroup_processors(root), SIZE_MAX);
}

static void v2_takes_the_tightest_ancestor(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/a/b:c\n");
    put("sys/fs/cgroup/a/b:c/cgroup.procs", "");
    put("sys/fs/cgroup/a/b:c/memory.max", "max\n");
    put("sys/fs/cgroup/a/b:c/cpu.max", "max 100000\n");
    assert_int_equal(limits().hard, SIZE_MAX);
    put("sys/fs/cgroup/a/memory.max", "3000\n");
    assert_int_equal(limits().hard, 3000);
    put("sys/fs/cgroup/a/b:c/memory.high", "2000");
    assert_int_equal(limits().soft, 2000);
    assert_int_equal(limits().hard, 3000);
    put("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
    assert_int_equal(os_cgroup_processors(root), 3);
}

static void a_cgroup_namespace_has_its_limit_at_the_mount_point(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/\n");
    put("sys/fs/cgroup/cgroup.procs", "");
    put("sys/fs/cgroup/memory.max", "5000\n");
    put("sys/fs/memory.max", "1\n");
    assert_int_equal(limits().hard, 5000);
}

static void v1_wins_over_v2_and_knows_hidden_ancestors(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/\n4:memory:/a\n");
    put("sys/fs/cgroup/memory/a/cgroup.procs", "");
    put("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(limits().hard, SIZE_MAX);
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
    assert_int_equal(limits().hard, 7000);
    put("sys/fs/cgroup/memory/a/memory.stat", "cache 1\nhierarchical_memory_limit 6000\n");
    assert_int_equal(limits().hard, 6000);
}

static void swap_counts_as_far_as_the_machine_has_it(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/a\n");
    put("proc/meminfo", "SwapCached:  1 kB\nSwapTotal:       8 kB\n");
    put("sys/fs/cgroup/a/cgroup.procs", "");
    put("sys/fs/cgroup/a/memory.max", "3000\n");
    put("sys/fs/cgroup/a/memory.swap.max", "max\n");
    assert_int_equal(limits().hard, 3000 + 8 * KIB);
    put("sys/fs/cgroup/memory.swap.max", "500\n");
    assert_int_equal(limits().hard, 3500);
    assert_int_equal(limits().soft, 3000);
    put("proc/meminfo", "SwapTotal:       0 kB\n");
    assert_int_equal(limits().hard, 3000);
}

static void v1_limits_memory_and_swap_together(void **state) {
    (void)state;
    put("proc/self/cgroup", "4:memory:/\n");
    put("proc/meminfo", "SwapTotal:       8 kB\n");
    put("sys/fs/cgroup/memory/cgroup.procs", "");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
    put("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(limits().hard, 3000 + 8 * KIB);
    put("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "5000\n");
    assert_int_equal(limits().hard, 5000);
    put("sys/fs/cgroup/memory/memory.stat", "hierarchical_memsw_limit 4000\n");
    assert_int_equal(limits().hard, 4000);
    assert_int_equal(limits().soft, 3000);
}

static void a_long_name_is_followed(void **state) {
    (void)state;
    char name[3000] = "", text[sizeof name + 64];
    for (size_t i = 0; i < sizeof name - 1; i++) name[i] = i % 100 ? 'n' : '/';
    snprintf(text, sizeof text, "0::%s\n", name);
    put("proc/self/cgroup", text);
    snprintf(text, sizeof text, "sys/fs/cgroup%s/cgroup.procs", name);
    put(text, "");
    snprintf(text, sizeof text, "sys/fs/cgroup%s/memory.max", name);
    put(text, "3000\n");
    assert_int_equal(limits().hard, 3000);
}

static void want_of_descriptors_does_not_read_as_no_limit(void **state) {
    (void)state;
    struct memory_limits last = {1, 2};
    put("proc/self/cgroup", "0::/\n");
    rlim_t files = set_limit(RLIMIT_NOFILE, 0);
    bool known = os_cgroup_memory(root, &last);
    set_limit(RLIMIT_NOFILE, files);
    assert_false(known);
    assert_int_equal(last.hard, 2);
}

static void a_subtree_mounted_elsewhere_is_found(void **state) {
    (void)state;
    char mounts[20000];
    /* An overlay's line can be longer than a page. */
    snprintf(mounts, sizeof mounts,
             "1 0 0:1 / / rw - overlay overlay lowerdir=%010000d\n"
             "2 1 0:2 /box/1 /wrong rw - cgroup cgroup rw,cpuset\n"
             "3 1 0:3 /box/1 /my\\040cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n",
             0);
    put("proc/self/mountinfo", mounts);
    put("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/box/1/job\n");
    put("wrong/job/cgroup.procs", "");
    put("my cpu/job/cgroup.procs", "");
    put("my cpu/job/cpu.cfs_quota_us", "-1\n");
    put("my cpu/cpu.cfs_quota_us", "200000\n");
    put("my cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(os_cgroup_processors(root), 2);
}

static void processors_follow_affinity(void **state) {
    (void)state;
    cpu_set_t before;
    cpu_set_t one = {0};
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    assert_int_equal(os_processor_count(), min_size(CPU_COUNT(&before), os_cgroup_processors("")));
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(os_processor_count(), 1);
    sched_setaffinity(0, sizeof before, &before);
}

static void address_space_shrinks_by_what_is_mapped(void **state) {
    (void)state;
    if (os_address_space_left() != SIZE_MAX) skip();
    set_limit(RLIMIT_AS, (rlim_t)1 << 60);
    size_t before = os_address_space_left();
    void *range = os_reserve(64 * MIB);
    size_t after = os_address_space_left();
    set_limit(RLIMIT_AS, RLIM_INFINITY);
    os_unmap(range, 64 * MIB);
    if (before == SIZE_MAX) skip(); /* qemu-user ignores the limit */
    assert_in_range(before - after, 64 * MIB, 128 * MIB);
}

static void machine_memory_is_at_least_physical(void **state) {
    (void)state;
    assert_in_range(os_machine_memory(), sysconf(_SC_PHYS_PAGES) * os_page_size(), SIZE_MAX - 1);
}

#define IN_TREE(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_TREE(missing_or_garbled_files_mean_no_limit),
        IN_TREE(v2_takes_the_tightest_ancestor),
        IN_TREE(a_cgroup_namespace_has_its_limit_at_the_mount_point),
        IN_TREE(v1_wins_over_v2_and_knows_hidden_ancestors),
        IN_TREE(swap_counts_as_far_as_the_machine_has_it),
        IN_TREE(v1_limits_memory_and_swap_together),
        IN_TREE(a_long_name_is_followed),
        IN_TREE(want_of_descriptors_does_not_read_as_no_limit),
        IN_TREE(a_subtree_mounted_elsewhere_is_found),
        cmocka_unit_test(processors_follow_affinity),
        cmocka_unit_test(address_space_shrinks_by_what_is_mapped),
        cmocka_unit_test(machine_memory_is_at_least_physical),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
