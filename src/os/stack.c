/* Finds the extent of stacks. Without /proc or a free descriptor an answer takes longer and covers
 * more, but never less, and never memory that cannot be read. */
#include "os/stack.h"

#include "os/memory.h"
#include "os/probe.h"
#include "os/tls.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The stack pointer with which the program started. */
extern void *initial_stack_pointer __asm__("__libc_stack_end");

enum { PAGES_AT_ONCE = 256 };

/* Linux 6.11's struct procmap_query. */
struct mapping_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint64_t unused[4];
};
#define QUERY_MAPPING _IOWR('f', 17, struct mapping_query)
enum { MAPPING_READABLE = 1, MAPPING_WRITABLE = 2 };

/* Mappings that adjoin, from the one that holds `address`. */
struct span {
    uintptr_t address, end;
    bool complete;
};

static uintptr_t main_stack_top(void) {
    return round_up((uintptr_t)initial_stack_pointer + 1, os_page_size());
}

static struct extent main_stack(void) {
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

bool os_own_stack(struct extent *stack) {
    if (os_is_initial_thread()) {
        *stack = main_stack();
        return true;
    }
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
    void *low;
    size_t size;
    bool found = pthread_attr_getstack(&attributes, &low, &size) == 0;
    pthread_attr_destroy(&attributes);
    if (found) *stack = (struct extent){low, (char *)low + size};
    return found;
}

/* Where the main stack ends for now. Unlike a read, mincore() does not make it grow. */
static uintptr_t lowest_mapped(uintptr_t low, uintptr_t high) {
    unsigned char resident[PAGES_AT_ONCE];
    for (size_t pages = PAGES_AT_ONCE; pages && high > low;) {
        size_t size = min_size(pages * os_page_size(), high - low);
        if (syscall(SYS_mincore, high - size, size, resident) == 0)
            high -= size;
        else
            pages /= 2;
    }
    return high;
}

/* The first page that is in memory or in swap, or `low` if the kernel does not say. */
static uintptr_t lowest_touched(int pagemap, uintptr_t low, uintptr_t high) {
    const uint64_t present_or_swapped = (uint64_t)3 << 62;
    uint64_t entries[PAGES_AT_ONCE];
    size_t page = os_page_size();
    for (uintptr_t at = low; at < high;) {
        size_t count = min_size(PAGES_AT_ONCE, (high - at) / page);
        size_t size = count * sizeof *entries;
        if (syscall(SYS_pread64, pagemap, entries, size, at / page * sizeof *entries) != (long)size)
            break;
        for (size_t i = 0; i < count; i++, at += page)
            if (entries[i] & present_or_swapped) return at;
    }
    return low;
}

static bool can_read(uintptr_t page) {
    uintptr_t word;
    return os_peek(&word, (const void *)page, sizeof word);
}

char *os_stack_low_water(struct extent stack) {
    size_t page = os_page_size();
    uintptr_t bottom = (uintptr_t)stack.low;
    uintptr_t high = round_up((uintptr_t)stack.high, page);
    bool grows = (uintptr_t)stack.high == main_stack_top();
    if (grows) bottom = lowest_mapped(min_size(bottom, (uintptr_t)main_stack().low), high);

    uintptr_t low = round_down(bottom, page);
    int pagemap = os_open("/proc/thread-self/pagemap");
    if (pagemap >= 0) low = lowest_touched(pagemap, low, high);
    os_close(pagemap);

    /* Some runtimes put guard pages inside the stack that they were given. */
    while (high > low && can_read(high - page)) high -= page;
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
    if (!span->complete) span->end = mapping->end;
    return !span->complete;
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

char *os_mapping_end(const void *address) {
    struct span span = {.address = (uintptr_t)address};
    int maps = os_open("/proc/self/maps");
    if (maps >= 0) query_mappings(maps, &span);
    os_close(maps);
    if (!span.complete) os_each_line("/proc/self/maps", parse_mapping, &span);
    if (span.complete) return (char *)span.end;

    uintptr_t end = max_size(span.end, round_down(span.address, os_page_size()));
    while (can_read(end)) end += os_page_size();
    return end > span.address ? (char *)end : NULL;
}
