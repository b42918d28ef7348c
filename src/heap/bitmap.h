/* Arrays of bits. A word has one writer at a time unless a function says "shared", but others may
 * read it meanwhile, so single words are read and written whole. */
#pragma once

#include "os/os.h"

#include <stddef.h>

ALWAYS_INLINE uint64_t bit_mask(size_t index) {
    return (uint64_t)1 << index % 64;
}

ALWAYS_INLINE bool bit_test(const uint64_t *bits, size_t index) {
    return PEEK(bits[index / 64]) >> index % 64 & 1;
}

ALWAYS_INLINE void bit_set(uint64_t *bits, size_t index) {
    POKE(bits[index / 64], PEEK(bits[index / 64]) | bit_mask(index));
}

ALWAYS_INLINE void bit_clear(uint64_t *bits, size_t index) {
    POKE(bits[index / 64], PEEK(bits[index / 64]) & ~bit_mask(index));
}

/* These two return whether they changed the bit. They publish nothing else, so they are relaxed. */
ALWAYS_INLINE bool bit_set_shared(uint64_t *bits, size_t index) {
    uint64_t mask = bit_mask(index);
    return !(__atomic_fetch_or(&bits[index / 64], mask, __ATOMIC_RELAXED) & mask);
}

ALWAYS_INLINE bool bit_clear_shared(uint64_t *bits, size_t index) {
    uint64_t mask = bit_mask(index);
    return (__atomic_fetch_and(&bits[index / 64], ~mask, __ATOMIC_RELAXED) & mask) != 0;
}

/* The bits of word `word` that lie in [from, to), which must overlap it. */
ALWAYS_INLINE uint64_t bits_within(size_t word, size_t from, size_t to) {
    uint64_t mask = from > word * 64 ? ~(uint64_t)0 << from % 64 : ~(uint64_t)0;
    return to < word * 64 + 64 ? mask & (bit_mask(to) - 1) : mask;
}

/* The first index in [from, to) whose bit is `value`, or `to`. */
ALWAYS_INLINE size_t bits_find(const uint64_t *bits, size_t from, size_t to, bool value) {
    while (from < to) {
        uint64_t word = PEEK(bits[from / 64]);
        word = (value ? word : ~word) >> from % 64;
        if (word) {
            from += (size_t)__builtin_ctzll(word);
            break;
        }
        from = (from | 63) + 1;
    }
    return from < to ? from : to;
}

/* Just past the last bit that is set in [from, to), or `from`, which is a multiple of 64. */
ALWAYS_INLINE size_t bits_after_last(const uint64_t *bits, size_t from, size_t to) {
    size_t word = to / 64;
    uint64_t set = PEEK(bits[word]) & (bit_mask(to) - 1);
    while (!set && word * 64 > from) set = PEEK(bits[--word]);
    return set ? word * 64 + 64 - (size_t)__builtin_clzll(set) : from;
}

static inline void bits_fill(uint64_t *bits, size_t from, size_t to, bool value) {
    for (size_t word = from / 64; from < to && word * 64 < to; word++) {
        uint64_t mask = bits_within(word, from, to), was = PEEK(bits[word]);
        uint64_t now = value ? was | mask : was & ~mask;
        if (now != was) POKE(bits[word], now); /* an untouched page of zeros costs no memory */
    }
}

static inline size_t bits_count(const uint64_t *bits, size_t from, size_t to) {
    size_t count = 0;
    for (size_t word = from / 64; from < to && word * 64 < to; word++)
        count += (size_t)__builtin_popcountll(PEEK(bits[word]) & bits_within(word, from, to));
    return count;
}

#define FOR_EACH_BIT(index, bits, from, to)                                                        \
    for (size_t index = bits_find(bits, from, to, true); (index) < (to);                           \
         (index) = bits_find(bits, (index) + 1, to, true))
