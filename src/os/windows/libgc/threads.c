/* The part of libgc's interface that only Windows has: what gc.h puts in place of its thread calls.
 * It belongs to the drop-in alone. */
#define GC_INSIDE_DLL
#include "os/windows/win32.h"

#define WORD ADAPTORS_WORD /* both have one */
#include "libgc/adaptor.h"

#include <errno.h>
#include <process.h>

/* A thread's result is 32 bits, and so no reference. pthreads.c keeps those that are. */
void gc_visit_thread_results(loam_tracer *tracer) {
    (void)tracer;
}

/* The creator cannot wait for a thread that starts suspended, or that it makes inside DllMain(). So
 * the argument is kept in an object that no collection frees. */
struct launch {
    LPTHREAD_START_ROUTINE fn;
    void *arg;
};

static struct launch *new_launch(LPTHREAD_START_ROUTINE fn, void *arg) {
    GC_allow_register_threads();
    struct launch *launch = GC_malloc_uncollectable(sizeof *launch);
    if (launch) *launch = (struct launch){fn, arg};
    return launch;
}

static DWORD WINAPI run_thread(void *data) {
    if (!gc_attach()) gc_abort("out of memory for a new thread");
    struct launch launch = *(struct launch *)data;
    GC_free(data);
    return launch.fn(launch.arg);
}

static unsigned WINAPI run_thread_of_library(void *data) {
    return run_thread(data);
}

void *GC_CreateThread(struct _SECURITY_ATTRIBUTES *attributes, GC_word stack_size,
                      unsigned long (*fn)(void *), void *arg, unsigned long flags,
                      unsigned long *id) {
    struct launch *launch = new_launch(fn, arg);
    HANDLE thread =
        launch ? CreateThread(attributes, stack_size, run_thread, launch, flags, id) : NULL;
    if (thread) return thread;
    DWORD error = launch ? GetLastError() : ERROR_NOT_ENOUGH_MEMORY;
    GC_free(launch);
    SetLastError(error);
    return NULL;
}

GC_uintptr_t GC_beginthreadex(void *security, unsigned stack_size, unsigned (*fn)(void *),
                              void *arg, unsigned flags, unsigned *id) {
    struct launch *launch = new_launch((LPTHREAD_START_ROUTINE)(void (*)(void))fn, arg);
    uintptr_t thread =
        launch ? _beginthreadex(security, stack_size, run_thread_of_library, launch, flags, id) : 0;
    if (thread) return thread;
    int error = launch ? errno : EAGAIN;
    GC_free(launch);
    errno = error;
    return 0;
}

/* Every thread is unregistered as it ends, after its destructors. */
void GC_ExitThread(unsigned long code) {
    ExitThread(code);
}

void GC_endthreadex(unsigned code) {
    _endthreadex(code);
}

static void register_new_thread(void) {
    if (!gc_attach()) gc_abort("out of memory for a new thread");
}

void GC_use_threads_discovery(void) {
    GC_allow_register_threads();
    on_thread_start(register_new_thread);
}

/* The loader tells Loam of threads directly, in whichever module it lies. */
int GC_DllMain(void *module, unsigned long event, void *reserved) {
    (void)module, (void)event, (void)reserved;
    return TRUE;
}

void GC_win32_free_heap(void) {
    GC_deinit();
}
