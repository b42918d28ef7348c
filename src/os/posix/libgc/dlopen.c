/* This has a member of libgc.a to itself, since the linker warns of any static program that
 * mentions dlopen(). */
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc/gc.h>

/* Libraries may load at any time. But the loader's locks are unfair, so a thread that keeps loading
 * would starve a collection that needs one. Like libgc's, this first lets a collection end. */
void *GC_dlopen(const char *path, int mode) {
    GC_alloc_lock();
    GC_alloc_unlock();
    return dlopen(path, mode);
}
