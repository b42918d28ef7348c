#include "text.h"

#include "commands.h"

#include <errno.h>
#include <error.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *text(const char *format, ...) {
    char *result;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&result, format, arguments) < 0) error(EXIT_OWN_FAILURE, errno, "vasprintf");
    va_end(arguments);
    return result;
}

char *printable(char *words) {
    for (unsigned char *c = (unsigned char *)words; *c; c++) {
        if (c[0] == 0xc2 && c[1] && c[1] < 0xa0) c[0] = c[1] = '?';
        if (*c < ' ' || *c == 0x7f) *c = '?';
    }
    return words;
}

char *text_of_killing(int signal) {
    const char *name = sigabbrev_np(signal);
    return name ? text("was killed by SIG%s", name) : text("was killed by signal %d", signal);
}
