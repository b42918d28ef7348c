/* Finds the drop-in from where this executable is, so that the two can move together. */
#include "drop_in.h"

#include "commands.h"
#include "text.h"

#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void export(const char *name, const char *value) {
    if (setenv(name, value, 1) != 0) error(EXIT_OWN_FAILURE, errno, "cannot set %s", name);
}

/* The folder `relative` to `home`, if the drop-in is in it; else NULL. */
static char *drop_in_folder(const char *home, const char *relative) {
    char *library = text("%s/%s/libgc.so.1", home, relative);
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

void drop_in_enable(void) {
    char *folder = find_folder();
    if (strpbrk(folder, ":;"))
        error(EXIT_OWN_FAILURE, 0, "LD_LIBRARY_PATH cannot name %s, as it has a : or ;", folder);
    /* An empty entry would stand for the working directory. */
    const char *rest = getenv("LD_LIBRARY_PATH");
    char *path = rest && *rest ? text("%s:%s", folder, rest) : text("%s", folder);
    export("LD_LIBRARY_PATH", path);
    free(path);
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

bool drop_in_was_loaded(void) {
    bool loaded = lseek(mark, 0, SEEK_END) > 0;
    close(mark);
    unlink(mark_path);
    free(mark_path);
    return loaded;
}
