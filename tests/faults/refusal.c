/* The atomics here only count, and are read once the threads have met, so they order nothing. */
#include "refusal.h"

#include "os/os.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>

static size_t requests, first_refused = SIZE_MAX, last_refused;
static struct holdings held;

void refuse_after(size_t granted, bool for_good) {
    POKE(requests, 0);
    POKE(last_refused, for_good ? SIZE_MAX : granted);
    POKE(first_refused, granted);
}

bool relent(void) {
    size_t first = PEEK(first_refused);
    POKE(first_refused, SIZE_MAX);
    return PEEK(requests) > first;
}

struct holdings holdings(void) {
    return (struct holdings){PEEK(held.mapped_bytes), PEEK(held.allocations)};
}

static bool refuses(void) {
    size_t request = __atomic_fetch_add(&requests, 1, __ATOMIC_RELAXED);
    if (request < PEEK(first_refused) || request > PEEK(last_refused)) return false;
    errno = ENOMEM;
    return true;
}

static void count_mapped(size_t before, size_t after) {
    size_t change = round_up(after, os_page_size()) - round_up(before, os_page_size());
    __atomic_fetch_add(&held.mapped_bytes, change, __ATOMIC_RELAXED);
}

static void *counted(void *memory) {
    if (memory) __atomic_fetch_add(&held.allocations, 1, __ATOMIC_RELAXED);
    return memory;
}

/* Declares real_NAME, and starts the definition of what stands in for it. */
#define WRAP(type, name, ...)                                                                      \
    __typeof__(name) real_##name __asm__("__real_" #name);                                         \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

WRAP(void *, mmap, void *at, size_t size, int protection, int flags, int file, off_t offset) {
    void *start = refuses() ? MAP_FAILED : real_mmap(at, size, protection, flags, file, offset);
    if (start != MAP_FAILED && (flags & MAP_ANONYMOUS)) count_mapped(0, size);
    return start;
}

WRAP(void *, mremap, void *at, size_t old_size, size_t size, int flags) {
    void *start = refuses() ? MAP_FAILED : real_mremap(at, old_size, size, flags);
    if (start != MAP_FAILED) count_mapped(old_size, size);
    return start;
}

WRAP(int, munmap, void *start, size_t size) {
    count_mapped(size, 0);
    return real_munmap(start, size);
}

WRAP(int, mprotect, void *start, size_t size, int protection) {
    return refuses() ? -1 : real_mprotect(start, size, protection);
}

WRAP(void *, malloc, size_t size) {
    return refuses() ? NULL : counted(real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
    return refuses() ? NULL : counted(real_calloc(count, size));
}

WRAP(void, free, void *memory) {
    if (memory) __atomic_fetch_sub(&held.allocations, 1, __ATOMIC_RELAXED);
    real_free(memory);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*fn)(void *),
     void *arg) {
    return refuses() ? EAGAIN : real_pthread_create(thread, attributes, fn, arg);
}

/* It calls malloc() from inside the C library, out of the linker's reach. A sanitizer that is
 * linked in calls it too, and cannot do without. */
WRAP(int, pthread_getattr_np, pthread_t thread, pthread_attr_t *attributes) {
    return !LOAM_SANITIZED && refuses() ? ENOMEM : real_pthread_getattr_np(thread, attributes);
}

static bool libraries_refused;

void refuse_libraries(bool refused) {
    POKE(libraries_refused, refused);
}

WRAP(int, dl_iterate_phdr, int (*each)(struct dl_phdr_info *, size_t, void *), void *arg) {
    return PEEK(libraries_refused) ? 0 : real_dl_iterate_phdr(each, arg);
}
