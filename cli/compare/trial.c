/* Both sides record their pauses while they are timed: Loam in a trace, and libgc in its log. This
 * process keeps little in memory, since a child's peak counts what it inherited. */
#include "trial.h"

#include "commands.h"
#include "common/child.h"
#include "common/settings.h"
#include "common/text.h"
#include "common/trace_file.h"

#include "os/os.h"

#include <dirent.h>
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char *folder;
static pid_t owner;
static off_t input_start = -1; /* if standard input is a file */
static volatile sig_atomic_t child, interruption;

/* ---- What a run leaves in the folder ---- */

static void take_pause(const struct record *record, void *data) {
    struct trial *trial = data;
    if (record->type == RECORD_START) trial->made_heap = true;
    if (record->type == RECORD_START || record->type == RECORD_PAUSE)
        trial->worst_pause = fmax(trial->worst_pause, record->duration);
}

/* In incremental mode libgc logs only the second sort of line. */
static void read_log_line(const char *line, struct trial *trial) {
    static const char *const phrases[] = {"Complete collection took ",
                                          "World-stopped marking took "};
    double pause = 0;
    for (size_t i = 0; i < sizeof phrases / sizeof *phrases; i++) {
        if (strncmp(line, phrases[i], strlen(phrases[i])) != 0) continue;
        char *rest;
        pause = strtod(line + strlen(phrases[i]), &rest) * MILLISECOND;
        if (strncmp(rest, " ms ", 4) == 0) pause += strtod(rest + 4, NULL);
    }
    trial->worst_pause = fmax(trial->worst_pause, pause);
}

static void read_error_line(const char *line, struct trial *trial) {
    int length = (int)strcspn(line, "\r\n");
    if (length) snprintf(trial->complaint, sizeof trial->complaint, "%.*s", length, line);
}

static void read_lines(FILE *file, void (*take)(const char *, struct trial *),
                       struct trial *trial) {
    char line[4096];
    while (fgets(line, sizeof line, file)) take(line, trial);
}

/* FNV-1a. */
static uint64_t hash_of(FILE *file) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (int byte; (byte = getc_unlocked(file)) != EOF;)
        hash = (hash ^ (unsigned)byte) * UINT64_C(0x100000001b3);
    return hash;
}

static void read_file(const char *path, struct trial *trial) {
    const char *name = basename(path);
    FILE *file = fopen(path, "re");
    if (!file) error(EXIT_OWN_FAILURE, errno, "cannot read %s", path);
    const char *problem = NULL;
    if (strcmp(name, "output") == 0)
        trial->output = hash_of(file);
    else if (strcmp(name, "errors") == 0)
        read_lines(file, read_error_line, trial);
    else if (strcmp(name, "log") == 0)
        read_lines(file, read_log_line, trial);
    else
        problem = trace_file_read(path, take_pause, trial);
    if (problem) error(0, 0, "some pauses were missed, since a trace %s", problem);
    fclose(file);
}

/* Reads the files into `trial` first, unless that is NULL. */
static void empty_folder(struct trial *trial) {
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (*entry->d_name == '.') continue;
        char *path = text("%s/%s", folder, entry->d_name);
        if (trial) read_file(path, trial);
        unlink(path);
        free(path);
    }
    if (listing) closedir(listing);
}

static void remove_folder(void) {
    if (getpid() != owner) return;
    empty_folder(NULL);
    rmdir(folder);
}

/* ---- Running ---- */

static void interrupt(int number) {
    interruption = number;
    if (child > 0) kill(child, number);
}

void trials_begin(void) {
    folder = text("%s/loam-compare-XXXXXX", scratch_folder());
    if (!mkdtemp(folder))
        error(EXIT_OWN_FAILURE, errno, "cannot make a folder in %s (see TMPDIR)", scratch_folder());
    owner = getpid();
    atexit(remove_folder);

    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (signal(endings[i], interrupt) == SIG_IGN) signal(endings[i], SIG_IGN);
    /* While SIGCHLD is ignored, the kernel throws a child's status away. */
    signal(SIGCHLD, SIG_DFL);

    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0) return;
    if (S_ISREG(input.st_mode)) input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (S_ISFIFO(input.st_mode))
        error(0, 0, "a pipe cannot be read twice, so the program gets no input; use < FILE");
}

static void redirect(int fd, const char *path, int flags) {
    int opened = open(path, flags, 0600);
    if (opened < 0 || dup2(opened, fd) < 0) error(EXIT_OWN_FAILURE, errno, "cannot open %s", path);
    if (opened != fd) close(opened);
}

/* Runs in the child, which frees nothing. */
__attribute__((noreturn)) static void become(char **program, const char *options) {
    if (input_start < 0)
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    else
        lseek(STDIN_FILENO, input_start, SEEK_SET);
    redirect(STDOUT_FILENO, text("%s/output", folder), O_WRONLY | O_CREAT);
    redirect(STDERR_FILENO, text("%s/errors", folder), O_WRONLY | O_CREAT);
    if (options) {
        settings_add(options);
        settings_add_file("trace", text("%s/trace", folder));
        drop_in_enable();
    } else if (setenv("GC_PRINT_STATS", "1", 1) ||
               setenv("GC_LOG_FILE", text("%s/log", folder), 1)) {
        error(EXIT_OWN_FAILURE, errno, "cannot set GC_LOG_FILE");
    }
    execvp(program[0], program);
    int cause = errno;
    fprintf(stderr, "%s\n", strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

struct trial trial_run(char **program, const char *options) {
    struct trial trial = {.worst_pause = NAN};
    struct rusage usage;
    drop_in_watch();
    uint64_t start = os_now();
    pid_t started = fork();
    if (started == 0) become(program, options);
    child = started;
    if (interruption) interrupt(interruption);
    if (started < 0 || wait4(started, &trial.status, 0, &usage) < 0)
        error(EXIT_OWN_FAILURE, errno, "cannot run '%s'", program[0]);
    child = 0;
    trial.time = (double)(os_now() - start);
    trial.memory = (double)usage.ru_maxrss * 1024;
    trial.reach = drop_in_reach();
    if (interruption) {
        remove_folder();
        child_mirror(W_EXITCODE(0, interruption));
    }
    empty_folder(&trial);
    return trial;
}
