/* A file belongs to this run, and is kept, if any of these holds:
 * - a live process has claimed it;
 * - it was written after this process began, as by a child that has ended;
 * - `loam run` started this process or an ancestor, having removed the last run's file itself. */
#include "inspect/output.h"

#include "inspect/inspector.h"
#include "inspect/snapshot_graph.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool fits(int length) {
    if (length >= PATH_MAX) errno = ENAMETOOLONG;
    return length < PATH_MAX;
}

bool output_anchor(const char *name, char path[PATH_MAX]) {
    return os_absolute_path(name, path, PATH_MAX);
}

/* Fails with EEXIST if the file is somebody else's. */
static int open_and_claim(const char *name) {
    int fd = os_open_output(name, FILE_KEPT);
    if (fd < 0) return -1;
    int problem = os_claim_file(fd, os_environment("LOAM_RUN_MARK") != NULL);
    if (!problem) return fd;
    os_close_output(fd);
    errno = problem;
    return -1;
}

int output_create_own(const char *name, char chosen[PATH_MAX]) {
    const char *base = os_base_name(name), *dot = strrchr(base, '.');
    if (!dot || dot == base) dot = base + strlen(base);
    for (unsigned number = 1;; number++) {
        char suffix[16] = "";
        if (number > 1) snprintf(suffix, sizeof suffix, "-%u", number);
        if (!fits(snprintf(chosen, PATH_MAX, "%.*s.%d%s%s", (int)(dot - name), name,
                           os_process_id(), suffix, dot)))
            return -1;
        int fd = os_open_output(chosen, FILE_NEW);
        if (fd >= 0 || errno != EEXIST) return fd;
    }
}

int output_create(const char *name, char chosen[PATH_MAX]) {
    if (!fits(snprintf(chosen, PATH_MAX, "%s", name))) return -1;
    int previous = os_defer_cancel();
    int fd = open_and_claim(name);
    if (fd >= 0) os_keep_claim(fd);
    if (fd < 0 && errno == EEXIST) fd = output_create_own(name, chosen);
    os_restore_cancel(previous);
    return fd;
}

int output_replace(const char *name, char chosen[PATH_MAX]) {
    if (!fits(snprintf(chosen, PATH_MAX, "%s", name))) return -1;
    return os_open_output(name, FILE_EMPTIED);
}

void output_remove(const char *name) {
    os_remove_file(name);
}

/* Returns as os_claim_file() does. Making the file shows that it can be made. */
static int clear(const char *name) {
    int fd = open_and_claim(name);
    if (fd < 0) return errno;
    output_remove(name);
    os_close_output(fd);
    return 0;
}

bool output_clear(const char *name) {
    errno = clear(name);
    return !errno || errno == EEXIST;
}

int output_move_aside(int fd) {
    return os_move_aside(fd);
}

bool output_reserve(char *path, bool *reserved) {
    const char *base = os_base_name(path);
    errno = os_claim_name(path, hash_bytes(base, strlen(base))) ? clear(path) : EEXIST;
    *reserved = !errno;
    return !errno || errno == EEXIST;
}

void output_leave_mark(enum mark mark) {
    const char *path = os_environment("LOAM_RUN_MARK");
    if (!path) return;
    struct undisturbed program = leave_undisturbed();
    int file = os_open_output(path, FILE_EXISTING);
    if (file >= 0) {
        os_write(file, &(char){(char)mark}, 1);
        os_close_output(file);
    }
    restore_undisturbed(program);
}

const char *output_problem(int cause) {
    return cause == ESPIPE ? "Not a regular file" : os_error_text(cause);
}
