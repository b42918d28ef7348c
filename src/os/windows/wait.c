/* Clocks, and waiting on a word.
 *
 * WaitOnAddress() keeps its waiters under a lock, which a suspended thread may hold. Here a waiter
 * takes a seat, with an event of the kernel's, and no step waits for another thread. */
#include "os/windows/win32.h"

#define SECOND (1000 * MILLISECOND)

uint64_t os_now(void) {
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    uint64_t ticks = (uint64_t)count.QuadPart, per_second = (uint64_t)rate.QuadPart;
    return ticks / per_second * SECOND + ticks % per_second * SECOND / per_second;
}

static uint64_t nanoseconds_in(FILETIME time) {
    return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * 100;
}

/* It moves only at the scheduler's ticks. */
uint64_t os_thread_time(void) {
    FILETIME made, ended, kernel = {0}, user = {0};
    GetThreadTimes(GetCurrentThread(), &made, &ended, &kernel, &user);
    return nanoseconds_in(kernel) + nanoseconds_in(user);
}

void os_yield(void) {
    SwitchToThread();
}

/* A waiter stores its ticket and then reads the word; a waker has stored the word and then reads
 * the tickets. All of that is sequentially consistent, so one sees the other. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define CHANGE(place, from, to)                                                                    \
    __atomic_compare_exchange_n(&(place), &(__typeof__(place)){from}, to, false, __ATOMIC_SEQ_CST, \
                                __ATOMIC_SEQ_CST)

enum {
    SEATS = 512, /* more waiters than this look at their words every millisecond */
    ADDRESS_BITS = 48,
};

static struct seat {
    uint64_t ticket; /* the word's address and, above it, which wait this is; or 0 */
    HANDLE event;
    uint32_t taken, waits;
} seats[SEATS];

static size_t seats_used;

static struct seat *take_seat(void) {
    for (size_t index = 0; index < SEATS; index++) {
        struct seat *seat = &seats[index];
        if (PEEK(seat->taken) || !CHANGE(seat->taken, 0, 1)) continue;
        for (size_t used; (used = LOAD(seats_used)) <= index;) CHANGE(seats_used, used, index + 1);
        if (!seat->event) seat->event = CreateEventW(NULL, FALSE, FALSE, NULL);
        if (seat->event) return seat;
        STORE(seat->taken, 0);
        break;
    }
    return NULL;
}

static DWORD milliseconds_for(uint64_t timeout) {
    if (timeout == NEVER) return INFINITE;
    return (DWORD)min_size(timeout / MILLISECOND + (timeout % MILLISECOND != 0), INFINITE - 1);
}

void os_wait(uint32_t *word, uint32_t expected, uint64_t timeout) {
    struct seat *seat = take_seat();
    if (!seat) {
        if (LOAD(*word) == expected) Sleep(1);
        return;
    }
    STORE(seat->ticket, (uintptr_t)word | (uint64_t)++seat->waits << ADDRESS_BITS);
    if (LOAD(*word) == expected) WaitForSingleObject(seat->event, milliseconds_for(timeout));
    STORE(seat->ticket, 0);
    STORE(seat->taken, 0);
}

/* The event is set before the ticket is taken, so a waker that is suspended in between hides no
 * waiter from the next. One whose ticket has changed may have left unwoken, and does not count. */
void os_wake(uint32_t *word, int threads) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* after the caller's store to the word */
    for (size_t index = 0, used = LOAD(seats_used); index < used && threads > 0; index++) {
        struct seat *seat = &seats[index];
        uint64_t ticket = LOAD(seat->ticket);
        if ((ticket & (((uint64_t)1 << ADDRESS_BITS) - 1)) != (uintptr_t)word) continue;
        SetEvent(seat->event);
        threads -= CHANGE(seat->ticket, ticket, 0);
    }
}

void os_once(os_once_flag *flag, void (*fn)(void)) {
    enum { NOT_RUN, RUNNING, HAS_RUN };
    if (LOAD(*flag) == HAS_RUN) return;
    if (CHANGE(*flag, NOT_RUN, RUNNING)) {
        fn();
        STORE(*flag, HAS_RUN);
        os_wake(flag, INT_MAX);
    }
    while (LOAD(*flag) != HAS_RUN) os_wait(flag, RUNNING, NEVER);
}
