/* Runs each test of a file once under every collector that it applies to, as "test/collector".
 * LOAM_TEST_ONLY, a pattern with * and ?, picks among those names. With
 * LOAM_TEST_THIN=N, for slow builds, each test runs under every Nth of its collectors, and the next
 * test starts from the next collector. */
#pragma once

#include "needs.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <loam/loam.h>

/* What a test may need of a collector. */
enum trait {
    ANY = 0,
    DEFAULT = 1 << 0,     /* one collector will do */
    MOVES = 1 << 1,       /* moves objects, at least under stress */
    COPIES = 1 << 2,      /* evacuates what it condemns */
    GENERATIONS = 1 << 3, /* a minor collection condemns only what is young */
    STEPS = 1 << 4,       /* marks while the program runs */
};

struct fixture {
    const char *name, *collector;
    loam_heap *heap; /* destroyed after the test */
    loam_thread *self;
    loam_kind nodes;  /* struct node, barriered and movable */
    loam_kind arrays; /* struct array, likewise */
    unsigned faults;  /* counted after record_faults() */
    char first_fault[512];
};

struct test {
    const char *name;
    void (*run)(struct fixture *f);
    unsigned traits;
    const char *collector; /* NULL for each one with the traits */
};

#define TEST(run, traits)                                                                          \
    { #run, run, traits, NULL }
#define TEST_UNDER(run, collector)                                                                 \
    { #run, run, ANY, collector }
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define NOINLINE __attribute__((noinline))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* ThreadSanitizer holds signals back, and does not follow threads that start after a fork. */
#if defined(__SANITIZE_THREAD__)
#define THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define THREAD_SANITIZER 1
#endif
#endif
#ifndef THREAD_SANITIZER
#define THREAD_SANITIZER 0
#endif

int run_under_collectors(const struct test *tests, size_t count);

/* The collectors' names, round and round. */
const char *collector_in_turn(uint64_t turn);

/* Give the fixture a heap under its collector, with exact roots only or with the default roots. */
void open_exact(struct fixture *f, const char *options);
void open_scanned(struct fixture *f, const char *options);
void close_heap(struct fixture *f);

/* Options that give the fixture's collector many small increments, if it has any. */
const char *small_increments(const struct fixture *f);

void record_faults(struct fixture *f);
void assert_mentions(const char *text, const char *word);

/* Runs `fn` in a forked child, which exits with its result, and returns the wait status. */
int status_of_child(int (*fn)(void *), void *arg);
