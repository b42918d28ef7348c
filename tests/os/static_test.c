/* A statically linked program finds its data without dlsym(). Debian has no static cmocka. */
#include "os/linux/linux.h"
#include "search.h"

#include <assert.h>
#include <pthread.h>

enum { KEYS = 70, MARK = 0x5ca1ab00 };

static _Thread_local volatile uintptr_t local;
static pthread_key_t keys[KEYS];

static void *check(void *initial) {
    void *self = os_tls_self();
    assert(os_is_initial_thread() == (initial != NULL));
    assert(!thread_holds(self, MARK));
    local = MARK;
    assert(thread_holds(self, MARK));
    for (uintptr_t i = 0; i < KEYS; i++) {
        pthread_setspecific(keys[i], (void *)(MARK + 1 + i));
        assert(thread_holds(self, MARK + 1 + i));
    }
    struct extent stack;
    assert(os_own_stack(&stack) && extent_holds(stack, &stack));
    assert(os_stack_low_water(stack) <= (char *)&stack);
    return NULL;
}

int main(void) {
    for (size_t i = 0; i < KEYS; i++) pthread_key_create(&keys[i], NULL);
    check(keys);
    pthread_t thread;
    return pthread_create(&thread, NULL, check, NULL) || pthread_join(thread, NULL);
}
