/* What a snapshot holds, and what is concluded from it. Each goes through a file. */
#include "heap/analysis.h"
#include "heap/read.h"

#include "os/os.h"
#include "support/objects.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct graph graph;
static struct findings findings;

static void take(struct fixture *f) {
    assert_true(loam_write_snapshot(f->self, "now"));
    graph_free(&graph);
    graph = (struct graph){0};
    heap_read("now", &graph);
}

static void ask(struct query query) {
    query.file = "now";
    query.most = query.most ? query.most : 10;
    heap_forget(&findings);
    heap_analyse(&query, &findings);
}

static void analyse(struct fixture *f, const char *earlier) {
    assert_true(loam_write_snapshot(f->self, "now"));
    ask((struct query){.earlier = earlier});
}

static size_t count_named(const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < graph.nodes.count; i++) count += !strcmp(graph_name(&graph, i), name);
    return count;
}

static size_t count_edges(enum edge_type type) {
    size_t count = 0;
    VEC_FOREACH (struct graph_edge, edge, &graph.edges) count += edge->type == type;
    return count;
}

/* The result lasts until the next call. */
static const char *why(struct fixture *f, const void *object) {
    static char *text;
    free(text);
    text = loam_why_alive(f->self, object);
    if (!text) fail_msg("%s", loam_error());
    return text;
}

static void *registry, *other_registry;

static void add_registries(struct fixture *f) {
    registry = other_registry = NULL;
    assert_true(LOAM_GLOBAL(f->self, registry) && LOAM_GLOBAL(f->self, other_registry));
}

static void it_holds_what_is_reachable_and_changes_nothing(struct fixture *f) {
    open_exact(f, "verify");
    add_registries(f);
    registry = new_list(f, 1000);
    new_list(f, 50);
    take(f);
    assert_int_equal(count_named("node"), 1000);
    collect_every_way(f);
    take(f);
    assert_int_equal(count_named("node"), 1000);
    assert_list(f, registry, 1000);
    registry = NULL;
    assert_int_equal(survivors(f), 0);
}

static void it_can_be_taken_at_any_step_of_a_cycle(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    registry = new_list(f, 1000);
    start_cycle(f);
    for (int steps = 0; steps < 20 && loam_step(f->self, 0); steps++) {
        take(f);
        assert_int_equal(count_named("node"), 1000);
    }
    finish_cycle(f);
    assert_list(f, registry, 1000);
    assert_int_equal(survivors(f), 1000);
}

static void ids_follow_objects_and_are_not_reused(struct fixture *f) {
    open_exact(f, "stress=100");
    add_registries(f);
    other_registry = new_list(f, 200);
    registry = new_list(f, 300);
    assert_true(loam_write_snapshot(f->self, "before"));
    other_registry = NULL;
    loam_collect(f->self, LOAM_RELEASE);
    other_registry = new_list(f, 200);
    take(f);
    struct graph before = {0};
    heap_read("before", &before);
    size_t kept = 0;
    VEC_FOREACH (struct graph_node, now, &graph.nodes)
        VEC_FOREACH (struct graph_node, then, &before.nodes)
            kept += now->type == NODE_NAMED && now->id == then->id;
    graph_free(&before);
    assert_int_equal(kept, 300);
}

static void a_path_names_the_variable_and_the_fields(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    registry = new_array(f, 4);
    node *list = new_list(f, 100);
    LOAM_STORE(f->self, (array *)registry, at[2], list);
    node *last = list;
    LOAM_LOCAL(f->self, last);
    while (last->next) last = last->next;
    assert_string_equal(why(f, &last->value), "registered roots\n"
                                              "  registry -> array\n"
                                              "  [3] -> node\n"
                                              "  next -> node (99 times)\n");
    registry = NULL;
    assert_mentions(why(f, last), " of the main thread\n");
}

static void the_call_and_the_command_give_the_same_path(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    registry = loam_alloc(f->self, LOAM_BYTES, 64 * KIB);
    void *large = registry;
    for (int i = 0; i < 100; i++) {
        node *link = new_node(f, i);
        loam_store(f->self, i % 2 ? &link->next : &link->other, registry);
        registry = link;
    }
    analyse(f, NULL);
    char text[2048] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    path_print(out, &findings.graph, &findings.holders[0].path, 0);
    fclose(out);
    assert_string_equal(why(f, large), text);
    assert_mentions(text, "  ... 77 more ...\n");
    assert_mentions(text, "other -> bytes 65536 B\n");
}

static void conservative_links_are_marked(struct fixture *f) {
    static void **volatile in_static_data;
    open_scanned(f, "");
    registry = other_registry = NULL;
    in_static_data = loam_malloc(f->self, 40);
    node *list = in_static_data[1] = new_list(f, 2);
    const char *text = why(f, list->next);
    assert_mentions(text, "static data of snapshot_test\n");
    assert_mentions(text, "in_static_data");
    assert_mentions(text, " -> words 48 B (conservative)\n"
                          "  [1] -> node (conservative)\n"
                          "  next -> node\n");
    in_static_data = NULL;
}

static void pins_and_uncollectable_objects_are_roots(struct fixture *f) {
    open_exact(f, "");
    node *pinned = new_node(f, 1);
    assert_true(loam_pin(f->self, pinned));
    assert_string_equal(why(f, pinned), "pinned objects\n  [0] -> node\n");
    void *kept = loam_alloc(f->self, loam_kind_new(f->heap, NULL, LOAM_UNCOLLECTABLE, NULL), 16);
    assert_string_equal(why(f, kept), "uncollectable objects\n  [0] -> object 16 B\n");
    assert_true(loam_free(f->self, kept));
    take(f);
    assert_int_equal(count_named("object 16 B"), 0);
}

struct worker {
    struct fixture *f;
    int turn;
};

static void *hold_on_the_stack(void *arg) {
    struct worker *worker = arg;
    struct fixture mine = attach_to(worker->f);
    prctl(PR_SET_NAME, "holder");
    node *list = new_list(&mine, 2);
    pass_turn(&worker->turn, 1);
    await_turn(&worker->turn, 2);
    loam_keep_alive(list);
    return NULL;
}

static void a_stack_is_named_after_its_thread(struct fixture *f) {
    need_signals();
    open_scanned(f, "statics=off");
    struct worker worker = {.f = f};
    pthread_t thread = start_thread(hold_on_the_stack, &worker);
    await_turn(&worker.turn, 1);
    take(f);
    pass_turn(&worker.turn, 2);
    join_thread(f->self, thread);
    size_t roots = 0;
    FOR_EACH_EDGE (index, &graph, 0) {
        const char *name = graph_name(&graph, graph_edge(&graph, index)->to);
        roots += strstr(name, "stack of thread ") && strstr(name, " (holder)");
    }
    assert_int_equal(roots, 1);
}

static void a_weak_reference_is_a_weak_edge(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    other_registry = new_list(f, 1000);
    registry = loam_weak_new(f->self, other_registry);
    take(f);
    assert_int_equal(count_edges(EDGE_WEAK), 1);
    analyse(f, NULL);
    assert_int_equal(findings.holders[0].objects, 1000);
    other_registry = NULL;
    take(f);
    assert_int_equal(count_named("node") + count_edges(EDGE_WEAK), 0);
}

/* Each value is the next key, and the table lists them last to first. */
static void an_ephemerons_value_hangs_on_its_key(struct fixture *f) {
    enum { LENGTH = 100 };
    open_exact(f, "");
    add_registries(f);
    registry = new_array(f, LENGTH);
    node *key = other_registry = new_node(f, 0), *value = NULL;
    LOAM_LOCAL(f->self, key);
    LOAM_LOCAL(f->self, value);
    for (int i = LENGTH; i-- > 0; key = value) {
        value = new_node(f, i);
        loam_weak *entry = loam_ephemeron_new(f->self, key, value);
        LOAM_STORE(f->self, (array *)registry, at[i], entry);
    }
    assert_string_equal(why(f, value), "registered roots\n"
                                       "  other_registry -> node\n"
                                       "  (ephemeron value) -> node (100 times)\n");
    key = value = NULL;
    take(f);
    assert_int_equal(count_named("node"), LENGTH + 1);
    other_registry = NULL;
    take(f);
    assert_int_equal(count_named("node"), 0);
}

static void names_stay_text(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    static const char name[] = "\"<b>\\\n\033[2J\302\233 from \346\234\250";
    registry = loam_alloc(f->self, loam_kind_new(f->heap, name, 0, NULL), 16);
    assert_mentions(why(f, registry), "\"<b>\\\\x0a\\x1b[2J\\x9b from \346\234\250\n");
    analyse(f, NULL);
    assert_string_equal(findings.names.rows[0].name, name);
}

static NOINLINE void make_first(struct fixture *f) {
    void **link = loam_malloc(f->self, 24);
    *link = registry;
    registry = link;
}

static NOINLINE void make_second(struct fixture *f) {
    void **link = loam_malloc(f->self, 24);
    *link = other_registry;
    other_registry = link;
}

static int64_t samples_from(const char *function) {
    int64_t count = 0;
    for (size_t i = 0; i < findings.sites.count; i++)
        if (!strncmp(findings.sites.rows[i].name, function, strlen(function)))
            count += findings.sites.rows[i].count;
    return count;
}

static void alternate(struct fixture *f, const char *options, int times) {
    open_exact(f, options);
    add_registries(f);
    for (int i = 0; i < times; i++) {
        make_first(f);
        make_second(f);
    }
    loam_collect(f->self, LOAM_FULL);
    analyse(f, NULL);
    assert_int_equal(findings.total.count, 2 * times);
    assert_string_equal(findings.names.rows[0].name, "words 32 B");
}

/* A thousand of each are expected, and the bounds are over nine standard deviations away. */
static void sites_that_alternate_are_sampled_alike(struct fixture *f) {
    alternate(f, "sites=1k,verify", 32000);
    assert_in_range(samples_from("make_first"), 700, 1300);
    assert_in_range(samples_from("make_second"), 700, 1300);
    alternate(f, "sites=1b", 500);
    assert_int_equal(samples_from("make_first"), 500);
    alternate(f, "", 500);
    assert_int_equal(findings.sites.count, 0);
}

static void a_site_follows_its_object_and_dies_with_it(struct fixture *f) {
    open_exact(f, "sites=1b,stress=10");
    add_registries(f);
    loam_kind unnamed = loam_kind_new(f->heap, "", LOAM_MOVABLE, NULL);
    for (int i = 0; i < 100; i++) registry = loam_alloc(f->self, unnamed, 16);
    make_second(f);
    assert_true(loam_free(f->self, other_registry));
    other_registry = registry;
    make_first(f);
    loam_collect(f->self, LOAM_RELEASE);
    analyse(f, NULL);
    assert_int_equal(samples_from(__func__), 1);
    assert_int_equal(samples_from("make_first"), 1);
    assert_int_equal(findings.sites.count, 2);
}

/* The barriers keep each call from becoming a jump. */
static NOINLINE void *wrap_inner(struct fixture *f) {
    void *made = loam_malloc(f->self, 24);
    loam_keep_alive(made);
    return made;
}

static NOINLINE void *wrap_outer(struct fixture *f, int times) {
    void *made = times > 1 ? wrap_outer(f, times - 1) : wrap_inner(f);
    loam_keep_alive(made);
    return made;
}

/* Of the one site that there is. */
static int count_frames(void) {
    assert_int_equal(findings.sites.count, 1);
    int frames = 1;
    for (const char *at = findings.sites.rows[0].name; (at = strstr(at + 1, FRAME_JOINT));)
        frames++;
    return frames;
}

static void sample_through_wrappers(struct fixture *f, const char *options) {
    open_exact(f, options);
    add_registries(f);
    registry = wrap_outer(f, 20);
    analyse(f, NULL);
}

static void a_site_is_as_deep_as_asked_and_can_start_past_wrappers(struct fixture *f) {
    sample_through_wrappers(f, "sites=1b");
    assert_int_equal(count_frames(), 8);
    assert_int_equal(samples_from("wrap_inner"), 1);
    ask((struct query){.frames = {{"wrap_*"}, 1, 0}});
    assert_int_equal(count_frames(), 1);
    sample_through_wrappers(f, "sites=1b,site-depth=1");
    assert_int_equal(count_frames(), 1);

    sample_through_wrappers(f, "sites=1b,site-depth=22");
    assert_int_equal(count_frames(), 22);
    ask((struct query){.frames = {{"wrap_outer*"}, 1, 2}});
    assert_int_equal(count_frames(), 2);
    assert_int_equal(samples_from("wrap_inner"), 1);
    ask((struct query){.frames = {{"wrap_outer*", "wrap_inner*"}, 2, 0}});
    assert_int_equal(count_frames(), 1);
    assert_int_equal(samples_from("wrap_"), 0);
}

static const char *preview_for(struct fixture *f, loam_kind kind, size_t size, const void *bytes,
                               size_t count) {
    registry = memcpy(memset(loam_alloc(f->self, kind, size), 0, size), bytes, count);
    analyse(f, NULL);
    return findings.holders[0].texts[0] ? findings.holders[0].texts[0] : "none";
}

#define PREVIEW(size, bytes) preview_for(f, LOAM_BYTES, size, bytes, sizeof(bytes))

static void text_is_previewed_only_on_request(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    assert_string_equal(PREVIEW(32, "a secret word"), "none");
    assert_int_not_equal(system("grep -q secret now"), 0);

    open_exact(f, "previews");
    add_registries(f);
    assert_string_equal(PREVIEW(32, "a \"secret\"\n\346\234\250"), "a \"secret\"\n\346\234\250");
    assert_string_equal(PREVIEW(16, "key"), "key");
    assert_string_equal(PREVIEW(64, "\1UUUUU\0\0\7\0\0\0\0\0\0\0past a header"), "past a header");
    assert_string_equal(PREVIEW(64, u"two bytes each"), "two bytes each");
    assert_string_equal(PREVIEW(64, U"four bytes each"), "four bytes each");
    assert_string_equal(PREVIEW(MIB, "forty-seven bytes, and then one of three bytes \346\234\250"),
                        "forty-seven bytes, and then one of three bytes ");
    assert_string_equal(preview_for(f, LOAM_BYTES, 16, "sixteen, no end.", 16), "sixteen, no end.");
    assert_string_equal(PREVIEW(32, "\1\2\3\4\377\376\33[2J\302\233"), "none");
    assert_string_equal(preview_for(f, LOAM_WORDS, 32, "may hold references", 19), "none");
}

static void a_preview_passes_over_a_protected_page(struct fixture *f) {
    size_t page = (size_t)getpagesize();
    open_exact(f, "previews");
    add_registries(f);
    registry = loam_alloc_aligned(f->self, LOAM_BYTES, 16 * page, page);
    assert_int_equal(mprotect(registry, page, PROT_NONE), 0);
    analyse(f, NULL);
    assert_int_equal(mprotect(registry, page, PROT_READ | PROT_WRITE), 0);
    assert_int_equal(findings.holders[0].retained, 16 * page);
}

static void an_opened_object_shows_both_ends_of_its_links(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    registry = new_array(f, 3);
    for (int i = 0; i < 3; i++) {
        node *list = new_list(f, 100 + i);
        LOAM_STORE(f->self, (array *)registry, at[i], list);
    }
    other_registry = loam_weak_new(f->self, ((array *)registry)->at[2]);
    analyse(f, NULL);
    ask((struct query){.holder = 1});
    const struct opened *opened = findings.opened;
    assert_int_equal(opened->holder.objects, 102);
    assert_string_equal(graph_name(&findings.graph, opened->dominator), "array");
    assert_int_equal(opened->referrers.total, 2);
    assert_int_equal(opened->referrers.rows[0].node, opened->dominator);
    assert_int_equal(opened->referrers.rows[1].edge->type, EDGE_WEAK);

    ask((struct query){.id = graph_node(&findings.graph, opened->dominator)->id, .most = 2});
    opened = findings.opened;
    assert_int_equal(opened->holder.objects, 304);
    assert_int_equal(opened->holder.path.count, 1);
    assert_int_equal(opened->references.total, 3);
    assert_int_equal(opened->references.count, 2);
    assert_int_equal(opened->references.rows[0].retained, 102 * 32);
    assert_int_equal(opened->references.rows[1].retained, 101 * 32);
}

enum { PAINTED = 64 * KIB, PAINT = 0xa5 };

/* Paints the stack below the caller, or says how much of that paint has gone. */
static NOINLINE size_t stack_below(bool paint) {
    unsigned char area[PAINTED];
    volatile unsigned char *volatile bytes = area;
    size_t clean = 0;
    for (size_t i = 0; paint && i < PAINTED; i++) bytes[i] = PAINT;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the last call set them */
    while (clean < PAINTED && bytes[clean] == PAINT) clean++;
    return PAINTED - clean;
}

static void sampling_and_exhaustion_take_little_of_the_callers_stack(struct fixture *f) {
    if (LOAM_SANITIZED) skip(); /* frames are much larger */
    open_exact(f, "max-heap=2m, sites, site-depth=32, previews, snapshot-on-oom");
    add_registries(f);
    stack_below(true);
    for (void **link; (link = loam_malloc(f->self, 200)); registry = link) *link = registry;
    assert_in_range(stack_below(false), 1, 8 * KIB);
    assert_int_equal(access("loam.oom.heapsnapshot", R_OK), 0);
}

static void a_long_list_is_one_holder_and_growth_is_net(struct fixture *f) {
    open_exact(f, "");
    add_registries(f);
    registry = new_list(f, 200000);
    other_registry = new_array(f, 2);
    node *list = new_list(f, 50000);
    LOAM_STORE(f->self, (array *)other_registry, at[0], list);
    analyse(f, NULL);
    assert_int_equal(findings.holder_count, 2);
    assert_int_equal(findings.holders[0].retained, 200000 * 32);
    assert_int_equal(findings.holders[1].objects, 50000);

    assert_int_equal(rename("now", "before"), 0);
    for (int i = 0; i < 1000; i++) {
        node *head = new_node(f, i);
        LOAM_STORE(f->self, head, next, ((array *)other_registry)->at[0]);
        LOAM_STORE(f->self, (array *)other_registry, at[0], head);
    }
    analyse(f, "before");
    assert_int_equal(findings.holder_count, 1);
    assert_int_equal(findings.holders[0].growth, 1000 * 32);
    assert_int_equal(findings.holders[0].objects, 51000);
}

static void failures_say_why(struct fixture *f) {
    open_exact(f, "");
    assert_false(loam_write_snapshot(f->self, "missing/now"));
    assert_mentions(loam_error(), "No such file");
    assert_false(loam_write_snapshot(f->self, "/dev/full"));
    assert_mentions(loam_error(), "No space");
    assert_null(loam_why_alive(f->self, f));
    assert_mentions(loam_error(), "not an object");
    assert_null(loam_heap_create("snapshot=missing/now"));
    assert_mentions(loam_error(), "No such file");
    assert_null(loam_heap_create("snapshot-signal=9"));
    assert_mentions(loam_error(), "USR2");
}

static int signal_self_and_end(void *arg) {
    struct fixture *f = arg;
    char name[64];
    other_registry = new_list(f, 5);
    kill(getpid(), SIGUSR2);
    snprintf(name, sizeof name, "last.%d", getpid());
    if (symlink(name, "childs") != 0) return 1;
    if (!freopen("/dev/null", "w", stderr)) return 1;
    close_heap(f);
    return 0;
}

static void a_forked_child_writes_files_of_its_own(struct fixture *f) {
    need_signals();
    open_exact(f, "snapshot=last, snapshot-signal=SigUsr2");
    add_registries(f);
    registry = new_list(f, 10);
    fflush(NULL);
    assert_int_equal(status_of_child(signal_self_and_end, f), 0);
    close_heap(f);
    static const struct {
        const char *file;
        size_t nodes;
    } expected[] = {{"last", 10}, {"last.1", 15}, {"childs", 15}};
    for (size_t i = 0; i < COUNT(expected); i++) {
        graph_free(&graph);
        graph = (struct graph){0};
        heap_read(expected[i].file, &graph);
        assert_int_equal(count_named("node"), expected[i].nodes);
    }
}

int main(void) {
    static const struct test tests[] = {
        /* First, so that nothing has been loaded or bound for it. */
        TEST(sampling_and_exhaustion_take_little_of_the_callers_stack, DEFAULT),
        TEST(it_holds_what_is_reachable_and_changes_nothing, ANY),
        TEST(it_can_be_taken_at_any_step_of_a_cycle, STEPS),
        TEST(ids_follow_objects_and_are_not_reused, ANY),
        TEST(a_path_names_the_variable_and_the_fields, ANY),
        TEST(the_call_and_the_command_give_the_same_path, DEFAULT),
        TEST(conservative_links_are_marked, DEFAULT),
        TEST(pins_and_uncollectable_objects_are_roots, ANY),
        TEST(a_stack_is_named_after_its_thread, DEFAULT),
        TEST(a_weak_reference_is_a_weak_edge, ANY),
        TEST(an_ephemerons_value_hangs_on_its_key, ANY),
        TEST(names_stay_text, DEFAULT),
        TEST(sites_that_alternate_are_sampled_alike, ANY),
        TEST(a_site_follows_its_object_and_dies_with_it, ANY),
        TEST(a_site_is_as_deep_as_asked_and_can_start_past_wrappers, DEFAULT),
        TEST(text_is_previewed_only_on_request, DEFAULT),
        TEST(a_preview_passes_over_a_protected_page, DEFAULT),
        TEST(an_opened_object_shows_both_ends_of_its_links, DEFAULT),
        TEST(a_long_list_is_one_holder_and_growth_is_net, DEFAULT),
        TEST(failures_say_why, DEFAULT),
        TEST(a_forked_child_writes_files_of_its_own, DEFAULT),
    };
    char folder[] = "/tmp/loam-snapshots-XXXXXX", command[64];
    if (!mkdtemp(folder) || chdir(folder) != 0) return 1;
    int failures = run_under_collectors(tests, COUNT(tests));
    snprintf(command, sizeof command, "rm -r %s", folder);
    return system(command) != 0 || failures;
}
