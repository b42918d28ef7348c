/* A program for libgc, or a plugin, that collects three times. With an argument it says what it is
 * running on and what it was given, and runs any further one as a command. "exhaust" fills the
 * heap. */
#include <gc/gc.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* libgc also collects once as it starts. */
static const char *collector(void) {
    return GC_get_gc_no() > 3 ? "libgc" : "loam";
}

int main(int argc, char **argv) {
    GC_INIT();
    for (int i = 0; i < 3; i++) {
        if (!GC_MALLOC(1000)) return 1;
        GC_gcollect();
    }
    if (argc > 1 && strcmp(argv[1], "exhaust") == 0) {
        for (void **list = NULL, **made; (made = GC_MALLOC(100)); list = made) *made = list;
        _exit(5);
    }
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    if (argc > 1)
        printf("%s on %s with [%s]\n", name, collector(), argv[1]);
    else
        puts("done");
    fflush(stdout);
    if (argc > 2) execvp(argv[2], argv + 2);
    return 0;
}
