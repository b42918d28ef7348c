/* Stacks are found from wherever a thread runs, with or without a free descriptor. */
#include "helpers.h"
#include "os/linux/linux.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define HERE ((char *)__builtin_frame_address(0))

static struct extent own_in_coroutine, active_in_handler;

static void note_own_stack(void) {
    os_own_stack(&own_in_coroutine);
}

static void the_main_stack_is_found_from_a_coroutine_without_files(void **state) {
    (void)state;
    ucontext_t caller;
    ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = os_map(MIB), .ss_size = MIB};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, note_own_stack, 0);
    rlim_t files = set_limit(RLIMIT_NOFILE, 0);
    swapcontext(&caller, &coroutine);
    set_limit(RLIMIT_NOFILE, files);
    assert_true(extent_holds(own_in_coroutine, HERE));
    assert_false(extent_holds(own_in_coroutine, coroutine.uc_stack.ss_sp));
    os_unmap(coroutine.uc_stack.ss_sp, MIB);
}

static void note_signal_stack(int number) {
    (void)number;
    active_in_handler = os_active_signal_stack();
}

static void a_signal_stack_is_found_only_while_in_use(void **state) {
    (void)state;
    stack_t other = {.ss_sp = os_map(MIB), .ss_size = MIB};
    stack_t before;
    assert_int_equal(sigaltstack(&other, &before), 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal_stack, .sa_flags = SA_ONSTACK},
              NULL);
    assert_int_equal(raise(SIGUSR1), 0);
    assert_null(os_active_signal_stack().high);
    sigaltstack(&before, NULL);
    assert_ptr_equal(active_in_handler.low, other.ss_sp);
    assert_ptr_equal(active_in_handler.high, (char *)other.ss_sp + MIB);
    os_unmap(other.ss_sp, MIB);
}

static bool is_on_own_stack(void) {
    struct extent stack;
    return os_own_stack(&stack) && extent_holds(stack, HERE);
}

static void *check_and_fork(void *unused) {
    assert_true(is_on_own_stack());
    assert_true_in_child(is_on_own_stack);
    return unused;
}

static void a_child_forked_by_a_thread_has_that_threads_stack(void **state) {
    (void)state;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, check_and_fork, NULL), 0);
    pthread_join(thread, NULL);
}

__attribute__((noinline, no_sanitize("address"))) static uintptr_t go_deep(void) {
    volatile char frame[MIB];
    for (size_t i = sizeof frame; i > 0; i -= KIB) frame[i - 1] = 1;
    volatile uintptr_t lowest = (uintptr_t)&frame[KIB - 1];
    return lowest; /* NOLINT(clang-analyzer-core.StackAddressEscape): it is only compared */
}

static void low_water_follows_the_main_stack_without_growing_it(void **state) {
    (void)state;
    struct extent stack;
    assert_true(os_own_stack(&stack));
    uintptr_t deep = go_deep();
    assert_in_range(os_stack_low_water(stack), deep - 256 * KIB, deep);

    /* As if the limit had been raised since the extent was taken. */
    struct extent short_stack = {stack.high - 64 * KIB, stack.high};
    assert_in_range(os_stack_low_water(short_stack), deep - 256 * KIB, deep);

    rlim_t files = set_limit(RLIMIT_NOFILE, 0);
    char *blind = os_stack_low_water(stack);
    set_limit(RLIMIT_NOFILE, files);
    assert_in_range(blind, stack.low, deep);
    assert_true(os_can_read((uintptr_t)blind));
}

static void low_water_skips_untouched_pages_and_stops_at_a_guard(void **state) {
    (void)state;
    char *low = os_map(8 * MIB);
    os_set_huge_pages(low, 8 * MIB, false);
    struct extent stack = {low, low + 8 * MIB};
    low[3 * MIB] = 1;
    assert_ptr_equal(os_stack_low_water(stack), low + 3 * MIB);

    rlim_t files = set_limit(RLIMIT_NOFILE, 0);
    char *blind = os_stack_low_water(stack);
    set_limit(RLIMIT_NOFILE, files);
    assert_ptr_equal(blind, low);

    mprotect(low + 3 * MIB, MIB, PROT_NONE);
    assert_ptr_equal(os_stack_low_water(stack), low + 4 * MIB);
    os_unmap(low, 8 * MIB);
}

struct reported {
    char *end;
    size_t bytes;
};

static void add_up(void *arg, char *start, char *end) {
    struct reported *reported = arg;
    *reported = (struct reported){end, reported->bytes + (size_t)(end - start)};
}

static void assert_used(char *in_use, const char *end, size_t bytes) {
    for (int blind = 0; blind <= 1; blind++) {
        struct reported reported = {0};
        rlim_t files = blind ? set_limit(RLIMIT_NOFILE, 0) : 0;
        os_each_used_range(in_use, NULL, add_up, &reported);
        if (blind) set_limit(RLIMIT_NOFILE, files);
        assert_ptr_equal(reported.end, end);
        assert_int_equal(reported.bytes, bytes);
    }
}

static void an_unknown_stack_ends_where_reading_would_fault(void **state) {
    (void)state;
    char *start = os_reserve(8 * MIB);
    /* Different rights keep the kernel from merging the two. */
    assert_true(os_commit(start + 2 * MIB, MIB, false) && os_commit(start + 3 * MIB, MIB, true));
    memset(start + 2 * MIB, 1, 2 * MIB);
    assert_used(start + 2 * MIB + 8, start + 4 * MIB, 2 * MIB - 8);
    assert_used(start + 2 * MIB - 64, start + 4 * MIB, 2 * MIB); /* it has overflowed */
    assert_used(start + 8, NULL, 0);
    enum { GUARD_INSTALL = 102 }; /* Linux 6.13 */
    if (madvise(start + 3 * MIB, os_page_size(), GUARD_INSTALL) == 0 &&
        !os_can_read((uintptr_t)start + 3 * MIB))
        assert_used(start + 2 * MIB, start + 3 * MIB, MIB);
    os_unmap(start, 8 * MIB);
}

static void an_unknown_stack_spans_blank_pages_but_not_gigabytes(void **state) {
    (void)state;
    size_t page = os_page_size();
    char *start = os_map(2 * GIB);
    os_set_huge_pages(start, 2 * GIB, false);
    start[0] = start[16 * MIB] = start[GIB] = 1;
    assert_used(start, start + 16 * MIB + page, 2 * page);
    os_unmap(start, 2 * GIB);
}

static void an_unknown_stack_ends_below_loams_own_memory(void **state) {
    (void)state;
    enum { MANY = 1200 }; /* more than the first table lists */
    size_t page = os_page_size();
    char *start = memset(os_map((MANY + 1) * page), 1, (MANY + 1) * page);
    for (size_t i = MANY; i > 0; i--) os_own(start + i * page);
    assert_used(start, start + page, page);
    for (size_t i = 1; i < MANY; i++) os_disown(start + i * page);
    assert_used(start, start + MANY * page, MANY * page);
    os_disown(start + MANY * page);

    char *grown = os_remap(os_map(page), page, 64 * MIB);
    assert_ptr_equal(os_first_owned(grown - 1, grown + 1), grown);
    os_unmap(grown, 64 * MIB);
    assert_ptr_equal(os_first_owned(grown - 1, grown + 1), grown + 1);
    os_unmap(start, (MANY + 1) * page);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_main_stack_is_found_from_a_coroutine_without_files),
        cmocka_unit_test(a_signal_stack_is_found_only_while_in_use),
        cmocka_unit_test(a_child_forked_by_a_thread_has_that_threads_stack),
        cmocka_unit_test(low_water_follows_the_main_stack_without_growing_it),
        cmocka_unit_test(low_water_skips_untouched_pages_and_stops_at_a_guard),
        cmocka_unit_test(an_unknown_stack_ends_where_reading_would_fault),
        cmocka_unit_test(an_unknown_stack_spans_blank_pages_but_not_gigabytes),
        cmocka_unit_test(an_unknown_stack_ends_below_loams_own_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
