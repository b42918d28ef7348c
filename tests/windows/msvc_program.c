/* For Clang in its MSVC mode, as C and as C++: the macros of both interfaces, on both DLLs. That
 * compiler's thread-local data is the system's own sort. */
#include <gc/gc.h>
#include <loam/loam.h>

#ifdef __cplusplus
#define THREAD_LOCAL thread_local
#else
#define THREAD_LOCAL _Thread_local
#endif

typedef struct pair {
    struct pair *next;
    size_t value;
} pair;

enum { LENGTH = 1000 };

static THREAD_LOCAL pair *volatile kept, *volatile kept_by_libgc;

__attribute__((noinline)) static void fill(loam_thread *self, loam_kind kind) {
    pair *list = NULL;
    LOAM_LOCAL(self, list);
    for (size_t i = 1; i <= LENGTH; i++) {
        pair *first = (pair *)loam_alloc(self, kind, sizeof *first), *other = GC_NEW(pair);
        LOAM_STORE(self, first, next, list);
        first->value = other->value = i;
        kept = list = first;
        other->next = kept_by_libgc;
        kept_by_libgc = other;
    }
}

static bool is_whole(const pair *list) {
    for (size_t i = LENGTH; i > 0; i--, list = list->next)
        if (!list || list->value != i) return false;
    return true;
}

int main(void) {
    GC_INIT();
    loam_heap *heap = loam_heap_create("stacks=off");
    loam_thread *self = loam_attach(heap);
    loam_kind kind = LOAM_KIND(heap, LOAM_BARRIERED, pair, next);
    fill(self, kind);
    loam_collect(self, LOAM_FULL);
    GC_gcollect();
    for (size_t i = 0; i < 100 * LENGTH; i++)
        ((pair *)loam_alloc(self, kind, sizeof(pair)))->value = GC_NEW(pair)->value = 0;
    return !(is_whole(kept) && is_whole(kept_by_libgc) && GC_gc_no > 0);
}
