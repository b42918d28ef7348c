/* Jansson parses each event; this file only steps over the brackets and commas between them, so
 * that a trace needs no closing bracket and is never in memory as a whole. */
#include "trace_file.h"

#include "files.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { FORMAT_VERSION = 1, LONGEST_EVENT = 64 << 10 };

#define LARGEST_FILE (2LL << 30)
#define LARGEST_NUMBER 2e19 /* covers 64 bits, and keeps every sum finite */

struct reader {
    FILE *file;
    char window[4 * LONGEST_EVENT];
    size_t next, end;
    long long total;
    long line;
    bool started;
    double origin;
    char problem[512];
};

/* Keeps the first problem. Returns false. */
__attribute__((format(printf, 2, 3))) static bool refuse(struct reader *reader, const char *format,
                                                         ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!*reader->problem) vsnprintf(reader->problem, sizeof reader->problem, format, arguments);
    va_end(arguments);
    /* Jansson's messages quote the file. */
    for (char *c = reader->problem; *c; c++)
        if (!isprint((unsigned char)*c)) *c = '?';
    return false;
}

static bool within_limit(struct reader *reader, long long size) {
    return size <= LARGEST_FILE ||
           refuse(reader, "is larger than the limit of 2 GiB; `head -c 1G` gives a readable part");
}

/* ---- Text ---- */

/* Returns how many bytes are ready: enough for any event, unless the file ends. */
static size_t ready(struct reader *reader) {
    size_t left = reader->end - reader->next;
    if (left >= LONGEST_EVENT || feof(reader->file) || *reader->problem) return left;
    memmove(reader->window, reader->window + reader->next, left);
    size_t count = fread(reader->window + left, 1, sizeof reader->window - left, reader->file);
    if (ferror(reader->file)) refuse(reader, "cannot be read: %s", strerror(errno));
    within_limit(reader, reader->total += (long long)count);
    reader->next = 0;
    return reader->end = left + count;
}

static void advance(struct reader *reader, size_t count) {
    for (; count; count--) reader->line += reader->window[reader->next++] == '\n';
}

/* The next byte that is not white space, or EOF. */
static int peek(struct reader *reader) {
    while (ready(reader) && isspace((unsigned char)reader->window[reader->next]))
        advance(reader, 1);
    return reader->next < reader->end ? (unsigned char)reader->window[reader->next] : EOF;
}

static bool accept(struct reader *reader, const char *text) {
    size_t length = strlen(text);
    peek(reader);
    if (ready(reader) < length || memcmp(reader->window + reader->next, text, length) != 0)
        return false;
    advance(reader, length);
    return true;
}

/* Returns NULL with a problem, or without one if the file ends inside the event. */
static json_t *parse_event(struct reader *reader) {
    enum { PART_OF_A_CHARACTER = 3 };
    size_t size = ready(reader);
    json_error_t error;
    json_t *event = json_loadb(reader->window + reader->next, size,
                               JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &error);
    size_t used = (size_t)error.position;
    bool ran_out = used + PART_OF_A_CHARACTER >= size;
    if (event)
        advance(reader, used);
    else if (!ran_out)
        refuse(reader, "is damaged at line %ld: %s", reader->line + error.line - 1, error.text);
    else if (!feof(reader->file))
        refuse(reader, "has an event of more than 64 KiB at line %ld", reader->line);
    return event;
}

/* ---- Events ---- */

static const char *text_in(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool flag_in(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static double number_in(struct reader *reader, const json_t *object, const char *key, bool needed) {
    const json_t *field = json_object_get(object, key);
    double value = json_number_value(field);
    if (field ? json_is_number(field) && value >= 0 && value <= LARGEST_NUMBER : !needed)
        return value;
    refuse(reader, "is damaged at line %ld: \"%s\" is not a number from 0 to 2^64", reader->line,
           key);
    return 0;
}

/* Returns false for an event that is only for viewers, or is from a later release. */
static bool classify(const json_t *event, enum record_type *type) {
    static const struct {
        const char *category, *name;
    } types[] = {
        [RECORD_START] = {"loam", "start"},         [RECORD_PAUSE] = {"pause", NULL},
        [RECORD_PHASE] = {"phase", NULL},           [RECORD_BACKGROUND] = {"background", NULL},
        [RECORD_COLLECTION] = {"collection", NULL}, [RECORD_END] = {"loam", "end"},
        [RECORD_SETTINGS] = {"loam", "settings"},   [RECORD_EXIT] = {"loam", "exit"},
    };
    const char *category = text_in(event, "cat"), *name = text_in(event, "name");
    for (*type = RECORD_START; *type <= RECORD_END; ++*type)
        if (strcmp(category, types[*type].category) == 0 &&
            (!types[*type].name || strcmp(name, types[*type].name) == 0))
            return true;
    return false;
}

static struct settings read_settings(struct reader *reader, const json_t *args) {
    return (struct settings){.min_heap = number_in(reader, args, "min_heap", false),
                             .max_heap = number_in(reader, args, "max_heap", false),
                             .nursery = number_in(reader, args, "nursery", false),
                             .pause_goal = number_in(reader, args, "pause_ns", false),
                             .growth = number_in(reader, args, "growth_percent", false) / 100,
                             .trigger = number_in(reader, args, "trigger_percent", false) / 100};
}

static struct exit read_exit(struct reader *reader, const json_t *args) {
    return (struct exit){.signal = number_in(reader, args, "signal", false),
                         .status = number_in(reader, args, "status", false),
                         .peak_resident = number_in(reader, args, "peak_resident", false)};
}

static void read_start(struct reader *reader, const json_t *args, struct record *record) {
    double version = number_in(reader, args, "version", true);
    if (version != FORMAT_VERSION)
        refuse(reader, "is a trace of version %g, and this loam reads version %d", version,
               FORMAT_VERSION);
    if (reader->started) refuse(reader, "has a second start at line %ld", reader->line);
    reader->started = true;
    reader->origin = record->time;
    record->program = text_in(args, "program");
    record->collector = text_in(args, "collector");
    record->settings = read_settings(reader, args);
    record->checking = flag_in(args, "checking");
}

static void read_sizes(struct reader *reader, const json_t *args, struct record *record) {
    record->allocated = number_in(reader, args, "allocated", true);
    record->live = number_in(reader, args, "live", true);
    record->heap = number_in(reader, args, "heap", true);
    record->condemned = number_in(reader, args, "condemned", false);
    record->survived = number_in(reader, args, "survived", record->condemned > 0);
    record->peak_heap = number_in(reader, args, "peak_heap", false);
    record->full = flag_in(args, "full");
    record->write_tracking_refused = flag_in(args, "write_tracking_refused");
    if (record->survived > record->condemned)
        refuse(reader, "is damaged at line %ld: more survived than was condemned", reader->line);
}

/* Returns whether there is a record. */
static bool read_record(struct reader *reader, const json_t *event, struct record *record) {
    *record = (struct record){.name = text_in(event, "name")};
    bool known = classify(event, &record->type);
    if (!reader->started && !(known && record->type == RECORD_START))
        return refuse(reader, "is not a trace of Loam's: its first event is not \"start\"");
    if (!known) return false;
    const json_t *args = json_object_get(event, "args");
    record->time = number_in(reader, event, "ts", true);
    if (record->type == RECORD_START)
        read_start(reader, args, record);
    else if (record->type == RECORD_COLLECTION || record->type == RECORD_END)
        read_sizes(reader, args, record);
    else if (record->type == RECORD_SETTINGS)
        record->settings = read_settings(reader, args);
    else if (record->type == RECORD_EXIT)
        record->exit = read_exit(reader, args);
    else
        record->duration = number_in(reader, event, "dur", true) * 1000;
    record->time = (record->time - reader->origin) * 1000;
    if (record->time < 0)
        refuse(reader, "is damaged at line %ld: the event comes before the start", reader->line);
    return !*reader->problem;
}

static bool read_opening(struct reader *reader) {
    struct stat status;
    if (fstat(fileno(reader->file), &status) == 0 && !within_limit(reader, status.st_size))
        return false;
    size_t size = ready(reader);
    const char *disguise = disguise_of(reader->window, size);
    if (disguise) return refuse(reader, "%s", disguise);
    accept(reader, BYTE_ORDER_MARK);
    if (peek(reader) == EOF)
        return refuse(reader, "is empty: no program made a heap on Loam while it was recorded");
    return accept(reader, "[") ||
           refuse(reader, "is not a trace of Loam's: it does not begin with [");
}

static void read_events(struct reader *reader, void (*take)(const struct record *, void *),
                        void *data) {
    while (!*reader->problem && peek(reader) != EOF && peek(reader) != ']') {
        json_t *event = parse_event(reader);
        if (!event) return;
        struct record record;
        if (read_record(reader, event, &record)) take(&record, data);
        json_decref(event);
        if (!accept(reader, ",") && peek(reader) != EOF && peek(reader) != ']')
            refuse(reader, "is damaged at line %ld: a comma is missing", reader->line);
    }
    if (accept(reader, "]") && peek(reader) != EOF)
        refuse(reader, "is damaged at line %ld: there is more after the closing ]", reader->line);
}

const char *trace_file_read(const char *path, void (*take)(const struct record *, void *),
                            void *data) {
    static struct reader reader;
    reader = (struct reader){.file = fopen(path, "re"), .line = 1};
    if (!reader.file) {
        refuse(&reader, "cannot be read: %s", strerror(errno));
        return reader.problem;
    }
    if (read_opening(&reader)) read_events(&reader, take, data);
    if (!reader.started) refuse(&reader, "has no complete event");
    fclose(reader.file);
    return *reader.problem ? reader.problem : NULL;
}
