/* The list is a chain of tables that only grows. A search costs less than the mmap() beside it. */
#include "os/linux/linux.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLOTS = SMALLEST_PAGE / sizeof(uintptr_t) - 1 };

/* A slot is 0 or an inverted address, which no scan of static data takes for a reference. */
struct table {
    uintptr_t slots[SLOTS];
    struct table *next;
};

static struct table first;

static struct table *next_of(const struct table *table) {
    return __atomic_load_n(&table->next, __ATOMIC_ACQUIRE); /* pairs with lengthen() */
}

/* The slots order nothing: a scan comes after a stop, which does. */
static bool replace(uintptr_t from, uintptr_t to) {
    for (struct table *table = &first; table; table = next_of(table))
        for (size_t i = 0; i < SLOTS; i++)
            if (PEEK(table->slots[i]) == from &&
                __atomic_compare_exchange_n(&table->slots[i], &(uintptr_t){from}, to, false,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED))
                return true;
    return false;
}

static bool lengthen(void) {
    struct table *more =
        (struct table *)syscall(SYS_mmap, NULL, sizeof *more, (long)(PROT_READ | PROT_WRITE),
                                (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
    if (more == MAP_FAILED) return false;
    struct table *last = &first;
    /* Pairs with next_of(). */
    while (!__atomic_compare_exchange_n(&last->next, &(struct table *){NULL}, more, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        last = next_of(last);
    return true;
}

void os_own(const void *start) {
    while (start && !replace(0, ~(uintptr_t)start) && lengthen()) continue;
}

void os_disown(const void *start) {
    if (start) replace(~(uintptr_t)start, 0);
}

char *os_first_owned(const char *low, char *high) {
    for (const struct table *table = &first; table; table = next_of(table)) {
        for (size_t i = 0; i < SLOTS; i++) {
            uintptr_t start = ~PEEK(table->slots[i]);
            if (start > (uintptr_t)low && start < (uintptr_t)high) high = (char *)start;
        }
    }
    return high;
}
