/* These programs never load the preloaded library, or show it nothing, so their files have to tell.
 */
#include "obstacle.h"

#include "files.h"
#include "text.h"

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MOST_INTERPRETERS = 4, LONGEST_FIRST_LINE = 256 }; /* as Linux has them */

char *obstacle_built_in(const char *program) {
    return text("'%s' has libgc linked into it statically, where nothing can replace it. Link it "
                "again with Loam's libgc.so.1 or libgc.a",
                program);
}

/* The file that execvp() would run, or NULL. */
static char *locate(const char *program) {
    if (strchr(program, '/')) return text("%s", program);
    const char *folders = getenv("PATH");
    for (const char *next = folders ? folders : "/bin:/usr/bin";; next++) {
        int length = (int)strcspn(next, ":");
        char *path = text("%.*s%s%s", length, next, length ? "/" : "", program);
        struct stat file;
        if (access(path, X_OK) == 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode)) return path;
        free(path);
        if (!*(next += length)) return NULL;
    }
}

/* What makes the dynamic linker ignore its environment, or NULL. */
static const char *privilege_of(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0) return NULL;
    if ((file.st_mode & S_ISUID) && file.st_uid != getuid()) return "is set-user-ID";
    if ((file.st_mode & S_ISGID) && file.st_gid != getgid()) return "is set-group-ID";
    bool capable = getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0;
    return capable ? "has file capabilities" : NULL;
}

static bool holds(const char *bytes, size_t size, const char *wanted) {
    return memmem(bytes, size, wanted, strlen(wanted)) != NULL;
}

/* libgc's messages outlast stripping. The drop-in has the same ones, and Loam's too. */
static char *obstacle_in_code(const char *name, const char *bytes, size_t size) {
    if (size < EI_NIDENT || memcmp(bytes, ELFMAG, SELFMAG) != 0) return NULL;
    if (holds(bytes, size, "GC Warning: ") && !holds(bytes, size, "LOAM_OPTIONS"))
        return obstacle_built_in(name);
    if (bytes[EI_CLASS] != ELFCLASS64)
        return text("'%s' is a 32-bit program, and Loam is 64-bit. Use a 64-bit build of it", name);
    if (holds(bytes, size, "/ld-musl-") && !holds(bytes, size, "GLIBC_"))
        return text("'%s' uses musl, and the drop-in needs glibc. Use a build of it for glibc",
                    name);
    return NULL;
}

static char *interpreter_of(const char *bytes, size_t size) {
    if (size < 2 || memcmp(bytes, "#!", 2) != 0) return NULL;
    char *line =
        text("%.*s", size < LONGEST_FIRST_LINE ? (int)size - 2 : LONGEST_FIRST_LINE - 2, bytes + 2);
    char *rest;
    const char *word = strtok_r(line, " \t\n", &rest);
    if (word && strcmp(basename(word), "env") == 0) word = strtok_r(NULL, " \t\n", &rest);
    char *interpreter = word ? text("%s", word) : NULL;
    free(line);
    return interpreter;
}

static char *examine(const char *name, int interpreters) {
    char *path = locate(name), *obstacle = NULL;
    if (!path) return NULL;
    size_t size;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *bytes = map_whole(fd, &size), *privilege = privilege_of(path);
    char *interpreter = bytes ? interpreter_of(bytes, size) : NULL;
    if (interpreter && interpreters < MOST_INTERPRETERS)
        obstacle = examine(interpreter, interpreters + 1);
    else if (bytes)
        obstacle = obstacle_in_code(name, bytes, size);
    if (!obstacle && !interpreter && privilege)
        obstacle = text("'%s' %s, so the dynamic linker takes no library from its caller. Run a "
                        "plain copy of it or, if it starts another program as sudo does, put `loam "
                        "run` after it",
                        name, privilege);
    if (bytes) munmap((void *)bytes, size);
    if (fd >= 0) close(fd);
    free(interpreter);
    free(path);
    return obstacle;
}

char *obstacle_in(const char *program) {
    return examine(program, 0);
}
