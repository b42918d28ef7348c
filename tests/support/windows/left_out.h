/* The cases that are about something that Windows lacks, and that call nothing which says so. */
#pragma once

static const struct {
    const char *test, *lacking;
} left_out[] = {
    {"*fork*", "fork"},
    {"*cancel*", "cancellation"},
    {"*dlerror*", "dlerror()"},
    {"a_result_lives_until_it_is_joined", "results of threads that can be pointers"},
};
