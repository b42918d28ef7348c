/* What gc.h puts in place of winpthreads' calls under GC_WIN32_PTHREADS. It is a member of the
 * archive by itself, so a program that has no use for them need not link winpthreads. */
#define GC_WIN32_PTHREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc/gc.h>

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <windows.h>

/* The DLL loads winpthreads' DLL when it is first needed. */
#ifdef loam_gc_EXPORTS
static FARPROC find(const char *name) {
    static const wchar_t file[] = L"libwinpthread-1.dll";
    HMODULE library = GetModuleHandleW(file);
    if (!library) library = LoadLibraryW(file);
    return library ? GetProcAddress(library, name) : NULL;
}
#define REAL(name) ((__typeof__(name) *)(void (*)(void))find(#name))
#else
#define REAL(name) name
#endif

/* An uncollectable object. It keeps a thread's argument until the thread has it, and its result
 * until it is joined. */
struct launch {
    struct launch *next;
    pthread_t id;
    void *(*fn)(void *);
    void *value;
};

/* The results of the threads that can still be joined. No stop takes the lock. Ids count up. */
enum { BUCKETS = 256 };
static struct launch *joinable[BUCKETS];
static SRWLOCK lock = SRWLOCK_INIT;

static struct launch **link_to(pthread_t id) {
    struct launch **link = &joinable[id % BUCKETS];
    while (*link && (*link)->id != id) link = &(*link)->next;
    return link;
}

static void forget(pthread_t id) {
    AcquireSRWLockExclusive(&lock);
    struct launch **link = link_to(id), *result = *link;
    if (result) *link = result->next;
    ReleaseSRWLockExclusive(&lock);
    GC_free(result);
}

static void *keep_result(void *value) {
    pthread_t id = REAL(pthread_self)();
    AcquireSRWLockExclusive(&lock);
    struct launch *result = *link_to(id);
    if (result) GC_ptr_store_and_dirty(&result->value, value);
    ReleaseSRWLockExclusive(&lock);
    return value;
}

static void register_caller(void) {
    struct GC_stack_base base;
    if (!GC_thread_is_registered() &&
        (GC_get_stack_base(&base) != GC_SUCCESS || GC_register_my_thread(&base) != GC_SUCCESS))
        GC_abort_on_oom();
}

static void *run_thread(void *data) {
    register_caller();
    struct launch launch = *(struct launch *)data;
    GC_free(data);
    return keep_result(launch.fn(launch.value));
}

int GC_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*fn)(void *),
                      void *arg) {
    __typeof__(pthread_create) *create = REAL(pthread_create);
    int state = PTHREAD_CREATE_JOINABLE;
    if (!create) return ENOSYS;
    if (attributes) REAL(pthread_attr_getdetachstate)(attributes, &state);
    bool joins = state == PTHREAD_CREATE_JOINABLE;
    GC_allow_register_threads();
    struct launch *launch = GC_malloc_uncollectable(sizeof *launch);
    struct launch *result = joins ? GC_malloc_uncollectable(sizeof *result) : NULL;
    int error = EAGAIN;
    if (launch && (result || !joins)) {
        *launch = (struct launch){.fn = fn, .value = arg};
        AcquireSRWLockExclusive(&lock); /* the thread may end, or detach itself, at once */
        error = create(id, attributes, run_thread, launch);
        if (!error && result) {
            result->id = *id;
            *link_to(*id) = result;
        }
        ReleaseSRWLockExclusive(&lock);
    }
    if (!error) return 0;
    GC_free(launch);
    GC_free(result);
    return error;
}

int GC_pthread_join(pthread_t id, void **value) {
    register_caller(); /* from now on, its stack may be all that refers to the result */
    int error = REAL(pthread_join)(id, value);
    if (!error) forget(id);
    return error;
}

int GC_pthread_detach(pthread_t id) {
    int error = REAL(pthread_detach)(id);
    if (!error) forget(id);
    return error;
}

int GC_pthread_cancel(pthread_t id) {
    return REAL(pthread_cancel)(id);
}

unsigned long GC_win32_id_of_pthread(pthread_t id) {
    return GetThreadId(REAL(pthread_gethandle)(id));
}

void GC_pthread_exit(void *value) {
    REAL(pthread_exit)(keep_result(value));
    abort();
}
