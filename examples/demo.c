/* A first program on Loam: it keeps a window of recent lists while it makes and drops many more,
 * and shows what the collector did. Try it with LOAM_OPTIONS=collector=compact, or another. */
#include <loam/loam.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { WINDOW = 1000, LISTS = 40000, LENGTH = 500, SHOWN = 12 };

typedef struct cell {
    struct cell *next;
    long value;
} cell;

/* Static data is a root, so whatever is in the window stays alive. */
static cell *window[WINDOW];

static void fail(const char *why) {
    fprintf(stderr, "demo: %s\n", why);
    exit(EXIT_FAILURE);
}

static double mib(uint64_t bytes) {
    return (double)bytes / (1 << 20);
}

/* What the collector said of its first collections. The callback runs with the heap locked, perhaps
 * on the collector's own thread, so it only takes notes. */
static struct {
    const char *name;
    uint64_t duration_ns;
    loam_stats stats;
} notes[SHOWN];
static int note_count;

static void take_note(const loam_event *event, void *heap) {
    if (event->type != LOAM_EVENT_COLLECTION || note_count == SHOWN) return;
    notes[note_count].name = event->name;
    notes[note_count].duration_ns = event->duration_ns;
    loam_get_stats(heap, &notes[note_count++].stats, sizeof(loam_stats));
}

static cell *make_list(loam_thread *self, loam_kind cells) {
    cell *list = NULL;
    for (long i = 1; i <= LENGTH; i++) {
        cell *head = loam_alloc(self, cells, sizeof *head);
        if (!head) fail(loam_error());
        LOAM_STORE(self, head, next, list);
        head->value = i;
        list = head;
    }
    return list;
}

static void check_window(void) {
    for (int i = 0; i < WINDOW; i++) {
        long sum = 0;
        for (const cell *c = window[i]; c; c = c->next) sum += c->value;
        if (sum != LENGTH * (LENGTH + 1) / 2) fail("a live list was damaged");
    }
}

static void print_notes(uint64_t collections) {
    printf("  %-12s %9s %14s %9s %9s\n", "collection", "ms", "allocated MiB", "live MiB",
           "heap MiB");
    for (int i = 0; i < note_count; i++) {
        const loam_stats *stats = &notes[i].stats;
        printf("  %-12s %9.2f %14.1f %9.1f %9.1f\n", notes[i].name,
               (double)notes[i].duration_ns / 1e6, mib(stats->allocated_bytes),
               mib(stats->live_bytes), mib(stats->heap_bytes));
    }
    if (collections > SHOWN) printf("  and %" PRIu64 " more\n", collections - SHOWN);
}

int main(void) {
    loam_heap *heap = loam_heap_create(NULL);
    loam_thread *self = heap ? loam_attach(heap) : NULL;
    loam_kind cells = self ? LOAM_KIND(heap, LOAM_BARRIERED | LOAM_MOVABLE, cell, next) : 0;
    if (!cells) fail(loam_error());

    printf("Making %d lists of %d cells, keeping the latest %d, and freeing nothing.\n\n", LISTS,
           LENGTH, WINDOW);
    loam_on_event(heap, take_note, heap);
    for (int i = 0; i < LISTS; i++) window[i % WINDOW] = make_list(self, cells);
    loam_on_event(heap, NULL, NULL);
    check_window();

    loam_stats stats;
    loam_get_stats(heap, &stats, sizeof stats);
    print_notes(stats.collections);
    printf("\nThe %s collector fitted %.0f MiB of objects into a heap of at most %.0f MiB.\n",
           stats.collector, mib(stats.allocated_bytes), mib(stats.peak_heap_bytes));
    printf("It paused the program %" PRIu64 " times, for %.1f ms in all and %.2f ms at most.\n",
           stats.pauses, (double)stats.pause_ns / 1e6, (double)stats.longest_pause_ns / 1e6);

    for (int i = 0; i < WINDOW; i++) window[i] = NULL;
    loam_collect(self, LOAM_RELEASE);
    loam_get_stats(heap, &stats, sizeof stats);
    printf("Every kept list was intact. With those dropped too, the heap shrank to %.1f MiB.\n",
           mib(stats.heap_bytes));
    loam_heap_destroy(heap);
    return EXIT_SUCCESS;
}
