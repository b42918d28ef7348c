/* The part of libgc's interface that only POSIX has: what gc.h puts in place of the pthread calls.
 * It belongs to the drop-in alone. */
#include "libgc/adaptor.h"
#include "os/os.h"

#include <errno.h>
#include <semaphore.h>

/* What a thread returned is a root until the thread is joined. Keyed by its pthread_t, which may
 * be reused the moment a join ends; so `extra` counts the threads that left this result. */
struct thread_result {
    struct entry entry;
    void *value;
};

static struct registry results = {.entry_size = sizeof(struct thread_result)};

static bool is_joinable(void) {
    pthread_attr_t attributes;
    int state = PTHREAD_CREATE_JOINABLE;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return true;
    pthread_attr_getdetachstate(&attributes, &state);
    pthread_attr_destroy(&attributes);
    return state == PTHREAD_CREATE_JOINABLE;
}

static void *keep_result(void *value) {
    if (!GC_is_heap_ptr(value) || !is_joinable()) return value;
    LOCK_SCOPE();
    void *id = (void *)pthread_self();
    struct thread_result *result = registry_find(&results, id);
    if (!result) result = registry_add(&results, id);
    if (!result) gc_abort("out of memory for a thread's result");
    result->entry.extra = result->value == value ? result->entry.extra + 1 : 1;
    return result->value = value;
}

void gc_visit_thread_results(loam_tracer *tracer) {
    for (size_t i = 0; i < registry_count(&results); i++) {
        struct thread_result *result = registry_at(&results, i);
        tracer_visit(tracer, &result->value, &result->value + 1);
    }
}

struct launch {
    void *(*fn)(void *);
    void *arg;
    sem_t attached;
};

static void *run_thread(void *data) {
    struct launch *launch = data;
    void *(*fn)(void *) = launch->fn, *arg = launch->arg;
    if (!gc_attach()) gc_abort("out of memory for a new thread");
    sem_post(&launch->attached);
    return keep_result(fn(arg));
}

/* The caller's stack keeps the argument alive until the new thread's can. */
int GC_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*fn)(void *),
                      void *arg) {
    struct launch launch = {.fn = fn, .arg = arg};
    int cancel_state;
    GC_allow_register_threads();
    sem_init(&launch.attached, 0, 0);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int error = pthread_create(id, attributes, run_thread, &launch);
    while (!error && sem_wait(&launch.attached) != 0 && errno == EINTR) continue;
    pthread_setcancelstate(cancel_state, NULL);
    sem_destroy(&launch.attached);
    return error;
}

int GC_pthread_join(pthread_t id, void **value) {
    void *returned;
    int error = pthread_join(id, &returned);
    if (error) return error;
    if (value) *value = returned;
    if (!GC_is_heap_ptr(returned)) return 0;
    gc_self(); /* from now on, the caller's stack may be all that refers to it */
    LOCK_SCOPE();
    struct thread_result *result = registry_find(&results, (void *)id);
    if (result && result->value == returned && --result->entry.extra == 0)
        registry_remove(&results, result);
    return 0;
}

int GC_pthread_detach(pthread_t id) {
    LOCK_SCOPE(); /* no new thread with this id can leave a result meanwhile */
    int error = pthread_detach(id);
    struct thread_result *result = error ? NULL : registry_find(&results, (void *)id);
    if (result) registry_remove(&results, result);
    return error;
}

int GC_pthread_cancel(pthread_t id) {
    return pthread_cancel(id);
}

void GC_pthread_exit(void *value) {
    pthread_exit(keep_result(value));
}

int GC_pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    if (!set || how == SIG_UNBLOCK) return pthread_sigmask(how, set, old);
    sigset_t allowed = *set;
    sigdelset(&allowed, stop_signal);
    return pthread_sigmask(how, &allowed, old);
}
