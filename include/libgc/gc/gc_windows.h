/* Part of gc.h on Windows: thread calls that the collector knows of, and under GC_THREADS macros
 * that put them in place of the system's. GC_NO_THREAD_REDIRECTS leaves the macros out.
 *
 * A thread that is made in any other way is registered when it first allocates. */
#if defined(_WIN32) && !defined(GC_WINDOWS_H)
#define GC_WINDOWS_H

#include "gc.h"

/* A program on winpthreads gets the macros only if it has included <windows.h> itself. */
#if defined(GC_THREADS) && !defined(GC_NO_THREAD_REDIRECTS) &&                                     \
    (!defined(GC_PTHREADS) || defined(WINAPI))
#define GC_REDIRECTS_WIN32_
#if !defined(GC_NO_THREAD_DECLS) && !defined(GC_DONT_INCL_WINDOWS_H)
#include <process.h>
#ifndef GC_DONT_INCLUDE_WINDOWS_H
#include <windows.h>
#endif
#endif
#endif

GC_BEGIN_C_

/* Gives free memory back to the system. Objects stay valid. */
void GC_win32_free_heap(void);

#ifdef GC_THREADS
#if !defined(GC_SUSPEND_THREAD_ID) && !defined(GC_PTHREADS)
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

#ifdef GC_INSIDE_DLL
/* For the DllMain() of a DLL that has the collector linked in. It has nothing to do here. */
int GC_DllMain(void *module, unsigned long event, void *reserved);
#endif

#ifdef GC_REDIRECTS_WIN32_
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
