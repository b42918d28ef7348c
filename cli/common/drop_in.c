/* Finds the drop-in from where this executable is, so that the two can move together. */
#include "drop_in.h"

#include "commands.h"
#include "files.h"
#include "obstacle.h"
#include "preload/preload.h"
#include "text.h"

#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void export(const char *name, const char *value) {
    if (setenv(name, value, 1) != 0) error(EXIT_OWN_FAILURE, errno, "cannot set %s", name);
}

/* The folder `relative` to `home`, if the drop-in is in it; else NULL. */
static char *drop_in_folder(const char *home, const char *relative) {
    char *library = text("%s/%s/" DROP_IN_LIBRARY, home, relative);
    char *folder = access(library, R_OK) == 0 ? realpath(dirname(library), NULL) : NULL;
    free(library);
    return folder;
}

static char *find_folder(void) {
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) error(EXIT_OWN_FAILURE, errno, "cannot read /proc/self/exe");
    const char *home = dirname(self);
    char *folder = drop_in_folder(home, DROP_IN_INSTALLED);
    if (!folder) folder = drop_in_folder(home, DROP_IN_BUILT);
    if (!folder)
        error(EXIT_OWN_FAILURE, 0, "cannot find libgc.so.1 in %s/%s", home, DROP_IN_INSTALLED);
    free(self);
    return folder;
}

/* Sets a variable to two lists joined. An empty entry could stand for the working directory. */
static void export_joined(const char *name, const char *first, const char *second) {
    bool both = first && *first && second && *second;
    char *list = text("%s%s%s", first ? first : "", both ? ":" : "", second ? second : "");
    export(name, list);
    free(list);
}

/* A space would end the name in LD_PRELOAD, so such a folder is left to LD_LIBRARY_PATH. */
static void preload_from(const char *folder) {
    char *library = text("%s/" PRELOAD_LIBRARY, folder);
    if (access(library, R_OK) != 0) error(EXIT_OWN_FAILURE, errno, "cannot read %s", library);
    export_joined("LD_PRELOAD", getenv("LD_PRELOAD"),
                  strchr(folder, ' ') ? PRELOAD_LIBRARY : library);
    export_joined("ASAN_OPTIONS", ASAN_IN_ANY_ORDER, getenv("ASAN_OPTIONS"));
    free(library);
}

void drop_in_enable(void) {
    char *folder = find_folder();
    if (strpbrk(folder, ":;"))
        error(EXIT_OWN_FAILURE, 0, "LD_LIBRARY_PATH cannot name %s, as it has a : or ;", folder);
    export_joined("LD_LIBRARY_PATH", folder, getenv("LD_LIBRARY_PATH"));
    preload_from(folder);
    free(folder);
}

static char *mark_path;
static int mark;

const char *scratch_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder == '/' ? folder : P_tmpdir;
}

void drop_in_watch(void) {
    const char *folder = scratch_folder();
    mark_path = text("%s/loam-run-XXXXXX", folder);
    mark = mkostemp(mark_path, O_CLOEXEC);
    if (mark < 0) error(EXIT_OWN_FAILURE, errno, "cannot make a file in %s (see TMPDIR)", folder);
    export("LOAM_RUN_MARK", mark_path);
}

static char *describe_miss(enum mark sort, const char *program, const char *file) {
    if (sort == MARK_BUILT_IN) return obstacle_built_in(program);
    char *folder = find_folder();
    char *words =
        sort == MARK_OTHER_NAME
            ? text("'%s' stayed on %s, since the drop-in replaces only the name libgc.so.1. If "
                   "that is libgc 7.4 to 8.x under another name, set LD_PRELOAD=%s/libgc.so.1 for "
                   "that program; otherwise link it with the drop-in",
                   program, file, folder)
            : text("'%s' stayed on %s, since it could not be started again on the drop-in, as "
                   "happens under ld.so or Valgrind. Set LD_PRELOAD=%s/libgc.so.1 for that program",
                   program, file, folder);
    free(folder);
    return words;
}

/* The string at *next, which moves past it. */
static const char *take_string(const char **next, const char *end) {
    const char *string = *next, *stop = memchr(string, '\0', (size_t)(end - string));
    *next = stop ? stop + 1 : end;
    return stop ? string : "";
}

static void read_marks(const char *next, const char *end, struct reach *reach) {
    while (next < end) {
        enum mark sort = (unsigned char)*next++;
        reach->used |= sort == MARK_DROP_IN;
        reach->made_heap |= sort == MARK_HEAP;
        if (sort == MARK_DROP_IN || sort == MARK_HEAP) continue;
        const char *program = take_string(&next, end), *file = take_string(&next, end);
        if (reach->miss_count == MOST_MISSES) continue;
        char *miss = reach->misses[reach->miss_count] = describe_miss(sort, program, file);
        int first = 0;
        while (strcmp(reach->misses[first], miss) != 0) first++;
        if (first == reach->miss_count)
            reach->miss_count++;
        else
            free(miss);
    }
}

struct reach drop_in_reach(void) {
    struct reach reach = {0};
    size_t size;
    const char *marks = map_whole(mark, &size);
    if (marks) read_marks(marks, marks + size, &reach);
    if (marks) munmap((void *)marks, size);
    close(mark);
    unlink(mark_path);
    free(mark_path);
    return reach;
}

bool reach_explain(struct reach *reach, const char *program) {
    if (!reach->used && !reach->made_heap && !reach->miss_count &&
        (reach->misses[0] = obstacle_in(program)))
        reach->miss_count++;
    for (int i = 0; i < reach->miss_count; i++) error(0, 0, "%s", printable(reach->misses[i]));
    return reach->miss_count > 0;
}

void reach_free(struct reach *reach) {
    while (reach->miss_count) free(reach->misses[--reach->miss_count]);
}
