/* What the command and the library that it preloads agree on. */
#pragma once

#define PRELOAD_LIBRARY "libloam-run.so"
#define DROP_IN_LIBRARY "libgc.so.1"
#define ASAN_IN_ANY_ORDER "verify_asan_link_order=0"

/* What a program of the run appends, in one write, to the file that LOAM_RUN_MARK names. After each
 * but the first come the program's name and a file's, each ended by a NUL. */
enum mark {
    MARK_DROP_IN = '+',    /* it runs on the drop-in, which also writes this when it makes a heap */
    MARK_OTHER_NAME = 'n', /* it has libgc's functions from that library */
    MARK_BUILT_IN = 'b',   /* it has them in itself; the file's name is empty */
    MARK_NOT_RESTARTED = 'r' /* it has that libgc.so.1, and could not be started again */
};
