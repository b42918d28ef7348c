/* The GC_ variables of the environment, read once. They override what the program set before. */
#include "api/option_values.h"
#include "libgc/adaptor.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

static bool is_set(const char *name) {
    return os_environment(name) != NULL;
}

static struct span trimmed(const char *text) {
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length && strchr(blanks, text[length - 1])) length--;
    return (struct span){text, length};
}

/* False if the variable is unset or empty, or after a warning that it is bad. */
static bool read_number(const char *name, option_parser *parse, uint64_t least, uint64_t *number) {
    const char *text = os_environment(name);
    if (!text || !trimmed(text).length) return false;
    /* The parsers write into a configuration, so one of its 64-bit fields is borrowed. */
    struct config parsed = {0};
    const struct option_row row = {.offset = offsetof(struct config, stress),
                                   .size = sizeof parsed.stress,
                                   .least = least,
                                   .most = INT_MAX};
    const char *problem = parse(&row, trimmed(text), &parsed);
    if (problem) GC_err_printf(WARNING("%s is ignored: '%s' %s"), name, text, problem);
    *number = parsed.stress;
    return !problem;
}

/* Set, and not to 0. */
static void read_switch(const char *name, void (*set)(int)) {
    const char *text = os_environment(name);
    if (text) set(!spells(trimmed(text), "0"));
}

static void set_use_entire_heap(int value) {
    GC_use_entire_heap = value;
}

static void open_log(void) {
    const char *path = os_environment("GC_LOG_FILE");
    if (!path) return;
    int file = os_open_output(path, FILE_LOG), cause = errno;
    const char *only = os_environment("GC_ONLY_LOG_TO_FILE");
    if (file < 0)
        GC_err_printf(WARNING("GC_LOG_FILE is ignored: cannot open '%s': %s"), path,
                      os_error_text(cause));
    else
        gc_redirect_output(file, only && !spells(trimmed(only), "0"));
}

void gc_read_environment(void) {
    uint64_t number;
    open_log();
    if (read_number("GC_INITIAL_HEAP_SIZE", parse_size, 0, &number)) gc.min_heap = number;
    if (read_number("GC_MAXIMUM_HEAP_SIZE", parse_size, 0, &number)) gc.max_heap = number;
    if (read_number("GC_FREE_SPACE_DIVISOR", parse_count, 1, &number))
        GC_free_space_divisor = number;
    if (read_number("GC_FULL_FREQUENCY", parse_count, 0, &number)) GC_full_freq = (int)number;
    if (read_number("GC_PAUSE_TIME_TARGET", parse_count, 1, &number)) GC_time_limit = number;
    if (read_number("GC_MARKERS", parse_count, 1, &number) ||
        (!gc.markers && read_number("GC_NPROCS", parse_count, 1, &number)))
        GC_set_markers_count((unsigned)number);
    read_switch("GC_FORCE_UNMAP_ON_GCOLLECT", GC_set_force_unmap_on_gcollect);
    read_switch("GC_USE_ENTIRE_HEAP", set_use_entire_heap);

    if (is_set("GC_DONT_GC")) GC_dont_gc = 1;
    if (is_set("GC_FIND_LEAK")) GC_find_leak = 1;
    if (is_set("GC_ALL_INTERIOR_POINTERS")) GC_all_interior_pointers = 1;
    gc.never_incremental = is_set("GC_DISABLE_INCREMENTAL");
    gc.incremental = is_set("GC_ENABLE_INCREMENTAL") && !gc.never_incremental && !GC_find_leak;
    gc.ignores_gcj = is_set("GC_IGNORE_GCJ_INFO");
    gc.aborts_on_leak = is_set("GC_ABORT_ON_LEAK");
    gc.loops_on_abort = is_set("GC_LOOP_ON_ABORT");
    gc.logs = is_set("GC_PRINT_STATS") || is_set("GC_PRINT_VERBOSE_STATS");
    gc.dumps = is_set("GC_DUMP_REGULARLY");
    gc.prints_map = is_set("GC_PRINT_ADDRESS_MAP");
}
