/* The files that Loam writes, and its messages. */
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static struct timespec began;

__attribute__((constructor(101))) static void note_beginning(void) {
    clock_gettime(CLOCK_REALTIME, &began);
}

int os_open_output(const char *name, enum file_mode mode) {
    static const int flags[] = {
        [FILE_KEPT] = O_RDWR | O_APPEND | O_CREAT, /* os_keep_claim() needs to read */
        [FILE_NEW] = O_RDWR | O_APPEND | O_CREAT | O_EXCL,
        [FILE_EMPTIED] = O_WRONLY | O_CREAT | O_TRUNC,
        [FILE_LOG] = O_WRONLY | O_APPEND | O_CREAT,
        [FILE_AGAIN] = O_WRONLY | O_APPEND | O_NONBLOCK,
        [FILE_EXISTING] = O_WRONLY | O_APPEND | O_NOFOLLOW,
    };
    return open(name, flags[mode] | O_CLOEXEC | O_NOCTTY, mode == FILE_LOG ? 0644 : 0666);
}

bool os_write(int file, const void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        ssize_t written = write(file, (const char *)bytes + done, count - done);
        if (written == 0) errno = EIO;
        if (written <= 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

bool os_close_output(int file) {
    return close(file) == 0;
}

bool os_identify_file(int file, struct file_identity *identity) {
    struct stat status;
    if (fstat(file, &status) != 0) return false;
    *identity = (struct file_identity){status.st_dev, status.st_ino};
    return true;
}

char *os_printed_text(void (*print)(FILE *out, void *arg), void *arg) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) return NULL;
    print(out, arg);
    fclose(out);
    return text;
}

static bool is_recent(struct timespec time) {
    return time.tv_sec > began.tv_sec ||
           (time.tv_sec == began.tv_sec && time.tv_nsec > began.tv_nsec);
}

int os_claim_file(int file, bool keep_old) {
    struct stat status;
    if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return EEXIST;
    if (fstat(file, &status) != 0) return errno;
    if (!S_ISREG(status.st_mode)) return ESPIPE;
    if (status.st_size > 0 && (keep_old || is_recent(status.st_mtim))) return EEXIST;
    return ftruncate(file, 0) == 0 ? 0 : errno;
}

/* A mapping keeps the file open. */
void os_keep_claim(int file) {
    (void)mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0);
}

/* A file that is not there cannot be locked, so this locks a byte of its folder that the name
 * picks, until the process ends. A folder takes only shared locks: each asks for others' after it
 * has its own. Where there are no such locks, the name counts as free. */
bool os_claim_name(char *path, uint64_t hash) {
    char *base = (char *)os_base_name(path), first = *base;
    struct flock lock = {.l_type = F_RDLCK, .l_start = (off_t)(hash >> 2), .l_len = 1};
    *base = '\0';
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *base = first;
    if (folder < 0) return true;
    fcntl(folder, F_OFD_SETLK, &lock);
    lock.l_type = F_WRLCK;
    bool taken = fcntl(folder, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (taken)
        close(folder);
    else
        os_move_aside(folder);
    return !taken;
}

void os_remove_file(const char *name) {
    struct stat file;
    int saved = errno;
    char *target = lstat(name, &file) == 0 && S_ISLNK(file.st_mode) ? realpath(name, NULL) : NULL;
    if (stat(name, &file) == 0 && S_ISREG(file.st_mode)) unlink(target ? target : name);
    free(target);
    errno = saved;
}

int os_move_aside(int file) {
    enum { FIRST_DESCRIPTOR = 200 };
    int moved = fcntl(file, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
    if (moved < 0) return file;
    close(file);
    return moved;
}

bool os_absolute_path(const char *name, char *path, size_t size) {
    *path = '\0';
    if (*name != '/' && !getcwd(path, size)) return false;
    size_t used = strlen(path);
    used += (size_t)snprintf(path + used, size - used, "%s%s", used ? "/" : "", name);
    if (used >= size) errno = ENAMETOOLONG;
    return used < size;
}

bool os_can_write_here(void) {
    return access(".", W_OK) == 0;
}

const char *os_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *os_program_name(void) {
    return program_invocation_short_name;
}

void os_print_line(const char *first, ...) {
    enum { MOST_PARTS = 7 };
    struct iovec parts[MOST_PARTS + 1];
    int count = 0;
    va_list more;
    va_start(more, first);
    for (const char *part = first; part && count < MOST_PARTS; part = va_arg(more, const char *))
        parts[count++] = (struct iovec){(char *)part, strlen(part)};
    va_end(more);
    parts[count++] = (struct iovec){&(char){'\n'}, 1};
    (void)!writev(STDERR_FILENO, parts, count);
}

const char *os_environment(const char *name) {
    return secure_getenv(name);
}
