/* Each thread's last error. The text lives in a mapping behind a pthread key, made at the thread's
 * first error: the library's thread-local block has to stay tiny to be loadable by dlopen(), and
 * an error may be reported from inside a program's own malloc(). */
#include "base/error.h"

#include "os/memory.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A buffer has room for the message, and for the next while that is being made. */
enum { MESSAGE_SIZE = 1024, BUFFER_SIZE = 2 * MESSAGE_SIZE };

/* Stands in for a thread's buffer when there was no memory for one. */
static const char no_memory[] = "out of memory";

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool have_key;

static void drop_buffer(void *buffer) {
    if (buffer != no_memory) os_unmap(buffer, BUFFER_SIZE);
}

static void make_key(void) {
    have_key = pthread_key_create(&key, drop_buffer) == 0;
}

/* Returns the calling thread's buffer, or NULL if it cannot have one. */
static char *own_buffer(void) {
    pthread_once(&once, make_key);
    if (!have_key) return NULL;
    char *buffer = pthread_getspecific(key);
    if (buffer && buffer != no_memory) return buffer;
    buffer = os_map(BUFFER_SIZE);
    if (pthread_setspecific(key, buffer ? buffer : no_memory) == 0) return buffer;
    os_unmap(buffer, BUFFER_SIZE);
    return NULL;
}

void set_error(const char *format, ...) {
    int saved_errno = errno;
    char *buffer = own_buffer();
    if (buffer) {
        /* Formatted aside, so that the last error may be one of the arguments. */
        char *message = buffer + MESSAGE_SIZE;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(message, MESSAGE_SIZE, format, arguments);
        va_end(arguments);
        memcpy(buffer, message, strlen(message) + 1);
    }
    errno = saved_errno;
}

const char *last_error(void) {
    pthread_once(&once, make_key);
    if (!have_key) return "no message was kept: the process has run out of pthread keys";
    const char *message = pthread_getspecific(key);
    return message ? message : "";
}
