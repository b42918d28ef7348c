/* The lines that the `log` and `stats` options print. Each is one write to standard error, so lines
 * of several processes do not mix, and no lock of stdio's is taken. */
#include "inspect/inspector.h"
#include "inspect/units.h"
#include "runtime/heap.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void print_message(const char *format, ...) {
    struct undisturbed program = leave_undisturbed();
    char line[1024];
    int prefix = snprintf(line, sizeof line, "loam[%d]: ", os_process_id());
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + prefix, sizeof line - prefix, format, arguments);
    va_end(arguments);
    os_print_line(line, NULL);
    restore_undisturbed(program);
}

void print_collection(const struct inspector *inspector,
                      const struct collection_report *collection) {
    const struct space *space = &inspector->heap->space;
    char survival[48] = "";
    if (collection->condemned)
        snprintf(survival, sizeof survival, ", %s survived",
                 as_percent((double)collection->survived / (double)collection->condemned).text);
    uint64_t milliseconds = (collection->end - inspector->began + MILLISECOND / 2) / MILLISECOND;
    print_message(
        "%" PRIu64 ".%03" PRIu64 " s: #%" PRIu64 " %s %s %s, %s allocated%s, live %s, heap %s",
        milliseconds / 1000, milliseconds % 1000, inspector->stats.collections, collection->name,
        collection->in_one_pause ? "paused" : "lasted",
        as_time((double)(collection->end - collection->start)).text,
        as_size((double)collection->allocated).text, survival,
        as_size((double)space->old_bytes).text, as_size((double)space->resident_bytes).text);
}

void print_summary(const struct inspector *inspector) {
    loam_stats stats;
    inspector_read_stats(inspector, &stats);
    double elapsed = (double)(os_now() - inspector->began);
    print_message("collector    %s, for %s", stats.collector, as_time(elapsed).text);
    print_message("collections  %" PRIu64 ", of which %" PRIu64 " full", stats.collections,
                  stats.full_collections);
    print_message("pauses       %" PRIu64 ", in all %s (%s of the time), longest %s", stats.pauses,
                  as_time((double)stats.pause_ns).text,
                  as_percent((double)stats.pause_ns / elapsed).text,
                  as_time((double)stats.longest_pause_ns).text);
    if (stats.background_ns)
        print_message("background   %s", as_time((double)stats.background_ns).text);
    print_message(
        "allocated    %s; survived %s, moved %s", as_size((double)stats.allocated_bytes).text,
        as_size((double)stats.survived_bytes).text, as_size((double)stats.moved_bytes).text);
    print_message("heap         %s, at its peak %s", as_size((double)stats.heap_bytes).text,
                  as_size((double)stats.peak_heap_bytes).text);
    if (stats.collections)
        print_message("live         %s in %" PRIu64 " objects, after the last collection",
                      as_size((double)stats.live_bytes).text, stats.live_objects);
    if (stats.write_tracking_refused)
        print_message("the kernel would not track written pages, which short pauses needed");
}
