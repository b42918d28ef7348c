/* Reporting what is wrong. Formatting into a buffer takes none of stdio's locks. */
#include "inspect/inspector.h"
#include "runtime/heap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

static void print_fault(const char *message) {
    char prefix[] = "loam: ", newline = '\n';
    struct iovec parts[] = {
        {prefix, strlen(prefix)}, {(char *)message, strlen(message)}, {&newline, 1}};
    (void)!writev(STDERR_FILENO, parts, 3);
}

void report_warning(const struct inspector *inspector, const char *message) {
    struct undisturbed program = leave_undisturbed();
    if (inspector->on_fault)
        inspector->on_fault(message, inspector->fault_data);
    else
        print_fault(message);
    restore_undisturbed(program);
}

void report_fault(const struct inspector *inspector, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct undisturbed program = leave_undisturbed();
    if (inspector->on_fault) {
        inspector->on_fault(message, inspector->fault_data);
    } else if (inspector->heap->config.verify) {
        print_fault(message);
        abort();
    }
    restore_undisturbed(program);
}
