/* What a Java runtime needs: finalizers at exit, and suspending one thread. */
#ifndef GC_JAVAXFC_H
#define GC_JAVAXFC_H

#include "gc.h"

GC_BEGIN_C_

/* Runs every finalizer, whether or not its object is reachable. */
void GC_finalize_all(void);

#ifdef GC_THREADS
#ifndef GC_SUSPEND_THREAD_ID
#define GC_SUSPEND_THREAD_ID void *
#endif
#if defined(_WIN32) && defined(GC_PTHREADS)
void GC_suspend_thread(unsigned long id);
void GC_resume_thread(unsigned long id);
int GC_is_thread_suspended(unsigned long id);
#define GC_suspend_thread(thread) GC_suspend_thread(GC_win32_id_of_pthread(thread))
#define GC_resume_thread(thread) GC_resume_thread(GC_win32_id_of_pthread(thread))
#define GC_is_thread_suspended(thread) GC_is_thread_suspended(GC_win32_id_of_pthread(thread))
#else
void GC_suspend_thread(GC_SUSPEND_THREAD_ID thread);
void GC_resume_thread(GC_SUSPEND_THREAD_ID thread);
int GC_is_thread_suspended(GC_SUSPEND_THREAD_ID thread);
#endif
#endif

GC_END_C_

#endif
