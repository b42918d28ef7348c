/* The kernel's record of written pages: asynchronous write protection through userfaultfd, read
 * with the PAGEMAP_SCAN ioctl. A page counts as written unless it was protected and has not been
 * written since; one that is untouched or released, and so zero, may count either way. Every
 * failure errs towards "written". Nothing here takes a lock or uses malloc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* A descriptor, or -1, and what it named: the program may close it and reuse the number. */
struct held_file {
    int descriptor;
    dev_t device;
    ino_t inode;
};

/* As the kernel reports it. */
struct scan_region {
    uint64_t start, end, categories;
};

/* With more than 512 the kernel can report a `walk_end` that lies before its last region. */
enum { REGIONS_AT_ONCE = 128 };

struct write_record {
    char *start;
    size_t size;
    pid_t process; /* that opened the descriptors */
    struct held_file faults, pagemap;
    /* At the last look: */
    bool pinned, has_ring; /* the process may have had pinned pages; it had an io_uring */
    size_t other_mappings; /* the size of all but its private data */

    struct scan_region regions[REGIONS_AT_ONCE]; /* too large for the caller's stack */
};

/* Starts a record, which is zeroed or closed, for a mapped range. Returns false where the kernel
 * refuses. */
bool os_record_open(struct write_record *record, char *start, size_t size);
void os_record_close(struct write_record *record);

/* In a forked child, drops the descriptors that name the parent. */
void os_record_after_fork(struct write_record *record);

/* Reports the written parts of the first `size` bytes, perhaps more than once. The range may have
 * grown since the last call. If the program has closed the descriptors, or after a fork, it opens
 * new ones and reports everything. It returns false if it could not.
 *
 * The kernel and devices write to pinned pages, such as io_uring's fixed buffers, and leave no
 * record. So everything is reported while the process may have any, and once more after that. */
bool os_each_written(struct write_record *record, size_t size,
                     void (*report)(void *arg, char *start, char *end), void *arg);

/* Forgets the writes so far to whole pages. The world is stopped. */
void os_protect(struct write_record *record, char *start, char *end);
