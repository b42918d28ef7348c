/* A user's program for libgc. It fails if it loses an object that static data, thread-local data or
 * a thread's stack refers to, or keeps the one that nothing does. */
#define GC_THREADS
#include <gc.h>

static long *volatile in_data = (long *)8, *volatile in_bss;
static __thread long *volatile in_thread;
static int finalized;

static long *make(long value) {
    long *object = GC_NEW(long);
    *object = value;
    return object;
}

static void count(void *object, void *data) {
    (void)object, (void)data;
    finalized++;
}

/* The first object of all, to which the library's own variables point. */
static void *make_garbage(void *unused) {
    GC_REGISTER_FINALIZER(GC_MALLOC_ATOMIC(1 << 16), count, 0, 0, 0);
    in_data = make(1);
    in_bss = make(2);
    return unused;
}

static void *churn(void *argument) {
    GC_gcollect();
    for (int i = 0; i < 500000; i++) make(-1);
    return argument;
}

int main(void) {
    GC_INIT();
    pthread_t thread;
    void *result;
    if (pthread_create(&thread, 0, make_garbage, 0) || pthread_join(thread, 0)) return 1;
    in_thread = make(3);
    if (pthread_create(&thread, 0, churn, make(4)) || pthread_join(thread, &result)) return 1;
    return *in_data == 1 && *in_bss == 2 && *(long *)result == 4 && finalized == 1 &&
                   *in_thread == 3
               ? 0
               : 1;
}
