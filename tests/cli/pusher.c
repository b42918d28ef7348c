/* A program for libgc whose three objects are held only by what it pushes. Like Crystal, it takes a
 * lock in the start callback and gives it up after pushing. It ends at the end of its input. */
#include <gc/gc.h>
#include <gc/gc_mark.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HELD = 3, SIZE = 100000 };

static void **held; /* from malloc, so no root */
static atomic_bool locked;

static void lock(void) {
    if (atomic_exchange(&locked, true)) abort();
    GC_gcollect(); /* does nothing in a callback */
}

static void push_and_unlock(void) {
    if (GC_is_disabled()) abort();
    GC_push_all(held, held + 1);
    GC_push_all_eager(held + 1, held + 2);
    GC_set_mark_bit(held[2]);
    if (!atomic_exchange(&locked, false)) abort();
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    GC_INIT();
    held = calloc(HELD, sizeof *held);
    if (!held) return 1;
    GC_set_start_callback(lock);
    GC_set_push_other_roots(push_and_unlock);
    for (int i = 0; i < HELD; i++) held[i] = GC_MALLOC_ATOMIC(SIZE);
    GC_gcollect();
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) continue;
    GC_gcollect();
    if (strcmp(mode, "disable") == 0) GC_disable();
    if (strcmp(mode, "push-nothing") == 0) {
        GC_set_push_other_roots(NULL);
        GC_set_start_callback(abort);
    }
    return 0;
}
