/* What every benchmark shares, in C and C++: random numbers, checksums, clocks and the scale. The
 * Go and Java peers use the same generator and checksum, so all print the same result. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

__attribute__((noreturn)) static inline void die(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

/* The number in `text`, or 1 if that is NULL. Anything but 1 to `most` ends the program. */
static inline unsigned count_from(const char *text, const char *what, unsigned most) {
    if (!text) return 1;
    char *end;
    unsigned long count = strtoul(text, &end, 10);
    if (*end || count < 1 || count > most) {
        fprintf(stderr, "%s must be a number from 1 to %u, not '%s'\n", what, most, text);
        exit(2);
    }
    return (unsigned)count;
}

/* BENCH_SCALE=10 gives a workload ten times its live data. */
static inline unsigned bench_scale(void) {
    return count_from(getenv("BENCH_SCALE"), "BENCH_SCALE", 100);
}

/* For the applications, whose scale may be a fraction: an amount of live data or of work. */
static inline size_t scaled(size_t amount) {
    const char *text = getenv("BENCH_SCALE");
    char *end = NULL;
    double scale = text ? strtod(text, &end) : 1;
    if ((end && *end) || !(scale >= 0.01 && scale <= 100))
        die("BENCH_SCALE must be a number from 0.01 to 100");
    size_t result = (size_t)(scale * (double)amount);
    return result ? result : 1;
}

/* splitmix64. One thread draws from it. */
static uint64_t random_state;

static inline uint64_t scramble(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static inline uint64_t random_from(uint64_t *state) {
    return scramble(*state += 0x9e3779b97f4a7c15U);
}

static inline uint64_t random_next(void) {
    return random_from(&random_state);
}

static inline uint64_t below(uint64_t n) {
    return ((random_next() >> 32) * n) >> 32;
}

#define HASH_INIT 0xcbf29ce484222325U

static inline uint64_t mix(uint64_t hash, uint64_t value) {
    return (hash ^ value) * 0x100000001b3U;
}

static inline void print_checksum(uint64_t hash) {
    printf("checksum=%016" PRIx64 "\n", hash);
}

static inline uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static inline double resident_mib(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) die("cannot read /proc/self/statm");
    fclose(file);
    return (double)pages * (double)sysconf(_SC_PAGESIZE) / (1 << 20);
}
