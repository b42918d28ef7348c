/* A fully static program, on either library: what only static data, thread-local data, a key or a
 * stack refers to survives, in the first thread and in one that is stopped by signal. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#ifdef DROP_IN
#define GC_THREADS
#include <gc/gc.h>
#define start() GC_INIT()
#define attach() ((void)0)
#define allocate(size) GC_malloc(size)
#define collect() GC_gcollect()
#else
#include <loam/loam.h>
static loam_heap *heap;
static _Thread_local loam_thread *self;
#define start() assert((heap = loam_heap_create("")))
#define attach() assert((self = loam_attach(heap)))
#define allocate(size) loam_malloc(self, size)
#define collect() loam_collect(self, LOAM_FULL)
#endif

enum { LENGTH = 1000 };

struct cell {
    struct cell *next;
    long value;
};

static struct cell *volatile in_data[2];
static _Thread_local struct cell *volatile in_thread_data;
static pthread_key_t key;
static atomic_bool filled, churned;

static struct cell *new_list(long step) {
    struct cell *list = NULL;
    for (long i = 1; i <= LENGTH; i++) {
        struct cell *cell = allocate(sizeof *cell);
        *cell = (struct cell){list, i * step};
        list = cell;
    }
    return list;
}

static void check(const struct cell *list, long step) {
    for (long i = LENGTH; i > 0; i--, list = list->next) assert(list->value == i * step);
}

__attribute__((noinline)) static void fill(int thread) {
    in_data[thread] = new_list(1);
    in_thread_data = new_list(2);
    pthread_setspecific(key, new_list(3));
    new_list(0); /* in place of those, in registers and dead frames */
}

static void hold_during(int thread, void (*wait)(void)) {
    attach();
    struct cell *volatile on_stack = new_list(4);
    fill(thread);
    wait();
    check(in_data[thread], 1);
    check(in_thread_data, 2);
    check(pthread_getspecific(key), 3);
    check(on_stack, 4);
}

static void spin(void) {
    filled = true;
    while (!churned) continue;
}

static void churn(void) {
    while (!filled) continue;
    for (int round = 0; round < 3; round++) {
        collect();
        for (int i = 0; i < 50; i++) new_list(-1);
    }
    churned = true;
}

static void *run_second(void *unused) {
    hold_during(1, spin);
    return unused;
}

int main(void) {
    pthread_t second;
    start();
    assert(pthread_key_create(&key, NULL) == 0);
    assert(pthread_create(&second, NULL, run_second, NULL) == 0);
    hold_during(0, churn);
    return pthread_join(second, NULL);
}
