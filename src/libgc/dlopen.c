/* This has a member of libgc.a to itself, since the linker warns of any static program that
 * mentions dlopen(). */
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc/gc.h>

/* A collection holds the loader's own lock, so libraries may load at any time. */
void *GC_dlopen(const char *path, int mode) {
    return dlopen(path, mode);
}
