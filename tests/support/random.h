/* Seeded random numbers (SplitMix64): the same on every machine, so that a run replays. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline uint64_t random_next(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline size_t random_below(uint64_t *state, size_t limit) {
    return limit ? random_next(state) % limit : 0;
}

static inline bool one_in(uint64_t *state, size_t times) {
    return random_below(state, times) == 0;
}
