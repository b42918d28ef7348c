/* Part of gc.h under GC_THREADS: thread calls that the collector knows of, and macros that put them
 * in place of the system's. GC_NO_THREAD_REDIRECTS leaves the macros out. */
#if defined(GC_PTHREADS) && !defined(GC_PTHREAD_REDIRECTS_H)
#define GC_PTHREAD_REDIRECTS_H

#ifndef GC_PTHREAD_REDIRECTS_ONLY
#include <pthread.h>
#include <signal.h>
#ifndef _WIN32
#include <dlfcn.h>
#include <sys/select.h> /* has sigset_t even in strict ISO C */
#endif

#ifndef GC_SUSPEND_THREAD_ID
#define GC_SUSPEND_THREAD_ID pthread_t
#endif
#ifndef GC_PTHREAD_CREATE_CONST
#define GC_PTHREAD_CREATE_CONST const
#endif

GC_BEGIN_C_

/* The thread is registered from its start. Its argument, and later its result, are kept alive. */
int GC_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*fn)(void *),
                      void *argument);
int GC_pthread_join(pthread_t thread, void **result);
int GC_pthread_detach(pthread_t thread);
int GC_pthread_cancel(pthread_t thread);
GC_ATTR_NORETURN void GC_pthread_exit(void *result);

#ifdef _WIN32
/* What GetThreadId() gives. The collector knows threads by that, and passes it to callbacks. */
unsigned long GC_win32_id_of_pthread(pthread_t thread);
#else
/* Never blocks the signal that stops threads. */
int GC_pthread_sigmask(int how, const sigset_t *set, sigset_t *old);

void *GC_dlopen(const char *path, int mode);
#endif

GC_END_C_
#endif

#if !defined(GC_NO_THREAD_REDIRECTS) && !defined(GC_USE_LD_WRAP)
#undef pthread_create
#define pthread_create GC_pthread_create
#undef pthread_join
#define pthread_join GC_pthread_join
#undef pthread_detach
#define pthread_detach GC_pthread_detach
#undef pthread_exit
#define pthread_exit GC_pthread_exit
#ifndef GC_NO_PTHREAD_CANCEL
#undef pthread_cancel
#define pthread_cancel GC_pthread_cancel
#endif
#ifndef GC_NO_PTHREAD_SIGMASK
#undef pthread_sigmask
#define pthread_sigmask GC_pthread_sigmask
#endif
#ifndef GC_NO_DLOPEN
#undef dlopen
#define dlopen GC_dlopen
#endif
#endif

#endif
