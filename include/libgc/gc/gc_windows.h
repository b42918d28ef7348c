/* Part of gc.h on Windows: thread calls that the collector knows of, and under GC_THREADS macros
 * that put them in place of the system's. GC_NO_THREAD_REDIRECTS leaves the macros out.
 *
 * A thread that is made in any other way is registered when it first allocates. */
#if defined(_WIN32) && !defined(GC_WINDOWS_H)
#define GC_WINDOWS_H

#include "gc.h"

#if defined(GC_THREADS) && !defined(GC_NO_THREAD_REDIRECTS)
#include <process.h>
#include <windows.h>
#endif

GC_BEGIN_C_

/* Gives free memory back to the system. Objects stay valid. */
void GC_win32_free_heap(void);

#ifdef GC_THREADS
#ifndef GC_SUSPEND_THREAD_ID
#define GC_SUSPEND_THREAD_ID unsigned long
#endif

/* The thread is registered from its start, and its argument is kept alive until then. */
struct _SECURITY_ATTRIBUTES;
void *GC_CreateThread(struct _SECURITY_ATTRIBUTES *attributes, GC_word stack_size,
                      unsigned long (*fn)(void *), void *argument, unsigned long flags,
                      unsigned long *id);
GC_uintptr_t GC_beginthreadex(void *security, unsigned stack_size, unsigned (*fn)(void *),
                              void *argument, unsigned flags, unsigned *id);
GC_ATTR_NORETURN void GC_ExitThread(unsigned long code);
void GC_endthreadex(unsigned code);

/* Registers every thread that starts from now on, however it is made. */
void GC_use_threads_discovery(void);
#define GC_use_DllMain GC_use_threads_discovery

#ifndef GC_NO_THREAD_REDIRECTS
#define CreateThread GC_CreateThread
#define ExitThread GC_ExitThread
#undef _beginthreadex
#define _beginthreadex GC_beginthreadex
#undef _endthreadex
#define _endthreadex GC_endthreadex
#endif
#endif

GC_END_C_

#endif
