/* Output, warnings and fatal errors. Nothing here takes a lock or allocates, so it is safe in a
 * stop. */
#include "libgc/adaptor.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int output = STDOUT_FILENO, errors = STDERR_FILENO, log_file = STDERR_FILENO;

void gc_redirect_output(int descriptor, bool log_only) {
    log_file = descriptor;
    if (!log_only) output = errors = descriptor;
}

void GC_set_log_fd(int descriptor) {
    gc_redirect_output(descriptor, true);
}

PRINTF_LIKE(2, 0) static void print(int descriptor, const char *format, va_list arguments) {
    char text[1024];
    int saved_errno = errno;
    int length = vsnprintf(text, sizeof text, format, arguments);
    size_t size = length < 0 ? 0 : min_size((size_t)length, sizeof text - 1);
    int cancel_state = os_defer_cancel();
    os_write(descriptor, text, size);
    os_restore_cancel(cancel_state);
    errno = saved_errno;
}

#define PRINTER(name, descriptor)                                                                  \
    void name(const char *format, ...) {                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        print(descriptor, format, arguments);                                                      \
        va_end(arguments);                                                                         \
    }

PRINTER(GC_printf, output)
PRINTER(GC_err_printf, errors)
PRINTER(GC_log_printf, log_file)

/* ---- Warnings ---- */

void gc_print_warning(char *format, GC_word argument) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* the interface passes the format */
    GC_err_printf(format, argument);
#pragma GCC diagnostic pop
}

void GC_ignore_warn_proc(char *format, GC_word argument) {
    if (gc.logs) gc_print_warning(format, argument);
}

void gc_warn(const char *format, GC_word argument) {
    GC_get_warn_proc()((char *)format, argument);
}

/* ---- Fatal errors ---- */

void gc_print_abort(const char *message) {
    if (message) GC_err_printf("%s\n", message);
    while (gc.loops_on_abort) os_wait(&(uint32_t){0}, 0, NEVER); /* for a debugger */
}

void gc_abort(const char *message) {
    GC_get_abort_func()(message);
    abort();
}

void GC_abort_on_oom(void) {
    GC_err_printf("Insufficient memory for the allocation\n");
    GC_get_abort_func()(NULL);
    exit(EXIT_FAILURE);
}
