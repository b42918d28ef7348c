/* The kernel's record of written pages: asynchronous write protection through userfaultfd, read
 * with the PAGEMAP_SCAN ioctl. A page counts as written unless it was protected and has not been
 * written since; one that is untouched or released, and so zero, may count either way. Every
 * failure errs towards "written". Nothing here takes a lock or uses malloc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A descriptor, or -1, and what it named: the program may close it and reuse the number. */
struct held_file {
    int descriptor;
    dev_t device;
    ino_t inode;
};

struct write_record {
    char *start;
    size_t size;
    pid_t process; /* that opened the descriptors */
    struct held_file faults, pagemap;
};

/* Starts a record for a reserved range. Returns false where the kernel refuses. */
bool os_record_open(struct write_record *record, char *start, size_t size);
void os_record_close(struct write_record *record);

/* In a forked child, drops the descriptors that name the parent. */
void os_record_after_fork(struct write_record *record);

/* Reports the written parts of the first `size` bytes, perhaps more than once. If the program has
 * closed the descriptors, or after a fork, it opens new ones and reports everything. It returns
 * false if it could not. */
bool os_each_written(struct write_record *record, size_t size,
                     void (*report)(void *arg, char *start, char *end), void *arg);

/* Forgets the writes so far to whole pages. The world is stopped. */
void os_protect(struct write_record *record, char *start, char *end);
