/* After a 192 MiB spike is dropped, a single GC_gcollect_and_unmap()
 * gives at least two thirds of the resident memory back to the system. */
#include "cells.h"

#include <string.h>
#include <unistd.h>

enum { MIB = 1 << 20, SPIKE_MIB = 192, SIZE = 1000, COUNT = SPIKE_MIB * 1024 };

static void *volatile spike[COUNT];

static long resident_mib(void) {
    long size, pages;
    FILE *f = fopen("/proc/self/statm", "r");
    if (!f || fscanf(f, "%ld %ld", &size, &pages) != 2) FAIL("cannot read statm");
    fclose(f);
    return pages * sysconf(_SC_PAGESIZE) / MIB;
}

/* Fills the heap, drops everything, and returns the peak resident size. */
static NOINLINE long rise_and_drop(void) {
    for (int i = 0; i < COUNT; i++) spike[i] = memset(GC_MALLOC_ATOMIC(SIZE), 1, SIZE);
    long peak = resident_mib();
    for (int i = 0; i < COUNT; i++) spike[i] = NULL;
    if (peak < SPIKE_MIB * 3 / 4) FAIL("the spike reached only %ld MiB", peak);
    return peak;
}

int main(void) {
    GC_INIT();
    long peak = rise_and_drop();
    GC_gcollect_and_unmap();
    long after = resident_mib();
    if (after > peak / 3) FAIL("%ld MiB resident after a spike to %ld MiB", after, peak);
    return 0;
}
