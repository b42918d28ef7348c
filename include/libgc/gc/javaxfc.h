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
void GC_suspend_thread(GC_SUSPEND_THREAD_ID thread);
void GC_resume_thread(GC_SUSPEND_THREAD_ID thread);
int GC_is_thread_suspended(GC_SUSPEND_THREAD_ID thread);
#endif

GC_END_C_

#endif
