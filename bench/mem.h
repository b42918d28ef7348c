/* The memory manager under test. Each workload is written once against these names, and the build
 * picks a file of backends/ to define them.
 *
 *   mem_start()                         sets up, and returns the main thread's context
 *   mem_enter(), mem_leave(m)           the same for another thread, and its end
 *   MEM_KIND(type, fields...)           the mem_kind of a struct, from its pointer fields
 *   MEM_ARRAY_KIND(type, tail, ...)     the same for one that ends in an array of pointers
 *   mem_new(m, kind, size)              an object; set its pointer fields before the next call
 *   mem_new_bytes(m, size)              an object with no pointers and undefined contents
 *   mem_new_slots(m, count)             an array of pointers, with undefined contents
 *   MEM_INIT(m, object, field, value)   a pointer store into the newest object
 *   MEM_STORE(m, object, field, value)  any other pointer store
 *   mem_store(m, slot, value)           the same by address
 *   mem_copy(m, to, from, size)         memmove() for pointers
 *   mem_free(object)                    does nothing unless MEM_MANUAL
 *   mem_collect(m)                      a full collection
 *   mem_release(m)                      the strongest call that gives memory back to the system
 *   mem_blocking(m, fn, arg)            calls a function that waits and touches no object
 *
 * A workload whose references are tagged defines MEM_OPTIONS, for Loam, before it includes this. */
#pragma once

#include "bench.h"

#include MEM_BACKEND

#include <pthread.h>

/* An array of null pointers. */
static inline void **mem_new_array(mem *m, size_t count) {
    void **array = mem_new_slots(m, count);
    for (size_t i = 0; i < count; i++) array[i] = NULL;
    return array;
}

struct mem_thread {
    pthread_t id;
    void (*run)(mem *m, void *arg);
    void *arg;
};

static inline void *mem_thread_main(void *arg) {
    struct mem_thread *thread = arg;
    mem *m = mem_enter();
    thread->run(m, thread->arg);
    mem_leave(m);
    return NULL;
}

static inline void mem_spawn(struct mem_thread *thread, void (*run)(mem *, void *), void *arg) {
    thread->run = run;
    thread->arg = arg;
    if (pthread_create(&thread->id, NULL, mem_thread_main, thread)) die("cannot start a thread");
}

static inline void *mem_await_thread(void *thread) {
    pthread_join(((struct mem_thread *)thread)->id, NULL);
    return NULL;
}

static inline void mem_join(mem *m, struct mem_thread *thread) {
    mem_blocking(m, mem_await_thread, thread);
}
