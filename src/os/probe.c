/* Looks at memory and at the kernel's files. Calls go through syscall(), because libc's wrappers
 * are cancellation points, and sanitizers put locks and checks in them. */
#include "os/probe.h"

#include "os/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Asked to move no waiters, the kernel does nothing but read the word. */
static bool is_readable(uintptr_t word) {
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, word, 0L) >= 0 ||
           errno != EFAULT;
}

/* For qemu-user and sandboxes, which refuse process_vm_readv(). This is second best, since a thread
 * that still runs could unmap a page between the check and the copy. */
__attribute__((no_sanitize("address", "thread"))) static bool
check_and_copy(uintptr_t *to, const volatile uintptr_t *from, size_t words) {
    for (size_t i = 0; i < words; i++) {
        uintptr_t address = (uintptr_t)&from[i];
        if ((i == 0 || address % SMALLEST_PAGE == 0) && !is_readable(address)) return false;
        to[i] = from[i];
    }
    return true;
}

bool os_peek(void *to, const void *from, size_t size) {
    struct iovec local = {to, size};
    struct iovec remote = {(void *)(uintptr_t)from, size};
    /* The process's id would stop working once its first thread had exited. */
    long copied = syscall(SYS_process_vm_readv, (long)gettid(), &local, 1L, &remote, 1L, 0L);
    if (copied >= 0 || errno == EFAULT) return copied == (long)size;
    return check_and_copy(to, from, size / sizeof(uintptr_t));
}

int os_open(const char *path) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

void os_close(int descriptor) {
    if (descriptor >= 0) syscall(SYS_close, descriptor);
}

static void visit_lines(int file, bool (*visit)(void *arg, char *line), void *arg) {
    char text[SMALLEST_PAGE];
    size_t held = 0;
    bool cut = false; /* the text begins with the rest of a line that was too long */
    long got;
    while ((got = syscall(SYS_read, file, text + held, sizeof text - 1 - held)) > 0) {
        char *line = text;
        char *end = text + held + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            if (!cut && !visit(arg, line)) return;
            cut = false;
        }
        held = (size_t)(end - line);
        memmove(text, line, held);
        text[held] = '\0';
        if (held == sizeof text - 1) {
            if (!cut && !visit(arg, text)) return;
            cut = true;
            held = 0;
        }
    }
    if (got == 0 && held && !cut) visit(arg, text);
}

void os_each_line(const char *path, bool (*visit)(void *arg, char *line), void *arg) {
    int file = os_open(path);
    if (file < 0) return;
    visit_lines(file, visit, arg);
    os_close(file);
}
