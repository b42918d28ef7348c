/* A program built for the system's libgc, to be run on the installed drop-in. */
#include <gc.h>

int main(void) {
    GC_INIT();
    long *kept = GC_MALLOC(sizeof *kept);
    *kept = 42;
    GC_gcollect();
    return GC_base(kept) == kept && *kept == 42 ? 0 : 1;
}
