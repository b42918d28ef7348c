/* Another thread's thread-local variables and pthread_setspecific() values. */
#pragma once

#include "os/segments.h"
#include "os/stack.h"

#include <pthread.h>

/* Names the calling thread's storage. glibc's layout is looked up as the library is loaded, or by
 * an earlier call, which may then use malloc and wait for a dlopen() under way. */
void *os_tls_self(void);

/* Whether the program started on the calling thread, as opposed to pthread_create() making it. A
 * fork does not change the answer. The first call is like that of os_tls_self(). */
bool os_is_initial_thread(void);

/* Whether a live thread has called pthread_exit(), or is acting on its cancellation. */
bool os_is_exiting(pthread_t thread);

/* A call of <dlfcn.h> forgets the calling thread's pending dlerror(), unless it is between these.
 */
void *os_set_dlerror_aside(void);
void os_put_dlerror_back(void *pending);

/* Reports every range of per-thread data of `thread`: static TLS, the TLS of libraries loaded
 * later, and pthread keys. A range may be a copy that lasts only for the call. The thread is the
 * caller, or running in a blocking region, or stopped at any instruction with its registers and
 * latest frames in `frames`. Takes no lock. */
void os_each_tls_range(void *thread, struct extent frames, const struct segments *segments,
                       range_fn *report, void *arg);

/* glibc keeps only a pointer into the middle of a thread's vector of blocks, which Memcheck reports
 * as a possible leak if the thread outlasts the program. This gives the thread one to its start. */
void os_tls_show_vector(void *thread);
