/* The cases that are about something that Windows lacks, and that call nothing which says so. */
#pragma once

static const struct {
    const char *test, *lacking;
} left_out[] = {
    {"*fork*", "fork"},
    {"*cancel*", "cancellation that unwinds"},
    {"a_thread_may_exit_inside_a_handle_and*",
     "pthread_exit() that unwinds before destructors run"},
    {"static_data_of_a_library_is_a_root*", "strtok() that keeps its place in static data"},
    {"*dlerror*", "dlerror()"},
};
