/* The shape of `trees`, shared by every C and C++ version of it. */
#pragma once

#include "bench.h"

enum { DEPTH = 18, MIN_DEPTH = 4, MAX_THREADS = 16 };

/* One thread's part: how many threads there are, and the nodes that it counted at each depth. */
struct share {
    unsigned threads;
    uint64_t nodes[DEPTH + 1];
};

/* How many trees of a depth one thread makes. Every depth takes about as many nodes. */
static inline unsigned trees_to_make(const struct share *share, int depth) {
    return (1U << (DEPTH - depth + MIN_DEPTH)) / share->threads;
}

/* The program's one optional argument: a power of two, so that the trees divide evenly. */
static inline unsigned thread_count(int argc, char **argv) {
    unsigned threads = count_from(argc > 1 ? argv[1] : NULL, "the thread count", MAX_THREADS);
    if (argc > 2 || threads & (threads - 1)) {
        fprintf(stderr, "usage: %s [1|2|4|8|16]\n", argv[0]);
        exit(2);
    }
    return threads;
}

static inline uint64_t mix_shares(uint64_t hash, const struct share *shares, unsigned threads) {
    for (int depth = MIN_DEPTH; depth <= DEPTH; depth += 2) {
        uint64_t nodes = 0;
        for (unsigned t = 0; t < threads; t++) nodes += shares[t].nodes[depth];
        hash = mix(hash, nodes);
    }
    return hash;
}
