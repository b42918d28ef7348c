/* What the files for glibc share. */
#pragma once

#include "os/linux/linux.h"

/* A call of <dlfcn.h> forgets the calling thread's pending dlerror(), unless it is between these.
 */
void *os_set_dlerror_aside(void);
void os_put_dlerror_back(void *pending);

/* glibc keeps only a pointer into the middle of a thread's vector of blocks, which Memcheck reports
 * as a possible leak if the thread outlasts the program. This gives the thread one to its start. */
void os_tls_show_vector(void *thread);

/* Takes the lock that glibc holds while it changes or lists the loaded objects, which is recursive.
 * Returns false, without it, if the list cannot change anyway: a fork has left the lock with no
 * owner, or its owner has set `*lent` and waits for the caller. */
bool os_lock_loader(const bool *lent);
void os_unlock_loader(void);

/* What dl_iterate_phdr() reports first, apart from its counts and its thread's data. */
const struct dl_phdr_info *os_program(void);
