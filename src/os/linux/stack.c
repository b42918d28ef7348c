/* Finds the extent of stacks. Without /proc or a free descriptor an answer takes longer and covers
 * more, but never less, and never memory that cannot be read. */
#include "os/linux/linux.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGES_AT_ONCE = 64 };

/* No frame has so much blank memory in it: that would be 32 whole stacks of the usual size. */
#define LONGEST_BLANK (256 * MIB)

/* How far a stack that has overflowed may have got into its guard, as the kernel reckons it. */
#define LONGEST_GUARD MIB

/* Mappings that adjoin, from the one that holds `address`. */
struct span {
    uintptr_t address, end;
    bool complete;
    bool has_file; /* so a page may hold data though the process has no entry for it */
};

/* A window on the kernel's table of the process's pages. */
struct pagemap {
    int file;
    uintptr_t first, count; /* in pages */
    uint64_t entries[PAGES_AT_ONCE];
};

enum page_state { UNTOUCHED, TOUCHED, UNKNOWN };

static uintptr_t main_stack_top(void) {
    return round_up(libc_stack_start() + 1, os_page_size());
}

struct extent os_main_stack(void) {
    uintptr_t top = main_stack_top();
    struct rlimit limit;
    size_t size = getrlimit(RLIMIT_STACK, &limit) == 0 ? limit.rlim_cur : 8 * MIB;
    if (size == RLIM_INFINITY) size = 4 * GIB;
    /* A limit that was raised after exec may reach into other mappings. These are the highest. */
    const uintptr_t others[] = {getauxval(AT_BASE), getauxval(AT_SYSINFO_EHDR), getauxval(AT_PHDR)};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (others[i] < top && size > top - others[i]) size = (top - others[i]) / 2;
    return (struct extent){(char *)(top - round_down(size, os_page_size())), (char *)top};
}

bool os_pthread_stack(struct extent *stack) {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
    void *low;
    size_t size;
    bool found = pthread_attr_getstack(&attributes, &low, &size) == 0;
    pthread_attr_destroy(&attributes);
    if (found) *stack = (struct extent){low, (char *)low + size};
    return found;
}

bool os_own_stack(struct extent *stack) {
    if (!os_is_initial_thread()) return os_pthread_stack(stack);
    *stack = os_main_stack();
    return true;
}

/* Unlike a read, this does not make the main stack grow. With MS_ASYNC it only checks the range. */
static bool is_mapped(uintptr_t low, uintptr_t high) {
    return syscall(SYS_msync, low, high - low, (long)MS_ASYNC) == 0 || errno != ENOMEM;
}

/* Where the main stack ends for now, or `low` if the kernel does not say. */
static uintptr_t lowest_mapped(uintptr_t low, uintptr_t high) {
    size_t page = os_page_size();
    if (!is_mapped(high - page, high)) return low; /* a filter is answering */
    while (low < high) {
        uintptr_t middle = round_down(low + (high - low) / 2, page);
        if (is_mapped(middle, high))
            high = middle;
        else
            low = middle + page;
    }
    return high;
}

static int open_pagemap(void) {
    return os_open("/proc/thread-self/pagemap");
}

/* A page has been touched if it is in memory or in swap. A guard region counts as swapped. */
static enum page_state state_of(struct pagemap *map, uintptr_t address) {
    const uint64_t present_or_swapped = (uint64_t)3 << 62;
    uintptr_t number = address / os_page_size();
    if (map->file >= 0 && number - map->first >= map->count) {
        long size = syscall(SYS_pread64, map->file, map->entries, sizeof map->entries,
                            number * sizeof *map->entries);
        map->first = number;
        map->count = size > 0 ? (size_t)size / sizeof *map->entries : 0;
    }
    if (number - map->first >= map->count) return UNKNOWN;
    return map->entries[number - map->first] & present_or_swapped ? TOUCHED : UNTOUCHED;
}

static NOINLINE uintptr_t lowest_touched(uintptr_t low, uintptr_t high) {
    struct pagemap map = {.file = open_pagemap()};
    while (low < high && state_of(&map, low) == UNTOUCHED) low += os_page_size();
    os_close(map.file);
    return low;
}

size_t os_touched_bytes(const void *start, size_t size) {
    struct pagemap map = {.file = open_pagemap()};
    size_t page = os_page_size(), touched = 0;
    for (size_t offset = 0; offset < size; offset += page)
        if (state_of(&map, (uintptr_t)start + offset) == TOUCHED) touched += page;
    os_close(map.file);
    return touched;
}

char *os_stack_low_water(struct extent stack) {
    size_t page = os_page_size();
    uintptr_t bottom = (uintptr_t)stack.low;
    uintptr_t high = round_up((uintptr_t)stack.high, page);
    bool grows = (uintptr_t)stack.high == main_stack_top();
    if (grows) bottom = lowest_mapped(min_size(bottom, (uintptr_t)os_main_stack().low), high);
    uintptr_t low = lowest_touched(round_down(bottom, page), high);

    /* Some runtimes put guard pages inside the stack that they were given. */
    while (high > low && os_can_read(high - page)) high -= page;
    return (char *)min_size(max_size(high, bottom), (uintptr_t)stack.high);
}

struct extent os_active_signal_stack(void) {
    stack_t current;
    if (sigaltstack(NULL, &current) != 0 || !(current.ss_flags & SS_ONSTACK))
        return (struct extent){0};
    return (struct extent){current.ss_sp, (char *)current.ss_sp + current.ss_size};
}

/* Takes in the next mapping up, and returns whether to go on. A file's pages, or the kernel's, are
 * no part of a stack that began elsewhere, and reading them may raise SIGBUS. */
static bool extend(struct span *span, const struct mapping_query *mapping) {
    if (mapping->end <= max_size(span->address, span->end)) return true;
    bool joins = span->end ? mapping->start <= span->end && !mapping->inode &&
                                 (mapping->flags & MAPPING_WRITABLE)
                           : mapping->start <= span->address;
    span->complete = !joins || !(mapping->flags & MAPPING_READABLE);
    if (span->complete) return false;
    span->end = mapping->end;
    span->has_file |= mapping->inode != 0;
    return true;
}

static void query_mappings(int maps, struct span *span) {
    const uint64_t covering_or_next = 0x10;
    struct mapping_query query;
    do {
        query = (struct mapping_query){.size = sizeof query,
                                       .query_flags = covering_or_next,
                                       .address = max_size(span->address, span->end)};
        if (syscall(SYS_ioctl, maps, QUERY_MAPPING, &query) != 0) {
            span->complete = errno == ENOENT;
            return;
        }
    } while (extend(span, &query));
}

/* A line is "start-end rwxp offset device inode name". */
static bool parse_mapping(void *span, char *line) {
    char *fields[5];
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (!(fields[i] = strsep(&line, " "))) return false;
    char *dash;
    struct mapping_query mapping = {.start = strtoul(fields[0], &dash, 16)};
    mapping.end = strtoul(dash + 1, NULL, 16);
    if (strchr(fields[1], 'r')) mapping.flags |= MAPPING_READABLE;
    if (strchr(fields[1], 'w')) mapping.flags |= MAPPING_WRITABLE;
    mapping.inode = strtoul(fields[4], NULL, 10);
    return extend(span, &mapping);
}

static NOINLINE struct span span_at(const void *address) {
    struct span span = {.address = (uintptr_t)address};
    int maps = os_open("/proc/self/maps");
    if (maps >= 0) query_mappings(maps, &span);
    os_close(maps);
    if (!span.complete) os_each_line("/proc/self/maps", parse_mapping, &span);
    return span;
}

__attribute__((no_sanitize("address", "thread"))) static bool is_zero(uintptr_t page) {
    const volatile uintptr_t *word = (const void *)page,
                             *end = word + os_page_size() / sizeof *word;
    while (word < end && !*word) word++;
    return word == end;
}

void os_each_used_range(char *in_use, char *guess, range_fn *report, void *arg) {
    size_t page = os_page_size();
    uintptr_t start = (uintptr_t)in_use, at = round_down(start, page);
    for (; !os_can_read(at); start = at += page)
        if (at > (uintptr_t)in_use + LONGEST_GUARD) return;

    struct span span = span_at((char *)start);
    char *top = span.complete ? (char *)span.end : (char *)round_down(UINTPTR_MAX, page);
    top = os_first_owned((char *)start, guess > (char *)start && guess < top ? guess : top);

    struct pagemap map = {.file = span.has_file ? -1 : open_pagemap()};
    for (size_t blank = 0; at < (uintptr_t)top && blank < LONGEST_BLANK; at += page) {
        enum page_state state = state_of(&map, at);
        if (state != UNTOUCHED && !os_can_read(at)) break;
        if (state == UNTOUCHED || is_zero(at)) {
            if (start < at) report(arg, (char *)start, (char *)at);
            start = at + page;
            blank += page;
        } else {
            blank = 0;
        }
    }
    os_close(map.file);
    at = min_size(at, (uintptr_t)top);
    if (start < at) report(arg, (char *)start, (char *)at);
}
