#include "ending.h"

#include "common/text.h"

#include "os/os.h"

#include <error.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Its first event names the process, and its last is whole and has a comma after it. */
static bool is_left_open_by(int fd, int process) {
    char start[128] = "", end[4] = "", owner[32];
    snprintf(owner, sizeof owner, "\"pid\":%d,", process);
    return pread(fd, start, sizeof start - 1, 0) > 0 && strstr(start, owner) &&
           pread(fd, end, sizeof end - 1, lseek(fd, 0, SEEK_END) - 3) > 0 &&
           strcmp(end, "},\n") == 0;
}

void ending_complete_trace(const struct ending *ending, const char *trace) {
    int fd = open(trace, O_RDWR | O_APPEND | O_CLOEXEC);
    if (fd < 0) return;
    bool killed = WIFSIGNALED(ending->status);
    if (is_left_open_by(fd, ending->process))
        dprintf(fd,
                "{\"ph\":\"i\",\"cat\":\"loam\",\"name\":\"exit\",\"pid\":%d,\"tid\":%d,"
                "\"ts\":%" PRIu64 ",\"args\":{\"%s\":%d,\"peak_resident\":%ld}}\n]\n",
                ending->process, ending->process, os_now() / MICROSECOND + 1,
                killed ? "signal" : "status",
                killed ? WTERMSIG(ending->status) : WEXITSTATUS(ending->status),
                ending->peak_resident);
    close(fd);
}

void ending_explain_snapshot(const struct ending *ending, const char *program) {
    char *how = WIFSIGNALED(ending->status) ? text_of_killing(WTERMSIG(ending->status)) : NULL;
    error(0, 0,
          "there is no snapshot from the exit of '%s': it%s %s. --snapshot-signal takes one while "
          "it runs, and --snapshot-on-oom when its heap is exhausted",
          program, how ? "" : ", or the child that had the heap,",
          how ? how : "skipped its exit handlers, was killed or could not write the file");
    free(how);
}
