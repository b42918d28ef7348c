/* MinGW's compilers have no sanitizer that the port has been run with, and Valgrind has no Windows.
 */
#include "os/os.h"

enum checker os_checker(void) {
    return NO_CHECKER;
}

bool os_is_sanitizer(uintptr_t start, size_t size) {
    (void)start, (void)size;
    return false;
}

void os_forbid(const void *start, size_t size) {
    (void)start, (void)size;
}

void os_allow(const void *start, size_t size) {
    (void)start, (void)size;
}

uintptr_t os_initialised(uintptr_t word) {
    return word;
}

void os_mute_checker(void) {}

void os_unmute_checker(void) {}

void os_add_leak_roots(const void *start, size_t size) {
    (void)start, (void)size;
}

void os_remove_leak_roots(const void *start, size_t size) {
    (void)start, (void)size;
}

void os_excuse_leak(const void *memory) {
    (void)memory;
}

void *os_fake_stack(void) {
    return NULL;
}

char *os_fake_frame(void *fake_stack, const void *address, struct extent *frame) {
    (void)fake_stack, (void)address, (void)frame;
    return NULL;
}
