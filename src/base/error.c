/* Each thread's last error. The text lives in a mapping behind a thread's key, made at the thread's
 * first error: the library's thread-local block has to stay tiny to be loadable by dlopen(), and
 * an error may be reported from inside a program's own malloc(). */
#include "base/error.h"

#include "os/os.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A buffer has room for the message, and for the next while that is being made. */
enum { MESSAGE_SIZE = 1024, BUFFER_SIZE = 2 * MESSAGE_SIZE };

/* Stands in for a thread's buffer when there was no memory for one. */
static const char no_memory[] = "out of memory";

static os_once_flag once;
static os_key key;
static bool have_key;

static void drop_buffer(void *buffer) {
    if (buffer != no_memory) os_unmap(buffer, BUFFER_SIZE);
}

static void make_key(void) {
    have_key = os_make_key(&key, drop_buffer);
}

/* Returns the calling thread's buffer, or NULL if it cannot have one. */
static char *own_buffer(void) {
    os_once(&once, make_key);
    if (!have_key) return NULL;
    char *buffer = os_key_value(key);
    if (buffer && buffer != no_memory) return buffer;
    buffer = os_map(BUFFER_SIZE);
    if (os_set_key(key, buffer ? buffer : no_memory)) return buffer;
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
    os_once(&once, make_key);
    if (!have_key) return "no message was kept: the process has run out of pthread keys";
    const char *message = os_key_value(key);
    return message ? message : "";
}
