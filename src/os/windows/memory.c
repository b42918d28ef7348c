/* Pages, arenas, and the record of written pages. */
#include "os/windows/win32.h"

#include <errno.h>
#include <string.h>

#define TIB (1024 * GIB)

size_t os_page_size(void) {
    return SMALLEST_PAGE;
}

void *os_map(size_t size) {
    void *start = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!start) errno = ENOMEM;
    return start;
}

void *os_remap(void *start, size_t old_size, size_t new_size) {
    void *copy = os_map(new_size);
    if (!copy || !start) return copy;
    memcpy(copy, start, min_size(old_size, new_size));
    os_unmap(start, old_size);
    return copy;
}

void os_unmap(void *start, size_t size) {
    if (start && size) VirtualFree(start, 0, MEM_RELEASE);
}

static bool is_blank(const char *page) {
    const uint64_t *words = (const uint64_t *)(const void *)page;
    for (size_t i = 0; i < SMALLEST_PAGE / sizeof *words; i++)
        if (words[i]) return false;
    return true;
}

/* Other threads may be reading the pages, so they cannot be decommitted for a moment. A page that
 * is reset either keeps its contents or becomes zero, so it is cleared first. Unlocking pages that
 * are not locked takes them out of the working set. */
bool os_release(void *start, size_t size) {
    char *low = (char *)round_up((uintptr_t)start, SMALLEST_PAGE);
    char *high = (char *)round_down((uintptr_t)start + size, SMALLEST_PAGE);
    for (size_t part; low < high; low += part) {
        part = min_size((size_t)(high - low), HUGE_PAGE); /* bounds what looking brings in */
        for (char *page = low; page < low + part; page += SMALLEST_PAGE)
            if (!is_blank(page)) memset(page, 0, SMALLEST_PAGE);
        if (!VirtualAlloc(low, part, MEM_RESET, PAGE_READWRITE)) return false;
        VirtualUnlock(low, part);
    }
    return true;
}

/* Large pages need a privilege, and cannot be committed bit by bit. */
void os_set_huge_pages(void *start, size_t size, bool wanted) {
    (void)start, (void)size, (void)wanted;
}

/* Only the choice of huge pages asks, and there are none. */
size_t os_touched_bytes(const void *start, size_t size) {
    (void)start, (void)size;
    return 0;
}

/* ---- Reading what may be unmapped ---- */

struct region region_at(const void *address) {
    enum {
        READABLE = PAGE_READONLY | PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READ |
                   PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY
    };
    MEMORY_BASIC_INFORMATION about;
    if (!VirtualQuery(address, &about, sizeof about))
        return (struct region){(char *)address, (char *)UINTPTR_MAX, NULL, false};
    return (struct region){
        about.BaseAddress, (char *)about.BaseAddress + about.RegionSize, about.AllocationBase,
        about.State == MEM_COMMIT && (about.Protect & READABLE) && !(about.Protect & PAGE_GUARD)};
}

/* GCC has no __try. The copy saves no register, so its handler only has to move it on. */
bool copy_unless_faulting(void *to, const void *from, size_t words);
extern const char copy_has_faulted[];

/* clang-format off */
__asm__(".text\n"
        ".globl copy_unless_faulting, copy_has_faulted\n"
        ".seh_proc copy_unless_faulting\n"
        "copy_unless_faulting:\n"
        ".seh_handler on_fault_in_copy, @except\n"
        ".seh_endprologue\n"
        "    jmp 2f\n"
        "1:  mov (%rdx, %r8, 8), %rax\n"
        "    mov %rax, (%rcx, %r8, 8)\n"
        "2:  sub $1, %r8\n"
        "    jae 1b\n"
        "    mov $1, %eax\n"
        "    ret\n"
        "copy_has_faulted:\n"
        "    xor %eax, %eax\n"
        "    ret\n"
        ".seh_endproc\n");
/* clang-format on */

__attribute__((used)) static EXCEPTION_DISPOSITION
on_fault_in_copy(EXCEPTION_RECORD *fault, void *frame, CONTEXT *context, void *dispatch) {
    (void)fault, (void)frame, (void)dispatch;
    context->Rip = (uintptr_t)copy_has_faulted;
    return ExceptionContinueExecution;
}

/* Asking first spares the guard pages of stacks, which a read would disarm, and the program's own
 * exception handlers. A fault is left only for memory that goes meanwhile. */
bool peek_within(struct region *known, void *to, const void *from, size_t size) {
    if ((uintptr_t)from + size < (uintptr_t)from) return false;
    for (const char *at = from; at < (const char *)from + size; at = known->high) {
        if (at < known->low || at >= known->high) *known = region_at(at);
        if (!known->readable) return false;
    }
    return copy_unless_faulting(to, from, size / sizeof(uintptr_t));
}

bool os_peek(void *to, const void *from, size_t size) {
    return peek_within(&(struct region){0}, to, from, size);
}

bool os_peek_strictly(void *to, const void *from, size_t size) {
    return os_peek(to, from, size);
}

/* ---- Arenas. A reservation counts against no limit, so a claim is one too. ---- */

/* Writes can be watched only in a range that was reserved for it. */
static bool reserve(struct arena *arena, char *place, size_t size) {
    char *start = VirtualAlloc(place, size + HUGE_PAGE,
                               MEM_RESERVE | MEM_WRITE_WATCH | MEM_TOP_DOWN, PAGE_READWRITE);
    *arena = (struct arena){(char *)round_up((uintptr_t)start, HUGE_PAGE), size, true};
    return start != NULL;
}

/* Conservative scanning should not take common words for addresses. So neither half of an address
 * is a small integer, and its fifth byte is no ASCII. */
bool arena_claim(struct arena *arena, size_t size) {
    enum { ATTEMPTS = 4 };
    uint64_t random = os_now() ^ (uintptr_t)arena;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        random = (random ^ random >> 29) * UINT64_C(0x9e3779b97f4a7c15);
        uintptr_t place = (48 + (random >> 58)) * TIB + ((uintptr_t)0xc0 << 32) + GIB;
        if (reserve(arena, (char *)place + (random >> 32) % 1024 * HUGE_PAGE, size)) return true;
    }
    return false;
}

bool arena_reserve(struct arena *arena, size_t size) {
    return reserve(arena, NULL, size);
}

bool arena_commit(const struct arena *arena, char *start, size_t size, bool executable) {
    (void)arena;
    return !size || VirtualAlloc(start, size, MEM_COMMIT,
                                 executable ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE);
}

void arena_decommit(const struct arena *arena, char *start, size_t size) {
    (void)arena;
    if (size) VirtualFree(start, size, MEM_DECOMMIT);
}

void arena_close(struct arena *arena) {
    if (arena->start) VirtualFree(region_at(arena->start).allocation, 0, MEM_RELEASE);
    arena->start = NULL;
}

/* ---- Written pages. The system has kept the record since the arena was reserved. ---- */

bool os_record_open(struct write_record *record, char *start, size_t size) {
    ULONG_PTR count = 1;
    DWORD page;
    (void)size;
    record->start = start;
    return GetWriteWatch(0, start, SMALLEST_PAGE, record->pages, &count, &page) == 0;
}

void os_record_close(struct write_record *record) {
    record->start = NULL;
}

void os_record_after_fork(struct write_record *record) {
    (void)record;
}

bool os_each_written(struct write_record *record, size_t size,
                     void (*report)(void *arg, char *start, char *end), void *arg) {
    const size_t most = sizeof record->pages / sizeof *record->pages;
    struct extent run = {0};
    ULONG_PTR count = most;
    for (char *from = record->start, *end = from + size; from < end && count == most;
         from = run.high) {
        DWORD page;
        if (GetWriteWatch(0, from, (size_t)(end - from), record->pages, &count, &page) != 0)
            return false;
        for (size_t i = 0; i < count; i++) {
            if (record->pages[i] != run.high) {
                if (run.low) report(arg, run.low, run.high);
                run.low = record->pages[i];
            }
            run.high = (char *)record->pages[i] + page;
        }
    }
    if (run.low) report(arg, run.low, run.high);
    return true;
}

void os_protect(struct write_record *record, char *start, char *end) {
    char *low = (char *)round_up((uintptr_t)start, SMALLEST_PAGE);
    char *high = (char *)round_down((uintptr_t)end, SMALLEST_PAGE);
    (void)record;
    if (low < high) ResetWriteWatch(low, (size_t)(high - low));
}

/* The system keeps no record for memory that was not reserved with one. */
bool os_record_is_reliable(struct write_record *record) {
    (void)record;
    return false;
}

bool os_record_add(struct write_record *record, struct extent pages, bool is_static) {
    (void)record, (void)pages, (void)is_static;
    return false;
}

bool os_take_written(struct write_record *record, struct extent pages, range_fn *report,
                     void *arg) {
    (void)record, (void)pages, (void)report, (void)arg;
    return false;
}
