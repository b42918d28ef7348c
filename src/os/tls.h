/* Another thread's thread-local variables and pthread_setspecific() values. */
#pragma once

#include "os/segments.h"

/* Names the calling thread's storage. The first call looks up glibc's layout, which may use malloc
 * and waits for any dlopen() under way: hold no lock that a library's constructor could want. */
void *os_tls_self(void);

/* Whether the program started on the calling thread, as opposed to pthread_create() making it. A
 * fork does not change the answer. The first call is like that of os_tls_self(). */
bool os_is_initial_thread(void);

/* Reports every range of per-thread data of `thread`: static TLS, the TLS of libraries loaded
 * later, and pthread keys. A range may be a copy that lasts only for the call. The thread is the
 * caller, or stopped at any instruction, or running in a blocking region. Takes no lock. */
void os_each_tls_range(void *thread, const struct segments *segments,
                       void (*report)(void *arg, char *start, char *end), void *arg);

/* glibc keeps only a pointer into the middle of a thread's vector of blocks, which Memcheck reports
 * as a possible leak if the thread outlasts the program. This gives the thread one to its start. */
void os_tls_show_vector(void *thread);
