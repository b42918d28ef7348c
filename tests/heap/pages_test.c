/* The search for runs of free pages. */
#include "heap/free_runs.h"
#include "runtime/heap.h"
#include "support/objects.h"

static size_t lowest_fit(const struct space *space, size_t count) {
    size_t length = 0, page = 1;
    for (; length < count; page++)
        length = page < space->extent / PAGE && bit_test(space->used_pages, page) ? 0 : length + 1;
    return page - count;
}

static uint64_t draw(uint64_t *seed, uint64_t below) {
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed >> 33) % below;
}

static void the_lowest_run_that_fits_is_taken(struct fixture *f) {
    open_exact(f, "");
    struct space *space = &f->heap->space;
    struct {
        size_t first, count;
    } held[300] = {0};
    uint64_t seed = 14;
    for (int step = 0; step < 3000; step++) {
        size_t which = draw(&seed, COUNT(held)), count = 1 + draw(&seed, 2U << draw(&seed, 10));
        if (held[which].count) pages_return(space, held[which].first, held[which].count);
        struct page_run taken;
        size_t expected = lowest_fit(space, count);
        if (step % 3 == 2) assert_int_equal(free_runs_find(space, count), expected);
        assert_true(pages_take(space, count, PAGE, &taken));
        assert_int_equal(taken.first, expected);
        held[which].first = taken.first;
        held[which].count = count;
    }
}

/* Whatever their size, and though a page below them is freed before every search. */
static void holes_that_are_too_small_are_not_tried_again(struct fixture *f) {
    enum { HOLES = 500 };
    for (size_t size = 3; size < 100; size *= 4) {
        open_exact(f, "");
        struct space *space = &f->heap->space;
        struct page_run low, holes[HOLES], taken;
        assert_true(pages_take(space, 1, PAGE, &low));
        for (int i = 0; i < HOLES; i++)
            assert_true(pages_take(space, 1, PAGE, &taken) &&
                        pages_take(space, size, PAGE, &holes[i]));
        for (int i = 0; i < HOLES; i++) pages_return(space, holes[i].first, size);
        for (int i = 0; i < HOLES; i++) {
            pages_return(space, low.first, 1);
            assert_true(pages_take(space, size + 1, i % 2 ? PAGE : 4 * PAGE, &taken));
            assert_true(pages_take(space, 1, PAGE, &low));
        }
        assert_in_range(space->runs_tried, 0, 40 * HOLES);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(the_lowest_run_that_fits_is_taken, DEFAULT),
        TEST(holes_that_are_too_small_are_not_tried_again, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
