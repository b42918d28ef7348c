/* A file belongs to this run, and is kept, if any of these holds:
 * - a live process has claimed it;
 * - it was written after this process began, as by a child that has ended;
 * - `loam run` started this process or an ancestor, having removed the last run's file itself. */
#include "inspect/output.h"

#include "inspect/inspector.h"
#include "inspect/snapshot_graph.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static struct timespec began;

__attribute__((constructor(101))) static void note_beginning(void) {
    clock_gettime(CLOCK_REALTIME, &began);
}

static bool fits(int length) {
    if (length >= PATH_MAX) errno = ENAMETOOLONG;
    return length < PATH_MAX;
}

bool output_anchor(const char *name, char path[PATH_MAX]) {
    *path = '\0';
    if (*name != '/' && !getcwd(path, PATH_MAX)) return false;
    int used = (int)strlen(path);
    return fits(used + snprintf(path + used, PATH_MAX - used, "%s%s", used ? "/" : "", name));
}

static bool is_from_this_run(const struct stat *file) {
    struct timespec written = file->st_mtim;
    return file->st_size > 0 &&
           (secure_getenv("LOAM_RUN_MARK") || written.tv_sec > began.tv_sec ||
            (written.tv_sec == began.tv_sec && written.tv_nsec > began.tv_nsec));
}

/* Returns 0, EEXIST if the file is somebody else's, or another errno. */
static int claim(int fd) {
    struct stat file;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return EEXIST;
    if (fstat(fd, &file) != 0) return errno;
    if (!S_ISREG(file.st_mode)) return ESPIPE;
    if (is_from_this_run(&file)) return EEXIST;
    return ftruncate(fd, 0) == 0 ? 0 : errno;
}

enum { FLAGS = O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY };

static int open_and_claim(const char *name) {
    int fd = open(name, FLAGS, 0666);
    if (fd < 0) return -1;
    int problem = claim(fd);
    if (problem) {
        close(fd);
        errno = problem;
        return -1;
    }
    return fd;
}

int output_create_own(const char *name, char chosen[PATH_MAX]) {
    const char *base = basename(name), *dot = strrchr(base, '.');
    if (!dot || dot == base) dot = base + strlen(base);
    for (unsigned number = 1;; number++) {
        char suffix[16] = "";
        if (number > 1) snprintf(suffix, sizeof suffix, "-%u", number);
        if (!fits(snprintf(chosen, PATH_MAX, "%.*s.%d%s%s", (int)(dot - name), name, getpid(),
                           suffix, dot)))
            return -1;
        int fd = open(chosen, FLAGS | O_EXCL, 0666);
        if (fd >= 0 || errno != EEXIST) return fd;
    }
}

int output_create(const char *name, char chosen[PATH_MAX]) {
    if (!fits(snprintf(chosen, PATH_MAX, "%s", name))) return -1;
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    int fd = open_and_claim(name);
    /* A mapping keeps the lock until the process ends, whatever happens to the descriptor. */
    if (fd >= 0) (void)mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
    if (fd < 0 && errno == EEXIST) fd = output_create_own(name, chosen);
    pthread_setcancelstate(previous, NULL);
    return fd;
}

int output_replace(const char *name, char chosen[PATH_MAX]) {
    if (!fits(snprintf(chosen, PATH_MAX, "%s", name))) return -1;
    return open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
}

void output_remove(const char *name) {
    struct stat file;
    int saved = errno;
    char *target = lstat(name, &file) == 0 && S_ISLNK(file.st_mode) ? realpath(name, NULL) : NULL;
    if (stat(name, &file) == 0 && S_ISREG(file.st_mode)) unlink(target ? target : name);
    free(target);
    errno = saved;
}

/* Returns as claim() does. Making the file shows that it can be made. */
static int clear(const char *name) {
    int fd = open_and_claim(name);
    if (fd < 0) return errno;
    output_remove(name);
    close(fd);
    return 0;
}

bool output_clear(const char *name) {
    errno = clear(name);
    return !errno || errno == EEXIST;
}

int output_move_aside(int fd) {
    enum { FIRST_DESCRIPTOR = 200 };
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
    if (moved < 0) return fd;
    close(fd);
    return moved;
}

/* A file that is not there cannot be locked, so this locks a byte of its folder that the name
 * picks, until the process ends. A folder takes only shared locks: each asks for others' after it
 * has its own. Where there are no such locks, the name counts as free. */
static bool lock_name(char *path) {
    char *base = basename(path), first = *base;
    struct flock lock = {
        .l_type = F_RDLCK, .l_start = (off_t)(hash_bytes(base, strlen(base)) >> 2), .l_len = 1};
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
        output_move_aside(folder);
    return !taken;
}

bool output_reserve(char *path, bool *reserved) {
    errno = lock_name(path) ? clear(path) : EEXIST;
    *reserved = !errno;
    return !errno || errno == EEXIST;
}

void output_leave_mark(enum mark mark) {
    const char *path = secure_getenv("LOAM_RUN_MARK");
    if (!path) return;
    struct undisturbed program = leave_undisturbed();
    int file = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
    if (file >= 0) {
        (void)!write(file, &(char){(char)mark}, 1);
        close(file);
    }
    restore_undisturbed(program);
}

const char *output_problem(int cause) {
    return cause == ESPIPE ? "Not a regular file" : strerrordesc_np(cause);
}
