/* The types and constants that os/os.h leaves to a port. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef pthread_t os_thread_ref;
typedef pthread_key_t os_key;
typedef pthread_once_t os_once_flag;

#define OS_KEY_ROUNDS PTHREAD_DESTRUCTOR_ITERATIONS
#define OS_SIGNAL_LIMIT NSIG
#define OS_RESTART_SIGNAL SIGXCPU

static inline void *os_thread_pointer(void) {
    return __builtin_thread_pointer();
}

/* Under glibc the other models may call malloc() at a thread's first use. Under musl they never do,
 * and dlopen() refuses a library that has this one. */
#ifdef __GLIBC__
#define OS_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define OS_THREAD_LOCAL __thread __attribute__((tls_model("local-dynamic")))
#endif

/* Threads park themselves, in a signal's handler. */
#define OS_SUSPENDS 0
struct os_suspension {
    char unused;
};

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
    unsigned listings;     /* of the mappings, since then */

    struct scan_region regions[REGIONS_AT_ONCE]; /* too large for the caller's stack */
};
