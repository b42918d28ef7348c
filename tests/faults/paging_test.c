/* Which of a heap's pages become a process's own: huge ones, and those that a fork has shared. */
#include "runtime/heap.h"
#include "support/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Whether the mapping at an address has a flag: "hg" asks for huge pages, and "nh" refuses them. */
static bool has_flag(const void *address, const char *flag) {
    char line[512], *rest;
    bool inside = false, found = false;
    FILE *file = fopen("/proc/self/smaps", "r");
    assert_non_null(file);
    while (fgets(line, sizeof line, file)) {
        uintptr_t low = strtoull(line, &rest, 16);
        if (*rest == '-') inside = (uintptr_t)address - low < strtoull(rest + 1, NULL, 16) - low;
        if (inside && strncmp(line, "VmFlags:", 8) == 0) found = strstr(line, flag);
    }
    (void)fclose(file);
    return found;
}

static void open_for_huge_pages(struct fixture *f) {
#ifdef EMULATED
    skip();
#endif
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) skip();
    open_exact(f, "");
    assert_true(loam_disable(f->self));
    f->heap->prefaulter.tried = true; /* a slow fault would change the policy */
}

/* Returns how many of them lie in huge pages. */
static size_t make_buffers(struct fixture *f, size_t count, size_t used) {
    size_t huge = 0;
    for (size_t i = 0; i < count; i++)
        huge += has_flag(memset(loam_alloc(f->self, LOAM_BYTES, MIB), 1, used), " hg");
    return huge;
}

static void a_small_heap_refuses_huge_pages(struct fixture *f) {
    open_for_huge_pages(f);
    assert_true(has_flag(new_node(f, 1), " nh"));
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 1024 * MIB));
    assert_true(has_flag((char *)f->heap->space.pinned + 4 * MIB, " nh"));
}

static void small_cells_get_huge_pages_until_those_are_given_back(struct fixture *f) {
    open_for_huge_pages(f);
    churn(f, 11 * MIB);
    node *last = new_node(f, 1);
    assert_true(has_flag(last, " hg"));
    loam_collect(f->self, LOAM_RELEASE);
    assert_true(has_flag(last, " nh"));
}

static void large_cells_get_huge_pages_while_they_are_filled(struct fixture *f) {
    open_for_huge_pages(f);
    assert_int_equal(make_buffers(f, 24, 4 * KIB), 0);
    assert_in_range(make_buffers(f, 32, MIB), 12, 32);
    assert_in_range(make_buffers(f, 48, 4 * KIB), 0, 18);
}

/* ---- Forks ---- */

static size_t cells_beside_old_ones(struct fixture *f, size_t count) {
    size_t beside = 0;
    for (size_t i = 0; i < count; i++)
        beside += block_of(&f->heap->space, new_node(f, 0))->live > 1;
    return beside;
}

static int work_apart(void *arg) {
    struct fixture *f = arg;
    if (cells_beside_old_ones(f, NODES_IN(8 * MIB)) > NODES_IN(MIB / 4)) return 1;
    loam_collect(f->self, LOAM_FULL);
    if (cells_beside_old_ones(f, NODES_IN(MIB)) > NODES_IN(MIB / 16)) return 2;
    f->heap->sizing.pause_bytes = 0;
    heap_retune(f->heap, &f->heap->config);
    if (sizing_room(f->heap) > f->heap->space.old_bytes / 2) return 3;
    /* As if the parent had ended. */
    f->heap->sizing.parent = getpid();
    f->heap->sizing.rest_time = 0;
    loam_collect(f->self, LOAM_FULL);
    return cells_beside_old_ones(f, 1000) < 900 ? 4 : 0;
}

static void a_forked_child_leaves_its_parents_blocks_alone(struct fixture *f) {
    open_exact(f, "markers=1");
    node *list = new_list(f, NODES_IN(8 * MIB));
    LOAM_LOCAL(f->self, list);
    for (node *each = list; each && each->next; each = each->next)
        if (each->value % 3 == 0) LOAM_STORE(f->self, each, next, each->next->next);
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(status_of_child(work_apart, f), 0);
    assert_in_range(cells_beside_old_ones(f, 1000), 900, 1000);
}

/* The system does not take locked pages back. A sanitizer's mlock() does nothing. */
static void giving_back_ends_though_pages_are_locked(struct fixture *f) {
    enum { PAGES = 16, PAST = 1 };
    open_exact(f, "");
    struct space *space = &f->heap->space;
    struct page_run taken;
    assert_true(pages_take(space, PAGES, PAGE, &taken));
    if (syscall(SYS_mlock, space->start + taken.first * PAGE, PAGES * PAGE) != 0) skip();
    pages_return(space, taken.first, PAGES);
    for (size_t calls = 0; !pages_release(space, 0, PAGE, PAST); calls++)
        assert_in_range(calls, 0, space->extent / PAGE);
}

int main(void) {
    static const struct test tests[] = {
        TEST(giving_back_ends_though_pages_are_locked, DEFAULT),
        TEST(a_small_heap_refuses_huge_pages, DEFAULT),
        TEST(small_cells_get_huge_pages_until_those_are_given_back, DEFAULT),
        TEST(large_cells_get_huge_pages_while_they_are_filled, DEFAULT),
        TEST_UNDER(a_forked_child_leaves_its_parents_blocks_alone, "marksweep"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
