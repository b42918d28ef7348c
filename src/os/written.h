/* The kernel's record of written pages: asynchronous write protection through userfaultfd, read
 * with the PAGEMAP_SCAN ioctl. A page counts as written unless it was protected and has not been
 * written since. Every failure errs towards "written". Nothing here takes a lock or uses malloc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct write_record {
    char *start;
    size_t size;
    int faults, pagemap; /* descriptors */
};

/* Starts a record for a reserved range. Returns false where the kernel refuses. */
bool os_record_open(struct write_record *record, char *start, size_t size);
void os_record_close(struct write_record *record);

/* In a forked child, drops the descriptors that name the parent. */
void os_record_after_fork(struct write_record *record);

/* Reports the written parts of the first `size` bytes, perhaps more than once. If the program has
 * closed the descriptors, or after a fork, it opens new ones and reports everything. */
void os_each_written(struct write_record *record, size_t size,
                     void (*report)(void *arg, char *start, char *end), void *arg);

/* Forgets the writes so far to whole pages. The world is stopped. */
void os_protect(struct write_record *record, char *start, char *end);

/* Makes pages count as written, so that writing them costs no fault. */
void os_unprotect(struct write_record *record, char *start, char *end);
