/* Reporting what is wrong. Formatting into a buffer takes none of stdio's locks. */
#include "inspect/inspector.h"
#include "runtime/heap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void report_warning(const struct inspector *inspector, const char *message) {
    struct undisturbed program = leave_undisturbed();
    if (inspector->on_fault)
        inspector->on_fault(message, inspector->fault_data);
    else
        os_print_line("loam: ", message, NULL);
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
        os_print_line("loam: ", message, NULL);
        abort();
    }
    restore_undisturbed(program);
}
