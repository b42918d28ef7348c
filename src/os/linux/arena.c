/* Arenas lie on a grid of places, which a process takes in turn from a random one downwards. */
#include "os/linux/linux.h"

#include <sys/auxv.h>

#define TIB (1024 * GIB)

/* Linux puts programs and their data either near 0 or above 85 TiB. Other mappings spread from one
 * point, which is usually near 128 TiB, but may lie between these. */
#define LOWEST (2 * TIB)
#define HIGHEST (80 * TIB)
#define CLEARANCE (2 * TIB) /* around that point */

/* Conservative scanning should not take common words for addresses. So neither half of an address
 * in the first arena is a small integer, and its fifth byte is no ASCII. */
#define FIRST_ABOVE (48 * TIB)
#define NO_TEXT ((uintptr_t)0xc0 << 32)
#define PLACE_UNIT (4 * GIB)
#define LEAST_SHIFT GIB
#define SHIFT_RANGE (2 * GIB)

enum { ATTEMPTS = 12 };

/* How many places have been tried. It only saves attempts, so it orders nothing. */
static size_t turns;

/* As random as the system makes the process's layout, and different for each copy of Loam.
 * AT_RANDOM serves only as an address on the first stack. */
static uintptr_t scatter(void) {
    uint64_t hash = ((uintptr_t)&turns + getauxval(AT_RANDOM)) * UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 16;
}

static size_t place_size(size_t size) {
    return round_up(size + LEAST_SHIFT + SHIFT_RANGE, PLACE_UNIT);
}

static char *place_in_turn(size_t turn, size_t size) {
    size_t step = place_size(size), count = (HIGHEST - LOWEST) / step;
    uintptr_t wanted = (FIRST_ABOVE + scatter() % (HIGHEST - TIB - FIRST_ABOVE)) | NO_TEXT;
    return (char *)(LOWEST + ((wanted - LOWEST) / step + count - turn % count) % count * step);
}

static char *place_of(const struct arena *arena) {
    return (char *)round_down((uintptr_t)arena->start, PLACE_UNIT);
}

/* A thread's own data is among the mappings that the system has placed. */
static bool is_clear_of_mappings(const char *place, size_t size) {
    uintptr_t mapping = (uintptr_t)__builtin_thread_pointer();
    return mapping + CLEARANCE < (uintptr_t)place || mapping > (uintptr_t)place + size + CLEARANCE;
}

bool arena_claim(struct arena *arena, size_t size) {
    if (place_size(size) > HIGHEST - LOWEST) return false;
    /* Taken places come in runs, so each failure doubles the stride. */
    for (size_t stride = 1; stride < (size_t)1 << ATTEMPTS; stride *= 2) {
        char *place = place_in_turn(__atomic_add_fetch(&turns, stride, __ATOMIC_RELAXED) - 1, size);
        if (!is_clear_of_mappings(place, size) || !os_map_at(place, os_page_size(), false))
            continue;
        size_t shift = LEAST_SHIFT + round_down(scatter() % SHIFT_RANGE, HUGE_PAGE);
        *arena = (struct arena){place + shift, size, false};
        return true;
    }
    return false;
}

bool arena_reserve(struct arena *arena, size_t size) {
    *arena = (struct arena){os_reserve(size), size, true};
    return arena->start;
}

bool arena_commit(const struct arena *arena, char *start, size_t size, bool executable) {
    return !size || (arena->reserved ? os_commit : os_map_at)(start, size, executable);
}

void arena_decommit(const struct arena *arena, char *start, size_t size) {
    if (size) (arena->reserved ? os_decommit : os_unmap)(start, size);
}

void arena_close(struct arena *arena) {
    if (!arena->start) return;
    if (arena->reserved) {
        os_unmap(arena->start, arena->size);
    } else {
        os_unmap(place_of(arena), os_page_size());
        /* A program that makes one heap after another keeps to one place. */
        size_t turn = PEEK(turns);
        if (place_in_turn(turn - 1, arena->size) == place_of(arena)) POKE(turns, turn - 1);
    }
    arena->start = NULL;
}
