/* Objects that show whether they were freed early, for programs written against libgc's headers. */
#pragma once

#define GC_THREADS
#include <gc/gc.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define FAIL(...) (printf(__VA_ARGS__), puts(""), exit(1))
#define NOINLINE __attribute__((noinline))

enum { N = 256 };

struct cell {
    intptr_t id, pad[2];
};

void fill(struct cell *volatile *slots, int count);

/* How many of the cells from fill() have been overwritten. */
int lost(struct cell *volatile *slots, int count);

/* Collects, then overwrites whatever was freed. */
void churn(void);
