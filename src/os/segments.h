/* Where the program and its libraries keep static and per-thread data. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stddef.h>

struct segment {
    char *start, *end;
    const char *object; /* the file that it was loaded from; "" for the program */
    bool of_library;    /* which may be unloaded, and its name with it */
    bool ignored;       /* for the caller to set */
};

struct tls_module {
    size_t id, size;
    ptrdiff_t offset; /* from pthread_self() to the block, in the thread that listed it; or 0 */
};

/* What is loaded now. Start it zeroed, and reuse it. */
struct segments {
    struct vec data; /* struct segment: writable, less what is read-only after relocation */
    struct vec tls;  /* struct tls_module */
    unsigned long long loads, unloads; /* the loader's counts when the lists were made */
    size_t isolated;                   /* how many objects were in dlmopen() namespaces */
};

/* Makes room for the lists of most programs, so that a collection needs no memory to begin. */
bool os_reserve_segments(struct segments *segments);

/* Brings `segments` up to date, then runs `fn` while no library can be added or unmapped. This
 * takes the loader's lock, as os_lock_loader(lent) does, so it is called before the world stops.
 * Returns false, without running `fn`, if there is no memory for the lists. */
bool os_hold_segments(struct segments *segments, const bool *lent, void (*fn)(void *), void *arg);

void os_free_segments(struct segments *segments);
