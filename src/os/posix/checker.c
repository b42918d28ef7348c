/* The sanitizers are reached by weak references, so one build of Loam serves programs with and
 * without them. Valgrind's requests are instructions that do nothing outside it. */
#include "os/os.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_NOACCESS(start, size) 0
#define VALGRIND_MAKE_MEM_DEFINED(start, size) ((void)(start), 0)
#define VALGRIND_DISABLE_ERROR_REPORTING
#define VALGRIND_ENABLE_ERROR_REPORTING
#endif

#define WEAK __attribute__((weak, visibility("default")))
WEAK void __asan_poison_memory_region(const volatile void *start, size_t size);
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t size);
WEAK void *__asan_get_current_fake_stack(void);
WEAK void *__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **low, void **high);
WEAK void __sanitizer_set_death_callback(void (*callback)(void)); /* they all have it */
WEAK void __lsan_register_root_region(const void *start, size_t size);
WEAK void __lsan_unregister_root_region(const void *start, size_t size);
WEAK void __lsan_ignore_object(const void *memory);

enum checker os_checker(void) {
    if (__asan_poison_memory_region) return ADDRESS_SANITIZER;
    /* Valgrind's profilers do not answer this, and so measure Loam as it normally runs. */
    char byte = 0;
    return VALGRIND_MAKE_MEM_DEFINED(&byte, sizeof byte) ? MEMCHECK : NO_CHECKER;
}

bool os_is_sanitizer(uintptr_t start, size_t size) {
    return __sanitizer_set_death_callback &&
           (uintptr_t)__sanitizer_set_death_callback - start < size;
}

void os_forbid(const void *start, size_t size) {
    if (__asan_poison_memory_region) __asan_poison_memory_region(start, size);
    (void)VALGRIND_MAKE_MEM_NOACCESS(start, size);
}

void os_allow(const void *start, size_t size) {
    if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(start, size);
    (void)VALGRIND_MAKE_MEM_DEFINED(start, size);
}

uintptr_t os_initialised(uintptr_t word) {
    (void)VALGRIND_MAKE_MEM_DEFINED(&word, sizeof word);
    return word;
}

void os_mute_checker(void) {
    VALGRIND_DISABLE_ERROR_REPORTING;
}

void os_unmute_checker(void) {
    VALGRIND_ENABLE_ERROR_REPORTING;
}

void os_add_leak_roots(const void *start, size_t size) {
    if (__lsan_register_root_region) __lsan_register_root_region(start, size);
}

void os_remove_leak_roots(const void *start, size_t size) {
    if (__lsan_unregister_root_region) __lsan_unregister_root_region(start, size);
}

void os_excuse_leak(const void *memory) {
    if (__lsan_ignore_object && memory) __lsan_ignore_object(memory);
}

void *os_fake_stack(void) {
    return __asan_get_current_fake_stack ? __asan_get_current_fake_stack() : NULL;
}

char *os_fake_frame(void *fake_stack, const void *address, struct extent *frame) {
    if (!fake_stack) return NULL;
    return __asan_addr_is_in_fake_stack(fake_stack, (void *)address, (void **)&frame->low,
                                        (void **)&frame->high);
}
