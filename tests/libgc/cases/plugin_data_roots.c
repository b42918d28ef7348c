/* The data of a library loaded with dlopen() is a root until dlclose(). */
#include "cells.h"

#include <dlfcn.h>

static GC_hidden_pointer weak[N];

static NOINLINE void watch(struct cell *volatile *slot) {
    for (int i = 0; i < N; i++) {
        weak[i] = GC_HIDE_POINTER(slot[i]);
        GC_general_register_disappearing_link((void **)&weak[i], slot[i]);
    }
}

int main(void) {
    GC_INIT();
    GC_gcollect();
    void *lib = dlopen(PLUGIN, RTLD_NOW);
    if (!lib) FAIL("%s", dlerror());
    struct cell *volatile *slot = dlsym(lib, "plugin_slots");
    fill(slot, N);
    watch(slot);
    churn();
    int bad = lost(slot, N), kept = 0;
    if (bad) FAIL("%d of %d objects held by the library were freed early", bad, N);
    dlclose(lib);
    churn();
    for (int i = 0; i < N; i++) kept += weak[i] != 0;
    if (kept > N / 8) FAIL("%d of %d objects outlived the library", kept, N);
    return 0;
}
