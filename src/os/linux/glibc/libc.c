/* The small things that glibc has under names of its own. */
#include "os/linux/glibc/glibc.h"

#include <execinfo.h>
#include <string.h>

const int libc_cancel_signal = __SIGRTMIN;

extern void *initial_stack_pointer __asm__("__libc_stack_end");

uintptr_t libc_stack_start(void) {
    return (uintptr_t)initial_stack_pointer;
}

bool libc_start_thread(pthread_t *thread, const sigset_t *blocked, void *(*fn)(void *), void *arg) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return false;
    bool started = pthread_attr_setsigmask_np(&attributes, blocked) == 0 &&
                   pthread_create(thread, &attributes, fn, arg) == 0;
    pthread_attr_destroy(&attributes);
    if (started && os_checker() == MEMCHECK) os_tls_show_vector((void *)*thread);
    return started;
}

int os_backtrace(void **frames, int most) {
    return backtrace(frames, most);
}

/* strerror() may load a translation, under a lock. */
const char *os_error_text(int error) {
    return strerrordesc_np(error);
}
