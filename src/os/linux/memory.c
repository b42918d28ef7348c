#include "os/linux/linux.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

size_t os_page_size(void) {
    return (size_t)getpagesize();
}

static void *map(void *hint, size_t size, int protection) {
    void *start = mmap(hint, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static int usable(bool executable) {
    return PROT_READ | PROT_WRITE | (executable ? PROT_EXEC : 0);
}

void *os_map(size_t size) {
    void *start = map(NULL, size, usable(false));
    os_own(start);
    return start;
}

/* Not with MAP_FIXED_NOREPLACE: ThreadSanitizer turns an address that it dislikes into zero, and
 * would leave the flag. */
bool os_map_at(void *start, size_t size, bool executable) {
    void *mapped = map(start, size, usable(executable));
    if (mapped != start) os_unmap(mapped, size);
    return mapped == start;
}

/* ThreadSanitizer does not see mremap(), and takes the next use of the old addresses for a race. */
static void *remap_by_copying(void *start, size_t old_size, size_t new_size) {
    void *copy = os_map(new_size);
    if (!copy) return NULL;
    memcpy(copy, start, min_size(old_size, new_size));
    os_unmap(start, old_size);
    return copy;
}

void *os_remap(void *start, size_t old_size, size_t new_size) {
    if (!start) return os_map(new_size);
    if (LOAM_SANITIZED) return remap_by_copying(start, old_size, new_size);
    os_disown(start);
    void *moved = mremap(start, old_size, new_size, MREMAP_MAYMOVE);
    os_own(moved == MAP_FAILED ? start : moved);
    return moved == MAP_FAILED ? NULL : moved;
}

void os_unmap(void *start, size_t size) {
    if (!start || !size) return;
    os_disown(start);
    munmap(start, size);
}

void *os_reserve(size_t size) {
    char *start = map(NULL, size + HUGE_PAGE, PROT_NONE);
    if (!start) return NULL;
    size_t lead = round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    os_unmap(start, lead);
    os_unmap(start + lead + size, HUGE_PAGE - lead);
    os_own(start + lead);
    return start + lead;
}

bool os_commit(void *start, size_t size, bool executable) {
    return mprotect(start, size, usable(executable)) == 0;
}

void os_decommit(void *start, size_t size) {
    os_release(start, size);
    mprotect(start, size, PROT_NONE);
}

/* Applies advice to the whole pages within a range. */
static bool advise(void *start, size_t size, int advice) {
    uintptr_t low = round_up((uintptr_t)start, os_page_size());
    uintptr_t high = round_down((uintptr_t)start + size, os_page_size());
    return low >= high || madvise((void *)low, high - low, advice) == 0;
}

bool os_release(void *start, size_t size) {
    return advise(start, size, MADV_DONTNEED);
}

void os_set_huge_pages(void *start, size_t size, bool wanted) {
    advise(start, size, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}
