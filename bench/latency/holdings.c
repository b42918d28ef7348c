/* holdings WHAT: pauses while a program holds a great many of one thing. Each request makes a few
 * nodes that die young, and replaces one of a million along with what goes with it. `idle` is an
 * empty loop, which shows how long the machine itself stalls a thread. */
#include "latency.h"

#include <pthread.h>

enum {
    LIVE = 1000003,
    STEP = 7919,
    ROUNDS = 4,
    TEMPS = 7,
    RANGE = 32 << 20,
    THREADS = 1000,
    THREAD_STACK = 256 << 10
};

struct node {
    struct node *other;
    uint64_t number;
};

struct table {
    uint64_t unused;
    struct node *at[];
};

static loam_heap *heap;
static loam_thread *self;
static loam_kind nodes;
static struct table *strong, *weak;
static struct node **range;

static struct node *new_node(loam_thread *thread, uint64_t number) {
    struct node *node = loam_alloc(thread, nodes, sizeof *node);
    if (!node) die(loam_error());
    node->number = number;
    return node;
}

/* ---- What goes with a node ---- */

static void nothing(struct node *made, size_t slot) {
    (void)made, (void)slot;
}

static void pin(struct node *made, size_t slot) {
    if (!loam_retain(self, made) || !loam_release(self, strong->at[slot])) die(loam_error());
}

static void ephemeron(struct node *made, size_t slot) {
    struct node *key = strong->at[(slot + 1) % LIVE];
    if (key)
        LOAM_STORE(self, made, other, (void *)loam_ephemeron_new(self, key, new_node(self, 0)));
}

static void weak_slot(struct node *made, size_t slot) {
    LOAM_STORE(self, weak, at[below(LIVE)], made);
    (void)slot;
}

/* The requests go round and round a part of the range. */
static void root(struct node *made, size_t slot) {
    static size_t next;
    range[next++ % LIVE] = made;
    (void)slot;
}

static void finalize(loam_thread *thread, void *object, void *data) {
    (void)thread, (void)object, (void)data;
}

static void finalizer(struct node *made, size_t slot) {
    if (!loam_set_finalizer(self, made, finalize, NULL, LOAM_UNORDERED)) die(loam_error());
    if (slot % 64 == 0) loam_run_finalizers(self);
}

static void add_range(void) {
    range = calloc(1, RANGE);
    if (!range || !loam_add_roots(self, range, RANGE, 0)) die("cannot add the range");
}

/* ---- Idle threads ---- */

static pthread_barrier_t started;

static void *sleep_for_ever(void *arg) {
    pthread_barrier_wait(&started);
    for (;;) pause();
    return arg;
}

static void *idle(void *is_private) {
    loam_thread *thread = loam_attach(heap);
    if (!thread) die(loam_error());
    loam_fiber_set_private(thread, NULL, is_private != NULL);
    struct node *kept = new_node(thread, 0);
    loam_blocking(thread, sleep_for_ever, NULL);
    return kept;
}

static void start_threads(bool is_private) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    pthread_barrier_init(&started, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&thread, &attributes, idle, is_private ? heap : NULL))
            die("cannot start a thread");
    pthread_barrier_wait(&started);
}

/* ---- The run ---- */

static const struct {
    const char *name;
    void (*attach)(struct node *made, size_t slot);
} holdings[] = {{"nothing", nothing},        {"pins", pin},
                {"ephemerons", ephemeron},   {"weak-slots", weak_slot},
                {"finalizers", finalizer},   {"threads", nothing},
                {"shared-threads", nothing}, {"range", root}};

static void make_tables(bool with_weak) {
    const loam_field slot = {.offset = offsetof(struct table, at), .role = LOAM_WEAK};
    size_t size = sizeof(struct table) + LIVE * sizeof(void *);
    loam_kind weak_kind = loam_kind_new_fields(heap, "weak", LOAM_BARRIERED | LOAM_WEAK_LOADS,
                                               &slot, 1, slot.offset, sizeof(void *));
    strong = loam_alloc(self, LOAM_ARRAY_KIND(heap, LOAM_BARRIERED, struct table, at), size);
    weak = loam_alloc(self, weak_kind, with_weak ? size : sizeof *weak);
    if (!strong || !weak) die(loam_error());
}

static uint64_t run(void (*attach)(struct node *made, size_t slot)) {
    uint64_t hash = HASH_INIT;
    make_tables(attach == weak_slot);
    for (uint64_t i = 0; i < (uint64_t)(ROUNDS + 1) * LIVE; i++) {
        size_t slot = i * STEP % LIVE;
        if (i == LIVE) latency_begin(heap);
        if (i >= LIVE) hash = mix(hash, strong->at[slot]->number);
        for (int temp = 0; temp < TEMPS; temp++) new_node(self, 0);
        struct node *made = new_node(self, i);
        attach(made, slot);
        LOAM_STORE(self, strong, at[slot], made);
        if (i >= LIVE) latency_end_request();
    }
    return hash;
}

static uint64_t spin(void) {
    for (latency_begin(heap); latency.before - latency.began < 2000000000U;) latency_end_request();
    return HASH_INIT;
}

int main(int argc, char **argv) {
    const char *what = argc > 1 ? argv[1] : "";
    size_t chosen = 0, count = sizeof holdings / sizeof *holdings;
    while (chosen < count && strcmp(holdings[chosen].name, what) != 0) chosen++;
    if (chosen == count && strcmp(what, "idle") != 0)
        die("usage: holdings nothing | pins | ephemerons | weak-slots | finalizers | threads |"
            " shared-threads | range | idle");
    heap = loam_heap_create("pause=1ms");
    if (!heap || !(self = loam_attach(heap))) die(loam_error());
    nodes = LOAM_KIND(heap, LOAM_BARRIERED | LOAM_MOVABLE, struct node, other);
    if (strstr(what, "threads")) start_threads(strcmp(what, "threads") == 0);
    if (strcmp(what, "range") == 0) add_range();
    uint64_t hash = chosen < count ? run(holdings[chosen].attach) : spin();
    latency_print();
    print_checksum(hash);
    return 0;
}
