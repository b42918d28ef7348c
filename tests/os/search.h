/* Looks for a value in a thread's data, as a collection would. */
#pragma once

#include "os/linux/linux.h"

#include <stdint.h>

struct search {
    struct segments segments;
    void *thread;
    struct extent frames;
    uintptr_t value;
    bool found;
};

__attribute__((no_sanitize("address", "thread"))) static inline void
search_range(void *arg, char *start, char *end) {
    struct search *search = arg;
    for (char *at = start; at < end; at += sizeof(uintptr_t))
        if (*(uintptr_t *)(void *)at == search->value) search->found = true;
}

static inline void search_thread(void *arg) {
    struct search *search = arg;
    os_each_tls_range(search->thread, search->frames, &search->segments, search_range, search);
}

static inline bool thread_holds(void *thread, uintptr_t value) {
    struct search search = {.thread = thread, .value = value};
    os_hold_segments(&search.segments, &(bool){false}, search_thread, &search);
    os_free_segments(&search.segments);
    return search.found;
}
