/* A program for libgc that collects three times. */
#include <gc/gc.h>
#include <stdio.h>

int main(void) {
    GC_INIT();
    for (int i = 0; i < 3; i++) {
        if (!GC_MALLOC(1000)) return 1;
        GC_gcollect();
    }
    puts("done");
    return 0;
}
