/* In incremental mode, read() into an old scanned object succeeds, and
 * pointers that arrive that way keep their targets alive. */
#include "cells.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

int main(void) {
    struct cell *volatile fresh[N];
    int fd[2];
    GC_INIT();
    GC_enable_incremental();
    if (pipe(fd)) FAIL("no pipe");
    struct cell *volatile *old = GC_MALLOC(1 << 16);
    for (int round = 0; round < 10; round++) {
        GC_gcollect();
        fill(fresh, N);
        if (write(fd[1], (void *)fresh, sizeof fresh) != sizeof fresh) FAIL("write failed");
        if (read(fd[0], (void *)old, sizeof fresh) != sizeof fresh)
            FAIL("read into the heap failed: %s", strerror(errno));
        for (int i = 0; i < N; i++) fresh[i] = NULL;
        for (int i = 0; i < 500000; i++) GC_NEW(struct cell)->id = -1;
        churn();
        int bad = lost(old, N);
        if (bad) FAIL("%d of %d objects stored by read() were freed early", bad, N);
    }
    return 0;
}
