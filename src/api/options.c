/* Options as text. The table below is the one place that names an option: it gives the default,
 * the parser, the error messages and the help. To add an option, add a field to struct config and
 * a row here.
 *
 * A list is items parted by commas, semicolons or white space. An item is `name` or `name=value`,
 * and a value in quotes may hold any of those separators. A later item overrides an earlier one. */
#include "api/options.h"

#include "api/option_values.h"
#include "base/error.h"
#include "collectors/table.h"
#include "os/os.h"

#include <loam/loam.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const cycle_modes[] = {"auto", "manual", "off", NULL};
static const char *const finalize_modes[] = {"manual", "auto", NULL};

/* Each of these starts a row: a parser, and the field that it fills. */
#define FIELD(parser, field)                                                                       \
    .parse = (parser), .offset = offsetof(struct config, field),                                   \
    .size = sizeof(((struct config *)NULL)->field)
#define FLAG(field) FIELD(parse_flag, field), .bare = "on", .expects = "on or off"
#define SIZE(field) FIELD(parse_size, field), .expects = "a size such as 512m or 1.5g"

_Static_assert(MAX_BELTS == 8 && MAX_MARKERS == 64 && MAX_SITE_DEPTH == 32,
               "the table states these limits in words");

static const struct option_row rows[] = {
    {"collector", FIELD(parse_word, collector), .words = collector_names, .initial = "adaptive",
     .help = "The policy that decides when to collect, and what."},
    {"min-heap", SIZE(min_heap), .initial = "0", .tuning = true,
     .help = "The heap may reach this size before it needs a collection."},
    {"max-heap", SIZE(max_heap), .zero = "auto", .initial = "auto", .tuning = true,
     .help = "Allocation fails beyond this size. With auto, the machine and the cgroup decide."},
    {"soft-max-heap", SIZE(soft_max_heap), .zero = "auto", .initial = "auto", .tuning = true,
     .help = "Collect more often to stay below this size. With auto, the system's limits decide."},
    {"growth", FIELD(parse_factor, growth), .zero = "auto", .initial = "auto",
     .expects = "a number above 1 and up to 100, such as 1.5", .tuning = true,
     .help = "The size of the heap as a multiple of its live data. More is faster."},
    {"trigger", FIELD(parse_percent, trigger), .initial = "100%",
     .expects = "a percentage from 1% to 100%", .tuning = true,
     .help = "Collect when the heap is this full."},
    {"nursery", SIZE(nursery), .zero = "auto", .initial = "auto", .tuning = true,
     .help = "How much is allocated between minor collections."},
    {"pause", FIELD(parse_time, pause_ns), .zero = "off", .initial = "off",
     .expects = "a time such as 1ms or 500us", .tuning = true,
     .help = "The goal for the length of a pause. Without it, speed comes before a goal of 5 ms."},
    {"markers", FIELD(parse_count, markers), .least = 1, .most = MAX_MARKERS, .zero = "auto",
     .initial = "auto", .expects = "a number from 1 to 64", .tuning = true,
     .help = "How many threads mark during a pause. With auto, one for each processor, up to 16."},
    {"belts", FIELD(parse_belts, belts), .initial = "25.25.100",
     .expects = "up to 8 percentages from 1 to 100, joined by dots",
     .help = "Each belt's increment, as a share of usable memory. Selects collector=beltway."},
    {"generations", FIELD(parse_count, generations), .least = 2, .most = MAX_BELTS, .initial = "2",
     .expects = "a number from 2 to 8",
     .help = "How many generations there are. Selects collector=generational."},
    {"cycles", FIELD(parse_word, cycles), .words = cycle_modes, .initial = "auto", .tuning = true,
     .help = "When refcount traces for cycles: as they build up, only on request, or never."},
    {"release-limit", FIELD(parse_count, release_limit), .least = 1, .most = INT64_MAX,
     .zero = "off", .initial = "off", .expects = "a number of objects",
     .help = "Under refcount, the most that one release or store frees. The rest waits."},
    {"signals", FLAG(signals), .initial = "on",
     .help = "Use a signal to stop a thread that does not answer. If off, every thread must poll."},
    {"huge-pages", FLAG(huge_pages), .initial = "on",
     .help = "Ask the kernel for transparent huge pages."},
    {"verify", FLAG(verify), .initial = "off",
     .help = "Check the heap at each collection, and report what is wrong."},
    {"stress", FIELD(parse_count, stress), .least = 1, .most = INT64_MAX, .bare = "1",
     .zero = "off", .initial = "off", .expects = "a number of allocations",
     .help = "Collect this often, and poison what died. The name alone means every allocation."},
    {"stats", FLAG(stats), .initial = "off", .help = "Print a summary to standard error at exit."},
    {"log", FLAG(log), .initial = "off", .tuning = true,
     .help = "Print a line to standard error for each collection."},
    {"trace", FIELD(parse_text, trace), .zero = "off", .initial = "off",
     .expects = "a file name, in quotes if it has spaces or commas",
     .help = "Record pauses and collections, for `loam report` or Perfetto."},
    {"snapshot", FIELD(parse_text, snapshot), .zero = "off", .initial = "off",
     .expects = "a file name, in quotes if it has spaces or commas",
     .help = "Write a heap snapshot at the end, for `loam heap` or Chrome's DevTools."},
    {"snapshot-signal", FIELD(parse_signal, snapshot_signal), .zero = "off", .initial = "off",
     .expects = "USR1, USR2, HUP, INT, QUIT, URG, WINCH, or the number of a real-time signal",
     .help = "Write a numbered heap snapshot each time that this signal comes."},
    {"snapshot-on-oom", FLAG(snapshot_on_oom), .initial = "off",
     .help = "Write a heap snapshot when an allocation finds the heap exhausted."},
    {"previews", FLAG(previews), .initial = "off",
     .help = "In snapshots, keep the start of any text in objects that hold no references."},
    {"sites", FIELD(parse_sampling, sites), .bare = "32k", .zero = "off", .initial = "off",
     .expects = "a size such as 32k, which is what the name alone means",
     .help = "For snapshots, note where an object was allocated about once in this many bytes."},
    {"site-depth", FIELD(parse_count, site_depth), .least = 1, .most = MAX_SITE_DEPTH,
     .initial = "8", .expects = "a number from 1 to 32",
     .help = "How many callers `sites` notes, innermost first."},

    {"stacks", FLAG(stacks), .initial = "on", .declaration = true,
     .help = "Scan stacks and registers for references."},
    {"whole-stacks", FLAG(whole_stacks), .initial = "off",
     .help = "Scan below the stack pointer too, for undeclared coroutines inside another stack."},
    {"statics", FLAG(statics), .initial = "on", .declaration = true,
     .help = "Scan static and thread-local data for references."},
    {"counted", FLAG(counted), .initial = "off", .declaration = true,
     .help = "Variables only borrow what is retained or stored, so refcount may free at once."},
    {"finalize", FIELD(parse_word, auto_finalize), .words = finalize_modes, .initial = "manual",
     .declaration = true,
     .help = "Whether finalizers wait for loam_run_finalizers(), or also run inside allocations."},
    {"tags", FIELD(parse_tags, encoding.tags), .initial = "any", .declaration = true,
     .expects = "any, or numbers from 0 to 7 joined by dots, such as 1.3",
     .help = "The values of a word's low three bits that make it a reference."},
    {"boxes", FIELD(parse_boxes, encoding), .initial = "none", .declaration = true,
     .expects = "none, or a hexadecimal range such as 0xfff9-0xfffc",
     .help = "The values of a NaN box's top 16 bits that make it a reference."},
};

enum { ROWS = sizeof rows / sizeof *rows };

/* Options that only one collector has. Giving one selects that collector. */
static const struct {
    const char *name;
    enum collector_id collector;
} owned[] = {{"belts", COLLECTOR_BELTWAY}, {"generations", COLLECTOR_GENERATIONAL}};

static struct span span_of(const char *text) {
    return (struct span){text, strlen(text)};
}

static const struct option_row *find_row(struct span name) {
    for (const struct option_row *row = rows; row < rows + ROWS; row++)
        if (spells(name, row->name)) return row;
    return NULL;
}

static const char *set_value(const struct option_row *row, struct span value,
                             struct config *config) {
    if (!means_zero(row, value)) return row->parse(row, value, config);
    memset((char *)config + row->offset, 0, row->size);
    return NULL;
}

void options_default(struct config *config) {
    memset(config, 0, sizeof *config);
    for (const struct option_row *row = rows; row < rows + ROWS; row++)
        set_value(row, span_of(row->initial), config);
}

/* ---- Writing messages ---- */

/* Adds to the string in `buffer` as much as fits. */
PRINTF_LIKE(3, 4) static void append(char *buffer, size_t size, const char *format, ...) {
    size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}

static void append_choices(char *buffer, size_t size, const struct option_row *row) {
    if (row->expects) append(buffer, size, "%s", row->expects);
    for (const char *const *word = row->words; word && *word; word++)
        append(buffer, size, "%s%s", word == row->words ? "" : word[1] ? ", " : " or ", *word);
    if (row->zero) append(buffer, size, ", or %s", row->zero);
}

/* How much of the user's text a message quotes, so that the choices always fit after it. */
static int shown(struct span text) {
    enum { MOST = 80 };
    return text.length < MOST ? (int)text.length : MOST;
}

/* ---- Reading a list ---- */

/* One list of options: the program's, or the environment's. */
struct source {
    const char *next; /* the text that is still to be read */
    bool environment;
    bool retuning; /* the heap is in use */
    bool given[ROWS];
};

static const char *label(const struct source *source) {
    return source->environment ? "LOAM_OPTIONS" : source->retuning ? "loam_set_options" : "options";
}

static bool gave(const struct source *source, const char *name) {
    return source->given[find_row(span_of(name)) - rows];
}

static bool refuse_name(const struct source *source, struct span name) {
    char names[512] = "";
    for (const struct option_row *row = rows; row < rows + ROWS; row++)
        if (!source->environment || !row->declaration)
            append(names, sizeof names, "%s%s", *names ? ", " : "", row->name);
    const char *hint = is_digit(*name.start) ? " (commas and spaces end a value)" : "";
    for (int id = 0; id < COLLECTOR_COUNT; id++)
        if (spells(name, collector_names[id])) hint = " (write collector= before it)";
    set_error("%s: unknown option '%.*s'%s; the options are %s", label(source), shown(name),
              name.start, hint, names);
    return false;
}

static bool refuse_change(const struct option_row *refused) {
    char names[256] = "";
    for (const struct option_row *row = rows; row < rows + ROWS; row++)
        if (row->tuning) append(names, sizeof names, "%s%s", *names ? ", " : "", row->name);
    set_error("loam_set_options: '%s' is fixed when a heap is made; only these can change: %s",
              refused->name, names);
    return false;
}

static bool refuse_value(const struct source *source, const struct option_row *row,
                         struct span value, const char *problem) {
    char choices[256] = "";
    append_choices(choices, sizeof choices, row);
    set_error("%s: '%s%s%.*s' %s; %s takes %s", label(source), row->name, value.length ? "=" : "",
              shown(value), value.start, problem, row->name, choices);
    return false;
}

#define SEPARATORS ",; \t\r\n\v\f"

static const char *after_blanks(const char *text) {
    while (is_blank(*text)) text++;
    return text;
}

static struct span name_at(const char *text) {
    return (struct span){text, strcspn(text, SEPARATORS "=")};
}

static bool is_assigned(struct span name) {
    return *after_blanks(name.start + name.length) == '=';
}

/* Reads what follows an equals sign. Returns NULL, or what is wrong with it. */
static const char *read_value(struct source *source, const struct option_row *row,
                              struct span *value) {
    const char *start = after_blanks(source->next);
    if (*start == '"' || *start == '\'') {
        const char *close = start + 1 + strcspn(start + 1, (char[]){*start, '\0'});
        *value = (struct span){start + 1, (size_t)(close - start - 1)};
        if (!*close) return "lacks its closing quote";
        source->next = close + 1;
        return NULL;
    }
    *value = (struct span){start, 0};
    /* In "nursery= verify=on", the second item is not the value of the first. */
    if (start != source->next && is_assigned(name_at(start))) return NULL;

    const char *end = start + strcspn(start, SEPARATORS);
    if (row->parse != parse_text && end != start && is_digit(end[-1])) {
        /* After a number, a word is its unit unless it starts the next item. */
        struct span word = name_at(after_blanks(end));
        if (word.length && !find_row(word) && !is_assigned(word)) end = word.start + word.length;
    }
    value->length = (size_t)(end - start);
    source->next = end;
    return NULL;
}

static bool apply_item(struct source *source, struct config *config) {
    struct span name = name_at(source->next);
    if (!name.length) name.length = strcspn(name.start, SEPARATORS);
    const struct option_row *row = find_row(name);
    if (!row) return refuse_name(source, name);
    if (row->declaration && source->environment) {
        set_error("LOAM_OPTIONS: '%s' describes the program itself, so only the program can set it",
                  row->name);
        return false;
    }

    if (source->retuning && !row->tuning) return refuse_change(row);

    struct span value = span_of(row->bare ? row->bare : "");
    const char *problem = NULL;
    source->next = after_blanks(name.start + name.length);
    if (*source->next == '=') {
        source->next++;
        problem = read_value(source, row, &value);
    }
    if (!problem) problem = value.length ? set_value(row, value, config) : "needs = and a value";
    if (problem) return refuse_value(source, row, value, problem);
    source->given[row - rows] = true;
    return true;
}

static bool select_collector(const struct source *source, struct config *config) {
    const char *chosen_by = gave(source, "collector") ? "collector" : NULL;
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) {
        if (!gave(source, owned[i].name)) continue;
        if (chosen_by && config->collector != owned[i].collector) {
            set_error("%s: '%s' is for collector=%s, but '%s' selects %s", label(source),
                      owned[i].name, collector_names[owned[i].collector], chosen_by,
                      collector_names[config->collector]);
            return false;
        }
        config->collector = owned[i].collector;
        chosen_by = owned[i].name;
    }
    return true;
}

static bool apply_source(struct source *source, struct config *config) {
    if (!source->next) return true;
    while (*(source->next += strspn(source->next, SEPARATORS)))
        if (!apply_item(source, config)) return false;
    return select_collector(source, config);
}

/* Checks that the option `name`, of `size` bytes, is within max-heap. */
static bool fits(const struct source *program, const struct source *environment,
                 const struct config *config, const char *name, size_t size) {
    if (!config->max_heap || size <= config->max_heap) return true;
    bool blamed = gave(environment, name) || gave(environment, "max-heap");
    set_error("%s: %s (%zu bytes) is above max-heap (%zu bytes)",
              label(blamed ? environment : program), name, size, config->max_heap);
    return false;
}

/* On failure the settings are half changed. */
static bool apply_both(struct source *program, struct config *config) {
    /* A set-user-ID program must not take orders, such as a file to write, from its caller. */
    struct source environment = {.next = os_environment("LOAM_OPTIONS"), .environment = true};
    return apply_source(program, config) && apply_source(&environment, config) &&
           fits(program, &environment, config, "min-heap", config->min_heap) &&
           fits(program, &environment, config, "nursery", config->nursery);
}

bool options_apply(struct config *config, const char *text) {
    struct config result = *config;
    if (!apply_both(&(struct source){.next = text}, &result)) return false;
    *config = result;
    return true;
}

/* Other threads read the rest meanwhile, so only what has changed is written. */
bool options_retune(struct config *config, const char *text, size_t most_heap) {
    struct config result = *config;
    if (!apply_both(&(struct source){.next = text, .retuning = true}, &result)) return false;
    if (result.max_heap > max_size(most_heap, config->max_heap)) {
        set_error("loam_set_options: max-heap cannot be above the %zu bytes that the heap has "
                  "addresses for",
                  most_heap);
        return false;
    }
    for (const struct option_row *row = rows; row < rows + ROWS; row++) {
        char *to = (char *)config + row->offset, *from = (char *)&result + row->offset;
        if (row->tuning && memcmp(to, from, row->size) != 0) memcpy(to, from, row->size);
    }
    return true;
}

/* ---- Help ---- */

static char help[8192];

/* Adds `text` to the help as indented lines. */
static void add_paragraph(const char *text) {
    enum { WIDTH = 74 };
    while (*text) {
        size_t length = strlen(text);
        for (size_t at = WIDTH; at && length > WIDTH; at--)
            if (text[at] == ' ') length = at;
        append(help, sizeof help, "      %.*s\n", (int)length, text);
        text = after_blanks(text + length);
    }
}

static void add_rows(const char *heading, bool declarations) {
    append(help, sizeof help, "%s\n\n", heading);
    for (const struct option_row *row = rows; row < rows + ROWS; row++) {
        if (row->declaration != declarations) continue;
        char text[512] = "";
        append(text, sizeof text, "%s Takes ", row->help);
        append_choices(text, sizeof text, row);
        append(text, sizeof text, ".");
        append(help, sizeof help, "  %s=%s\n", row->name, row->initial);
        add_paragraph(text);
    }
}

static void write_help(void) {
    add_rows("Options for loam_heap_create() and LOAM_OPTIONS, which overrides it. Part them\n"
             "with commas or spaces. Each is shown with its default; 1k is 1024 bytes.",
             false);
    add_rows("\nWhat a program declares about itself. LOAM_OPTIONS cannot set these.", true);
}

const char *loam_options_help(void) {
    static os_once_flag once;
    os_once(&once, write_help);
    return help;
}
