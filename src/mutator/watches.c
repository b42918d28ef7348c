#include "mutator/watches.h"

#include <errno.h>
#include <string.h>

enum {
    WRITTEN_DIVISOR = 4, /* a page that is written costs a fault, which is as much as three scans */
    ASKING_DIVISOR = 256, /* asking about a page takes as long as scanning this share of it */
    FIRST_REST = 8,       /* looks: several times the two that a trial takes */
    MOST_FAILURES = 7,
};

void watches_destroy(struct watches *watches) {
    os_record_close(&watches->record);
    vec_free(&watches->all);
    vec_free(&watches->unread);
}

static size_t size_of(struct extent extent) {
    return extent.low < extent.high ? (size_t)(extent.high - extent.low) : 0;
}

static struct extent overlap(struct extent a, struct extent b) {
    return (struct extent){a.low > b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
}

/* ---- The table ---- */

static struct watch *watch_at(const struct watches *watches, size_t index) {
    return &VEC_AT(&watches->all, struct watch, index);
}

static size_t first_ending_above(const struct watches *watches, const char *address) {
    size_t low = 0, high = watches->all.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (watch_at(watches, middle)->pages.high <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first watch that overlaps `*pages`, or a new one, or NULL. It cuts them off at the next. */
static struct watch *watch_for(struct watches *watches, struct extent *pages,
                               const loam_tracer *tracer) {
    struct vec *all = &watches->all;
    size_t index = first_ending_above(watches, pages->low);
    if (index == all->count || watch_at(watches, index)->pages.low >= pages->high) {
        if (!vec_reserve(all, (all->count + 1) * sizeof(struct watch))) return NULL;
        struct watch *watch = watch_at(watches, index);
        memmove(watch + 1, watch, (all->count++ - index) * sizeof *watch);
        *watch = (struct watch){*pages, tracer->strength, .is_static = tracer->root == ROOT_STATIC};
    }
    if (index + 1 < all->count && watch_at(watches, index + 1)->pages.low < pages->high)
        pages->high = watch_at(watches, index + 1)->pages.low;
    struct watch *watch = watch_at(watches, index);
    return watch->strength == tracer->strength ? watch : NULL;
}

void watches_begin(struct watches *watches, bool skipping) {
    watches->skipping = skipping;
    watches->record_state = NOT_ASKED;
    watches->skipped = watches->written = 0;
    VEC_FOREACH (struct watch, watch, &watches->all) watch->seen = false;
}

void watches_end(struct watches *watches) {
    size_t kept = 0;
    watches->bytes = watches->static_bytes = 0;
    VEC_FOREACH (struct watch, watch, &watches->all) {
        if (!watch->seen) continue;
        if (!watch->failures) watches->bytes += size_of(watch->pages);
        if (!watch->failures && watch->is_static) watches->static_bytes += size_of(watch->pages);
        *watch_at(watches, kept++) = *watch;
    }
    watches->all.count = kept;
}

/* ---- A visit ---- */

static void scan(loam_tracer *tracer, struct extent part) {
    if (size_of(part)) tracer->visit(tracer, (loam_word_ *)part.low, (loam_word_ *)part.high);
}

struct look {
    loam_tracer *tracer; /* that scans the written pages, or NULL */
    size_t written;
};

static void note_written(void *arg, char *start, char *end) {
    struct look *look = arg;
    look->written += (size_t)(end - start);
    if (look->tracer) scan(look->tracer, (struct extent){start, end});
}

static void give_up_for_now(struct watch *watch) {
    watch->armed = false;
    watch->rest = (unsigned)FIRST_REST << watch->failures;
    watch->failures += watch->failures < MOST_FAILURES;
}

/* Protects the pages, and returns whether the look has been told of all that were written. They may
 * be static data no longer: a library can go, and a file be mapped in its place. */
static bool take_news(struct watches *watches, struct watch *watch, struct extent pages,
                      bool is_static, struct look *look) {
    struct write_record *record = &watches->record;
    if (watches->record_state == NOT_ASKED)
        watches->record_state = os_record_is_reliable(record) ? RELIABLE : UNRELIABLE;
    bool was_armed = watch->armed;
    watch->armed = watches->record_state == RELIABLE &&
                   (was_armed || os_record_add(record, pages, is_static)) &&
                   os_take_written(record, pages, note_written, look);
    bool knows = was_armed && watch->armed;
    if (!watch->armed || (knows && look->written > size_of(watch->pages) / WRITTEN_DIVISOR))
        give_up_for_now(watch);
    else if (knows)
        watch->failures = 0;
    return knows;
}

static bool may_be_watched(const struct watches *watches, const loam_tracer *tracer,
                           struct extent range) {
    struct extent heap = {watches->space->start, watches->space->start + watches->space->reserved};
    return root_may_be_watched(tracer->root) && !size_of(overlap(range, heap));
}

/* The system is asked only now, since a callback may have written the range in this very stop. The
 * pages are protected before they are read, so a write by a thread that is not stopped is kept. */
void watches_visit(struct watches *watches, loam_tracer *tracer, struct extent range) {
    struct extent pages = {(char *)round_up((uintptr_t)range.low, os_page_size()),
                           (char *)round_down((uintptr_t)range.high, os_page_size())};
    struct watch *watch =
        may_be_watched(watches, tracer, range) ? watch_for(watches, &pages, tracer) : NULL;
    if (!watch) {
        tracer->reported += size_of(range);
        scan(tracer, range);
        return;
    }
    struct extent known = overlap(pages, watch->pages);
    struct look look = {watches->skipping && watch->armed ? tracer : NULL, 0};
    bool knows =
        !watch->rest && take_news(watches, watch, known, tracer->root == ROOT_STATIC, &look);
    if (knows && look.tracer) {
        scan(tracer, (struct extent){range.low, known.low});
        scan(tracer, (struct extent){known.high, range.high});
        watches->skipped += size_of(known) - min_size(look.written, size_of(known));
        watches->written += look.written;
    } else {
        scan(tracer, range);
    }
    tracer->reported +=
        size_of(range) - (watch->failures ? 0 : size_of(known)) + size_of(known) / ASKING_DIVISOR;
    if (watch->seen) return;
    watch->seen = true;
    watch->pages = pages;
    watch->rest -= watch->rest > 0;
}

/* ---- A cycle ---- */

/* One that is not armed is scanned whole by the next stop. */
bool watches_show_cycle(struct watches *watches) {
    watches->unread.count = 0;
    VEC_FOREACH (struct watch, watch, &watches->all)
        if (watch->armed && !VEC_PUSH(&watches->unread, struct watch, .pages = watch->pages,
                                      .strength = watch->strength))
            return false;
    return true;
}

/* The range may be a root no longer, and be freed at any time. So it is peeked at, and what is
 * found may be anything. What cannot be read may be readable again by the next stop, which then has
 * to scan it. */
bool watches_read_some(struct watches *watches, loam_tracer *tracer, struct extent buffer) {
    if (!watches->unread.count) return false;
    struct watch *rest = &VEC_AT(&watches->unread, struct watch, watches->unread.count - 1);
    size_t size = min_size(size_of(rest->pages), size_of(buffer));
    int saved_errno = errno;
    bool is_readable = os_peek_strictly(buffer.low, rest->pages.low, size);
    errno = saved_errno;
    if (is_readable) {
        tracer->strength = rest->strength == EXACT ? AMBIGUOUS : rest->strength;
        scan(tracer, (struct extent){buffer.low, buffer.low + size});
        rest->pages.low += size;
    } else {
        for (size_t index = first_ending_above(watches, rest->pages.low);
             index < watches->all.count && watch_at(watches, index)->pages.low < rest->pages.high;
             index++)
            watch_at(watches, index)->armed = false;
        rest->pages.low = rest->pages.high;
    }
    if (!size_of(rest->pages)) watches->unread.count--;
    return true;
}
