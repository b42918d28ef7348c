#include "collectors/pager.h"

#include "os/limits.h"

#define SLOW_FAULT (400 * MICROSECOND)
#define SMALL_PAGES_UNTIL (96 * MIB)
#define MOST_AHEAD (32 * MIB)

/* A write that changes nothing, whoever has the page by now. */
static void touch(char *page) {
    uint64_t zero = 0;
    __atomic_compare_exchange_n((uint64_t *)(void *)page, &zero, 0, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
}

static void *run_pager(void *arg) {
    struct pager *pager = arg;
    os_drop_descriptors();
    for (;;) {
        /* Pairs with call_pager(). A stale range is harmless: the heap stays accessible. */
        uint32_t seen = __atomic_load_n(&pager->calls, __ATOMIC_ACQUIRE);
        char *page = PEEK(pager->next);
        if (PEEK(pager->dismissed)) return NULL;
        if (page >= PEEK(pager->end))
            os_wait(&pager->calls, seen, NEVER);
        else if (__atomic_compare_exchange_n(&pager->next, &page, page + HUGE_PAGE, false,
                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            touch(page);
    }
}

static void call_pager(struct pager *pager) {
    __atomic_fetch_add(&pager->calls, 1, __ATOMIC_RELEASE); /* pairs with run_pager() */
    os_wake(&pager->calls, 1);
}

static bool is_slow_to_touch(char *page) {
    uint64_t start = os_now();
    touch(page);
    return os_now() - start > SLOW_FAULT;
}

static void answer_slow_fault(struct pager *pager, const struct space *space, char *next) {
    size_t reached = offset_of(space, next), small = min_size(SMALL_PAGES_UNTIL, space->reserved);
    if (reached < small) {
        os_set_huge_pages(next, small - reached, false);
        pager->huge_from = space->start + small;
        return;
    }
    pager->tried = true;
    pager->next = next; /* the thread may see a new `end` before it sees a new `next` */
    pager->has_thread =
        os_processor_count() > 1 && os_start_thread(&pager->thread, "loam pager", run_pager, pager);
}

void pager_follow(struct pager *pager, struct space *space, char *cell, size_t room) {
    char *page = (char *)round_down((uintptr_t)cell, HUGE_PAGE), *end = page + HUGE_PAGE;
    if (end <= pager->reached || page == space->start || page < pager->huge_from) return;
    pager->reached = end;
    /* A sanitizer or a checker would take the touch for a race, or for a use after free. */
    if (!LOAM_SANITIZED && !space->checker && !pager->tried && space->config->huge_pages &&
        is_slow_to_touch(cell))
        answer_slow_fault(pager, space, end);
    if (!pager->has_thread) return;
    size_t ahead = min_size(max_size(space->resident_bytes / 8, HUGE_PAGE), MOST_AHEAD);
    char *last = pages_anticipate(space, end, round_down(min_size(ahead, room), HUGE_PAGE));
    if (PEEK(pager->next) < end || PEEK(pager->next) > last) POKE(pager->next, end);
    POKE(pager->end, last);
    if (last > end) call_pager(pager);
}

void pager_skip(struct pager *pager, char *end) {
    if (pager->has_thread && PEEK(pager->next) < end)
        POKE(pager->next, (char *)round_up((uintptr_t)end, HUGE_PAGE));
}

void pager_rest(struct pager *pager) {
    POKE(pager->end, NULL);
    pager->reached = NULL;
}

void pager_after_fork(struct pager *pager) {
    *pager = (struct pager){0};
}

void pager_dismiss(struct pager *pager) {
    if (!pager->has_thread) return;
    POKE(pager->dismissed, true);
    call_pager(pager);
    os_join_thread(pager->thread);
}
