/* A library with static and thread-local data, for the tests to load. */
#include "cells.h"

struct cell *volatile plugin_slots[N];
_Thread_local struct cell *volatile plugin_thread_slots[N];
