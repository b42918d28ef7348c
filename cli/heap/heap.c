/* loam heap: what holds the memory in a heap snapshot, or what grew between two. */
#include "analysis.h"
#include "commands.h"
#include "common/arguments.h"

#include <stdlib.h>

enum { DEFAULT_ROWS = 10, MOST_ROWS = 100000 };

static const char about[] =
    "List what retains the most memory in a heap snapshot, with the path to it from a root. Given "
    "an earlier snapshot too, list what grew."
    "\vExamples:\n"
    "  loam run --snapshot app.heapsnapshot guile script.scm\n"
    "  loam heap app.heapsnapshot\n"
    "  loam heap --top 3 --json app.1.heapsnapshot app.2.heapsnapshot\n\n"
    "A link that is marked conservative is a word that looks like a pointer, and may be none.";

static const struct argp_option flags[] = {
    {"top", 'n', "COUNT", 0, "List at most this many of each thing; 10 by default", 0},
    {"json", 'j', NULL, 0, "Print JSON", 0},
    {0},
};

struct request {
    const char *earlier, *file;
    int rows;
    bool json;
};

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct request *request = state->input;
    switch (key) {
    case 'n':
        request->rows = parse_flag_count(state, "--top", arg, MOST_ROWS);
        return 0;
    case 'j':
        request->json = true;
        return 0;
    case ARGP_KEY_ARG:
        if (request->earlier) argp_error(state, "at most two snapshots can be compared");
        request->earlier = request->file;
        request->file = arg;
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
    struct request request = {.rows = DEFAULT_ROWS};
    if (argp_parse(&argp, argc, argv, 0, NULL, &request)) return EXIT_USAGE;
    struct findings findings;
    heap_analyse(request.earlier, request.file, (size_t)request.rows, &findings);
    (request.json ? heap_print_json : heap_print_text)(&findings);
    heap_forget(&findings);
    return EXIT_SUCCESS;
}
