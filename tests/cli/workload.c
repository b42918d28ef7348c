/* workload plain|barriered KEPT RECENT ROOTS TOTAL LEAK: allocates TOTAL in small objects, of which
 * the first KEPT and the latest RECENT stay alive, and about LEAK more by the end. It also has
 * ROOTS that hold nothing. All are in KiB. */
#include <loam/loam.h>

#include <stdlib.h>
#include <string.h>

typedef struct item {
    struct item *next;
    char padding[56];
} item;

enum { PER_KIB = 1024 / sizeof(item), BATCHES = 64 };

static item *kept, *recent[BATCHES];

int main(int argc, char **argv) {
    enum { KEPT, RECENT, ROOTS, TOTAL, LEAK, SIZES };
    size_t sizes[SIZES];
    if (argc != 2 + SIZES) return 2;
    for (int i = 0; i < SIZES; i++) sizes[i] = strtoul(argv[2 + i], NULL, 10);

    loam_heap *heap = loam_heap_create("statics=off");
    loam_thread *self = heap ? loam_attach(heap) : NULL;
    if (!self) return 1;
    unsigned flags = strcmp(argv[1], "barriered") == 0 ? LOAM_BARRIERED | LOAM_MOVABLE : 0;
    loam_kind items = LOAM_KIND(heap, flags, item, next);
    static char *roots;
    roots = calloc(sizes[ROOTS] + 1, 1024);
    if (!roots || !loam_add_roots(self, roots, (sizes[ROOTS] + 1) * 1024, 0)) return 1;
    LOAM_GLOBAL(self, kept);
    for (int i = 0; i < BATCHES; i++) LOAM_GLOBAL(self, recent[i]);

    size_t batch = sizes[RECENT] * PER_KIB / BATCHES + 1;
    for (size_t i = 0; i < sizes[TOTAL] * PER_KIB; i++) {
        item *made = loam_alloc(self, items, sizeof *made);
        if (!made) return 1;
        bool leaks = sizes[LEAK] && i % (sizes[TOTAL] / sizes[LEAK]) == 0;
        item **list = i < sizes[KEPT] * PER_KIB || leaks ? &kept : &recent[i / batch % BATCHES];
        LOAM_INIT(self, made, next, list == &kept || i % batch > 1 ? *list : NULL);
        *list = made;
    }
    return 0;
}
