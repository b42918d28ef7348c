/* Takes page faults ahead of a growing heap, on a thread of its own.
 *
 * A fresh huge page usually costs a few dozen microseconds. It costs milliseconds where the kernel
 * must compact memory first, or a virtual machine must get it back from its host. So the first
 * touch of each is timed, and after a slow one a small heap goes on with small pages, and a large
 * one starts the thread. */
#pragma once

#include "heap/pages.h"

/* Zeroed, it has no thread. The heap lock guards it, but for what the thread reads. */
struct prefaulter {
    bool tried, has_thread, dismissed;
    bool touching; /* only a hint */
    struct os_thread thread;
    char *reached;    /* the end of the huge page that allocation last came to */
    char *next, *end; /* what the thread has yet to touch */
    uint32_t calls;   /* futex */
};

/* A small cell has been allocated. */
void prefault_follow(loam_heap *heap, char *cell);

/* With no lock: takes one fault, or returns false if none is wanted. */
bool prefault_touch_next(struct prefaulter *prefaulter);

/* A large cell that ends here has been allocated. The program may never touch it, or protect it. */
void prefault_skip(struct prefaulter *prefaulter, char *end);

/* Before pages are given back. */
void prefault_rest(struct prefaulter *prefaulter);

void prefault_after_fork(struct prefaulter *prefaulter);

/* Ends the thread. A later slow fault may start another. */
void prefault_dismiss(struct prefaulter *prefaulter);
