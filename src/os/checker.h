/* What Loam tells AddressSanitizer, LeakSanitizer and Valgrind's Memcheck, and asks of them.
 * Without the tool, each call does nothing. Hot paths test a copy of os_checker() first. */
#pragma once

#include "os/stack.h"

#include <stddef.h>
#include <stdint.h>

enum checker { NO_CHECKER, ADDRESS_SANITIZER, MEMCHECK };

/* Which tool watches this process's use of memory. */
enum checker os_checker(void);

/* Whether a sanitizer's own code lies in a range. */
bool os_is_sanitizer(uintptr_t start, size_t size);

/* Have any use of a range reported, and allow it again. Both ends are multiples of a word. */
void os_forbid(const void *start, size_t size);
void os_allow(const void *start, size_t size);

/* The same word, which Memcheck takes for initialised whatever it was read from. */
__attribute__((cold)) uintptr_t os_initialised(uintptr_t word);

/* Between these, which nest, Memcheck reports nothing of the calling thread. */
void os_mute_checker(void);
void os_unmute_checker(void);

/* Whatever a range of Loam's own memory refers to is no leak. These take LeakSanitizer's lock, so
 * they are not for a stop. */
void os_add_leak_roots(const void *start, size_t size);
void os_remove_leak_roots(const void *start, size_t size);

/* The same for one allocation, or any other pointer, that only Loam's tables may hold. */
void os_excuse_leak(const void *memory);

/* Where AddressSanitizer keeps the running code's variables instead of on its stack; or NULL. */
void *os_fake_stack(void);

/* If `address` is in a live frame of the fake stack, gives that frame and returns where the real
 * stack ended when it was made. Otherwise returns NULL. */
char *os_fake_frame(void *fake_stack, const void *address, struct extent *frame);
