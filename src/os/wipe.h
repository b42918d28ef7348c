/* Clears the stack below the caller, before Loam's frames are laid there.
 *
 * A frame has slots that nothing writes, and they keep the words of whatever frame was there
 * before. So every call that can end in the thread's stack being scanned begins with one of these.
 * Made as a function's last act, it replaces that function's frame too. */
#pragma once

#include <stdint.h>

/* Calls `fn` with up to five pointers or integers, each at least as wide as its parameter, and
 * returns what it does as a word. The first clears enough for the way into a collection, and the
 * second for a frame or two. */
#define CALL_WIPED(fn, ...) os_call_wiped((void (*)(void))(fn), __VA_ARGS__)
#define CALL_LIGHTLY_WIPED(fn, ...) os_call_lightly_wiped((void (*)(void))(fn), __VA_ARGS__)

#pragma GCC visibility push(hidden)
uintptr_t os_call_wiped(void (*fn)(void), ...);
uintptr_t os_call_lightly_wiped(void (*fn)(void), ...);
#pragma GCC visibility pop

/* For after the program's own code has run, inside such a call. */
void os_wipe_stack(void);
