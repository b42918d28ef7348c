/* tests/faults/refusal.h for Windows. A call into a DLL goes through a pointer, which the linker
 * replaces. The atomics only count, and are read once the threads have met, so they order nothing.
 */
#include "faults/refusal.h"

#include "os/windows/win32.h"

#include <errno.h>

static size_t requests, first_refused = SIZE_MAX, last_refused;
static struct holdings held;
static bool libraries_refused;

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

void refuse_libraries(bool refused) {
    POKE(libraries_refused, refused);
}

struct holdings holdings(void) {
    return (struct holdings){PEEK(held.mapped_bytes), PEEK(held.allocations)};
}

static bool refuses(void) {
    size_t request = __atomic_fetch_add(&requests, 1, __ATOMIC_RELAXED);
    if (request < PEEK(first_refused) || request > PEEK(last_refused)) return false;
    errno = ENOMEM;
    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return true;
}

#define REPLACE(type, name, ...)                                                                   \
    extern __typeof__(name) *real_##name __asm__("__real___imp_" #name);                           \
    static type replace_##name(__VA_ARGS__);                                                       \
    __typeof__(name) *pointer_##name __asm__("__wrap___imp_" #name) = replace_##name;              \
    static type replace_##name(__VA_ARGS__)

#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

/* A reservation is released whole, with no size, so each counts as a page. */
REPLACE(void *, VirtualAlloc, void *at, SIZE_T size, DWORD type, DWORD protection) {
    void *start = refuses() ? NULL : real_VirtualAlloc(at, size, type, protection);
    if (start && (type & MEM_RESERVE))
        __atomic_fetch_add(&held.mapped_bytes, SMALLEST_PAGE, __ATOMIC_RELAXED);
    return start;
}

REPLACE(BOOL, VirtualFree, void *start, SIZE_T size, DWORD type) {
    BOOL freed = real_VirtualFree(start, size, type);
    if (freed && type == MEM_RELEASE)
        __atomic_fetch_sub(&held.mapped_bytes, SMALLEST_PAGE, __ATOMIC_RELAXED);
    return freed;
}

REPLACE(HANDLE, CreateThread, SECURITY_ATTRIBUTES *attributes, SIZE_T size,
        LPTHREAD_START_ROUTINE fn, void *arg, DWORD flags, DWORD *id) {
    return refuses() ? NULL : real_CreateThread(attributes, size, fn, arg, flags, id);
}

/* The test makes thousands of heaps, and Wine takes time for each page that is reserved. */
REPLACE(BOOL, GlobalMemoryStatusEx, MEMORYSTATUSEX *status) {
    status->ullTotalPhys = status->ullTotalPageFile = 256 * MIB;
    return TRUE;
}

static void *counted(void *memory) {
    if (memory) __atomic_fetch_add(&held.allocations, 1, __ATOMIC_RELAXED);
    return memory;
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

WRAP(bool, os_hold_segments, struct segments *segments, const bool *lent, void (*fn)(void *),
     void *arg) {
    return !PEEK(libraries_refused) && real_os_hold_segments(segments, lent, fn, arg);
}
