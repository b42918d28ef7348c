/* Making text for people. */
#pragma once

/* The caller frees the result. Want of memory ends the process. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text(const char *format, ...);

/* Replaces the control characters of UTF-8, which a terminal would act on. Returns `words`. */
char *printable(char *words);

/* "was killed by SIGTERM", for the caller to free. */
char *text_of_killing(int signal);
