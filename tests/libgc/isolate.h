/* Runs each test in a process of its own, since libgc starts only once in each.
 *
 * The same programs also run on Debian's libgc, which shows that they test libgc's contract and not
 * only Loam's reading of it. There, tests of what only Loam promises are skipped. */
#pragma once

#include "cells.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* How the library names a thread to the program. */
#ifndef id_in_callbacks
#define id_in_callbacks(thread) ((void *)(thread))
#endif

struct test {
    const char *name;
    void (*run)(void);
    bool only_loam;
    bool starts_itself; /* it configures the library before GC_INIT() */
};

#define CONTRACT(run)                                                                              \
    { #run, run, false, false }
#define ONLY_LOAM(run)                                                                             \
    { #run, run, true, false }
#define CONTRACT_UNSTARTED(run)                                                                    \
    { #run, run, false, true }
#define ONLY_LOAM_UNSTARTED(run)                                                                   \
    { #run, run, true, true }
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIB ((size_t)1 << 20)

/* A stale word may keep any one object, so tests of what dies ask for most of N. */
#define assert_most(count) assert_in_range(count, N - N / 8, N)

/* LOAM_TEST_ONLY, a pattern with * and ?, picks among the names. */
int run_isolated(const struct test *tests, size_t count);

bool runs_on_loam(void);

/* Runs `fn` in a forked child, and returns the wait status. */
int status_of(void (*fn)(void));

/* Collects what is written to standard output and error from now until the next call, which
 * returns it. */
void begin_capture(void);
const char *end_capture(void);
void assert_mentions(const char *text, const char *part);

/* Watches up to N objects without keeping them. */
void watch(int index, const void *object);
int count_dead(void);
