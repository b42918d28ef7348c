/* A library with static and thread-local data, for the tests to load. */
#include "cells.h"

struct cell *volatile plugin_slots[N];
static _Thread_local struct cell *volatile thread_slots[N];

/* Not every loader can look up a thread-local variable. */
void *plugin_thread_slots(void);
void *plugin_thread_slots(void) {
    return (void *)thread_slots;
}
