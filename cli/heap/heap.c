/* loam heap: what holds the memory in a heap snapshot, or what grew between two. */
#include "analysis.h"
#include "commands.h"
#include "common/arguments.h"

#include "base/config.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_ROWS = 10, MOST_ROWS = 100000 };

static const char about[] =
    "List what retains the most memory in a heap snapshot, with the path to it from a root. Given "
    "an earlier snapshot too, list what grew. Or open one object, to see what refers to it and "
    "what it holds."
    "\vExamples:\n"
    "  loam run --snapshot app.heapsnapshot guile script.scm\n"
    "  loam heap app.heapsnapshot\n"
    "  loam heap --holder 1 app.heapsnapshot\n"
    "  loam heap --skip 'xmalloc,libguile*' --depth 2 app.heapsnapshot\n"
    "  loam heap --top 3 --json app.1.heapsnapshot app.2.heapsnapshot\n\n"
    "A link that is marked conservative is a word that looks like a pointer, and may be none.";

enum { HOLDER = 256, OBJECT, SKIP, DEPTH };

static const struct argp_option flags[] = {
    {"top", 'n', "COUNT", 0, "List at most this many of each thing; 10 by default", 0},
    {"holder", HOLDER, "NUMBER", 0, "Open the holder that has this number in the list", 0},
    {"object", OBJECT, "ID", 0, "Open the object with this id, such as @57", 0},
    {"skip", SKIP, "PATTERNS", 0, "Start allocation sites past these functions or files", 0},
    {"depth", DEPTH, "COUNT", 0, "Tell allocation sites apart by this many frames", 0},
    {"json", 'j', NULL, 0, "Print JSON", 0},
    {0},
};

struct request {
    struct query query;
    bool json;
};

static uint32_t parse_id(const struct argp_state *state, const char *arg) {
    char *rest;
    long long id = strtoll(arg + (*arg == '@'), &rest, 10);
    if (*rest || id < 1 || id > UINT32_MAX)
        argp_error(state, "--object takes an id such as @57, not '%s'", arg);
    return (uint32_t)id;
}

static void add_skips(const struct argp_state *state, char *list, struct frame_filter *filter) {
    for (char *pattern; (pattern = strsep(&list, ", "));) {
        if (*pattern && filter->skip_count == MOST_SKIPS)
            argp_error(state, "--skip takes at most %d patterns", MOST_SKIPS);
        else if (*pattern)
            filter->skips[filter->skip_count++] = pattern;
    }
}

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct request *request = state->input;
    struct query *query = &request->query;
    switch (key) {
    case 'n':
        query->most = (size_t)parse_flag_count(state, "--top", arg, MOST_ROWS);
        return 0;
    case HOLDER:
        query->holder = (size_t)parse_flag_count(state, "--holder", arg, MOST_ROWS);
        return 0;
    case OBJECT:
        query->id = parse_id(state, arg);
        return 0;
    case SKIP:
        add_skips(state, arg, &query->frames);
        return 0;
    case DEPTH:
        query->frames.depth = (size_t)parse_flag_count(state, "--depth", arg, MAX_SITE_DEPTH);
        return 0;
    case ARGP_KEY_END:
        if (query->holder && query->id) argp_error(state, "give either --holder or --object");
        return 0;
    case 'j':
        request->json = true;
        return 0;
    case ARGP_KEY_ARG:
        if (query->earlier) argp_error(state, "at most two snapshots can be compared");
        query->earlier = query->file;
        query->file = arg;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no snapshot was named");
        return EINVAL;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int command_heap(int argc, char **argv) {
    const struct argp argp = {
        .options = flags, .parser = parse, .args_doc = "[EARLIER] SNAPSHOT", .doc = about};
    struct request request = {.query.most = DEFAULT_ROWS};
    if (argp_parse(&argp, argc, argv, 0, NULL, &request)) return EXIT_USAGE;
    struct findings findings;
    heap_analyse(&request.query, &findings);
    (request.json ? heap_print_json : heap_print_text)(&findings);
    heap_forget(&findings);
    return EXIT_SUCCESS;
}
