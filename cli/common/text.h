/* Formatting into new memory. */
#pragma once

/* The caller frees the result. Want of memory ends the process. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text(const char *format, ...);
