/* Looks at memory and at the kernel's files. Calls go through syscall(), because libc's wrappers
 * are cancellation points, and sanitizers put locks and checks in them. */
#include "os/linux/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum answer { NO, YES, REFUSED };

/* Asked to move no waiters, the kernel does nothing but read the word. */
static enum answer ask_futex(uintptr_t word) {
    enum { COMPARE_AND_REQUEUE_PRIVATE = 132 };
    if (syscall(SYS_futex, word, COMPARE_AND_REQUEUE_PRIVATE, 0L, 0L, word, 0L) >= 0) return YES;
    return errno == EAGAIN ? YES : errno == EFAULT ? NO : REFUSED;
}

static enum answer ask_to_copy(void *to, const void *from, size_t size) {
    struct iovec local = {to, size};
    struct iovec remote = {(void *)(uintptr_t)from, size};
    /* The process's id would stop working once its first thread had exited. */
    long copied = syscall(SYS_process_vm_readv, (long)gettid(), &local, 1L, &remote, 1L, 0L);
    return copied == (long)size ? YES : copied >= 0 || errno == EFAULT ? NO : REFUSED;
}

bool os_can_read(uintptr_t address) {
    uintptr_t word;
    enum answer answer = ask_futex(address);
    return (answer == REFUSED ? ask_to_copy(&word, (void *)address, sizeof word) : answer) != NO;
}

/* For qemu-user and sandboxes, which refuse process_vm_readv(). This is second best, since a thread
 * that still runs could unmap a page between the check and the copy. */
__attribute__((no_sanitize("address", "thread"))) static bool
check_and_copy(uintptr_t *to, const volatile uintptr_t *from, size_t words) {
    for (size_t i = 0; i < words; i++) {
        uintptr_t address = (uintptr_t)&from[i];
        if ((i == 0 || address % SMALLEST_PAGE == 0) && ask_futex(address) == NO) return false;
        to[i] = from[i];
    }
    return true;
}

bool os_peek(void *to, const void *from, size_t size) {
    enum answer answer = ask_to_copy(to, from, size);
    return answer == REFUSED ? check_and_copy(to, from, size / sizeof(uintptr_t)) : answer == YES;
}

bool os_peek_strictly(void *to, const void *from, size_t size) {
    return ask_to_copy(to, from, size) == YES;
}

int os_open(const char *path) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

void os_close(int descriptor) {
    if (descriptor >= 0) syscall(SYS_close, descriptor);
}

/* The text is on the stack until a line is too long for that. Returns the page that it moved to. */
static char *visit_lines(int file, bool (*visit)(void *arg, char *line), void *arg) {
    char small[512], *text = small, *page = NULL;
    size_t room = sizeof small - 1, held = 0;
    bool cut = false; /* the text begins with the rest of a line that was too long */
    long got;
    while ((got = syscall(SYS_read, file, text + held, room - held)) > 0) {
        char *line = text;
        char *end = text + held + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            if (!cut && !visit(arg, line)) return page;
            cut = false;
        }
        held = (size_t)(end - line);
        if (held == room && !page && (page = os_map(SMALLEST_PAGE))) {
            text = page;
            room = SMALLEST_PAGE - 1;
        }
        memmove(text, line, held);
        text[held] = '\0';
        if (held == room) {
            if (!cut && !visit(arg, text)) return page;
            cut = true;
            held = 0;
        }
    }
    if (got == 0 && held && !cut) visit(arg, text);
    return page;
}

void os_each_line(const char *path, bool (*visit)(void *arg, char *line), void *arg) {
    int file = os_open(path);
    if (file < 0) return;
    os_unmap(visit_lines(file, visit, arg), SMALLEST_PAGE);
    os_close(file);
}
