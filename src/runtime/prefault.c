#include "runtime/heap.h"

#include "os/os.h"

#define SLOW_FAULT                                                                                 \
    (400 * MICROSECOND) /* about half of what the same memory costs in small pages                 \
                         */
#define SMALL_PAGES_UNTIL                                                                          \
    (96 * MIB)                /* below this, misses in the TLB cost less than slow faults          \
                               */
#define MOST_AHEAD (32 * MIB) /* several milliseconds of the fastest allocation */

/* A write that changes nothing, whoever has the page by now. */
static void touch(char *page) {
    uint64_t zero = 0;
    __atomic_compare_exchange_n((uint64_t *)(void *)page, &zero, 0, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
}

/* A stale range is harmless: the heap stays accessible. */
bool prefault_touch_next(struct prefaulter *prefaulter) {
    char *page = PEEK(prefaulter->next);
    if (page >= PEEK(prefaulter->end)) return false;
    POKE(prefaulter->touching, true);
    if (__atomic_compare_exchange_n(&prefaulter->next, &page, page + HUGE_PAGE, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        touch(page);
    POKE(prefaulter->touching, false);
    return true;
}

static void run_prefaulter(void *arg) {
    struct prefaulter *prefaulter = arg;
    os_drop_descriptors();
    for (;;) {
        /* Pairs with call_prefaulter(). */
        uint32_t seen = __atomic_load_n(&prefaulter->calls, __ATOMIC_ACQUIRE);
        if (PEEK(prefaulter->dismissed)) return;
        if (!prefault_touch_next(prefaulter)) os_wait(&prefaulter->calls, seen, NEVER);
    }
}

static void call_prefaulter(struct prefaulter *prefaulter) {
    __atomic_fetch_add(&prefaulter->calls, 1, __ATOMIC_RELEASE); /* pairs with run_prefaulter() */
    os_wake(&prefaulter->calls, 1);
}

static bool is_slow_to_touch(char *page) {
    uint64_t start = os_now();
    touch(page);
    return os_now() - start > SLOW_FAULT;
}

static void answer_slow_fault(loam_heap *heap, char *next) {
    struct prefaulter *prefaulter = &heap->prefaulter;
    struct space *space = &heap->space;
    size_t reached = offset_of(space, next), small = min_size(SMALL_PAGES_UNTIL, space->reserved);
    if (reached < small) {
        space->huge.from = small;
        return;
    }
    if (!heap_may_keep_threads(heap)) return;
    POKE(prefaulter->next, next); /* the thread may see a new `end` before it sees a new `next` */
    prefaulter->has_thread =
        os_processor_count() > 1 &&
        os_start_thread(&prefaulter->thread, "loam prefault", run_prefaulter, prefaulter);
    prefaulter->tried = !prefaulter->thread.declined;
}

void prefault_follow(loam_heap *heap, char *cell) {
    struct prefaulter *prefaulter = &heap->prefaulter;
    struct space *space = &heap->space;
    char *page = (char *)round_down((uintptr_t)cell, HUGE_PAGE), *end = page + HUGE_PAGE;
    if (end <= prefaulter->reached || offset_of(space, page) < space->huge.from) return;
    prefaulter->reached = end;
    /* A sanitizer or a checker would take the touch for a race, or for a use after free. */
    if (!LOAM_SANITIZED && !space->checker && !prefaulter->tried && is_slow_to_touch(cell))
        answer_slow_fault(heap, end);
    if (!prefaulter->has_thread) return;
    /* Changing the heap's mappings would wait for the fault that is under way. */
    if (PEEK(prefaulter->touching) && PEEK(prefaulter->end) > end + HUGE_PAGE &&
        PEEK(prefaulter->next) >= end)
        return;
    size_t ahead = min_size(max_size(space->resident_bytes / 8, HUGE_PAGE), MOST_AHEAD);
    char *last = pages_anticipate(
        space, end, round_down(min_size(ahead, sizing_growth_ahead(heap)), HUGE_PAGE));
    huge_pages_advise(space, offset_of(space, end), offset_of(space, last), true);
    if (PEEK(prefaulter->next) < end || PEEK(prefaulter->next) > last) POKE(prefaulter->next, end);
    POKE(prefaulter->end, last);
    if (last > end && !pacer_lend_thread(heap)) call_prefaulter(prefaulter);
}

void prefault_skip(struct prefaulter *prefaulter, char *end) {
    if (prefaulter->has_thread && PEEK(prefaulter->next) < end)
        POKE(prefaulter->next, (char *)round_up((uintptr_t)end, HUGE_PAGE));
}

void prefault_rest(struct prefaulter *prefaulter) {
    POKE(prefaulter->end, NULL);
    prefaulter->reached = NULL;
}

void prefault_after_fork(struct prefaulter *prefaulter) {
    *prefaulter = (struct prefaulter){0};
}

void prefault_dismiss(struct prefaulter *prefaulter) {
    if (!prefaulter->has_thread) return;
    POKE(prefaulter->dismissed, true);
    call_prefaulter(prefaulter);
    os_join_thread(&prefaulter->thread);
    prefault_rest(prefaulter); /* the cycle's thread may still be looking */
    prefaulter->tried = prefaulter->has_thread = prefaulter->dismissed = false;
}
