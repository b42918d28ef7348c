#include "shapes.h"

#include <loam/loam.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

typedef struct node {
    struct node *next;
    size_t value;
} node;

typedef struct array {
    size_t length;
    void *at[];
} array;

struct site {
    loam_heap *heap;
    loam_thread *self;
    loam_kind nodes, arrays;
    size_t own_bytes;
};

static void *must(void *result) {
    if (result) return result;
    (void)fprintf(stderr, "shapes: %s\n", *loam_error() ? loam_error() : "the system refused");
    abort();
}

/* Static data is left out, and stacks where a shape has no need of them, so that all can die. */
static struct site open_site(const char *options, bool stacks) {
    char text[512];
    (void)snprintf(text, sizeof text, "%s,statics=off,stacks=%s", options, stacks ? "on" : "off");
    struct site site = {.heap = must(loam_heap_create(text))};
    site.self = must(loam_attach(site.heap));
    site.nodes = LOAM_KIND(site.heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next);
    site.arrays = LOAM_ARRAY_KIND(site.heap, LOAM_BARRIERED | LOAM_MOVABLE, array, at);
    return site;
}

static loam_stats stats_of(const struct site *site) {
    loam_stats stats;
    loam_get_stats(site->heap, &stats, sizeof stats);
    return stats;
}

static struct shape_result close_site(struct site *site, const char *problem) {
    loam_stats stats = stats_of(site);
    loam_heap_destroy(site->heap);
    return (struct shape_result){problem, stats.peak_heap_bytes, stats.collections,
                                 site->own_bytes};
}

static size_t survivors(const struct site *site) {
    loam_collect(site->self, LOAM_FULL);
    return stats_of(site).live_objects;
}

static node *new_node(const struct site *site, loam_thread *self, size_t value) {
    node *object = must(loam_alloc(self, site->nodes, sizeof *object));
    object->value = value;
    return object;
}

static array *new_array(const struct site *site, size_t length) {
    return must(loam_alloc(site->self, site->arrays, sizeof(array) + length * sizeof(void *)));
}

/* The caller keeps `*list` in a root. */
static void prepend(const struct site *site, loam_thread *self, node **list, size_t length) {
    for (size_t value = 1; value <= length; value++) {
        node *head = new_node(site, self, value);
        LOAM_INIT(self, head, next, *list);
        *list = head;
    }
}

static bool is_whole(const node *list, size_t length) {
    for (; length > 0; length--, list = list->next)
        if (!list || list->value != length) return false;
    return true;
}

static const char *verdict(bool whole, bool died) {
    return !whole ? "an object was lost" : !died ? "garbage was kept" : NULL;
}

/* ---- One long path, and one wide object ---- */

static const char *build_list(const struct site *site, size_t length) {
    node *list = NULL;
    LOAM_LOCAL(site->self, list);
    prepend(site, site->self, &list, length);
    bool whole = survivors(site) == length && is_whole(list, length);
    list = NULL;
    return verdict(whole, survivors(site) == 0);
}

/* Every slot leads to a node of its own, which has to be scanned in turn. */
static const char *build_array(const struct site *site, size_t length) {
    array *wide = new_array(site, length);
    LOAM_LOCAL(site->self, wide);
    for (size_t i = 0; i < length; i++)
        LOAM_STORE(site->self, wide, at[i], new_node(site, site->self, i));
    bool whole = survivors(site) == length + 1;
    for (size_t i = 0; i < length; i++) whole &= ((node *)wide->at[i])->value == i;
    wide = NULL;
    return verdict(whole, survivors(site) == 0);
}

/* ---- Ephemerons and finalizers ---- */

/* Each value is the next key. The chain runs to and fro between the ends of the table, so a pass
 * over the table in either direction finds at most two more links. */
static const char *build_ephemerons(const struct site *site, size_t length) {
    loam_thread *self = site->self;
    array *table = new_array(site, length);
    node *first = NULL, *key = NULL;
    LOAM_LOCAL(self, table);
    LOAM_LOCAL(self, first);
    LOAM_LOCAL(self, key);
    first = key = new_node(site, self, 0);
    for (size_t i = 0; i < length; i++) {
        node *value = new_node(site, self, i + 1);
        LOAM_LOCAL(self, value);
        LOAM_STORE(self, table, at[i % 2 ? length - 1 - i / 2 : i / 2],
                   must(loam_ephemeron_new(self, key, value)));
        key = value;
    }
    key = NULL;
    bool whole = survivors(site) == 2 * length + 2;
    first = NULL;
    return verdict(whole, survivors(site) == length + 1);
}

static void count_finalized(loam_thread *self, void *object, void *sum) {
    (void)self;
    *(size_t *)sum += ((node *)object)->value;
}

static const char *build_finalizers(const struct site *site, size_t length) {
    size_t sum = 0;
    node *list = NULL;
    LOAM_LOCAL(site->self, list);
    for (size_t i = 0; i < length; i++) {
        prepend(site, site->self, &list, 1);
        if (!loam_set_finalizer(site->self, list, count_finalized, &sum, LOAM_UNORDERED))
            return loam_error();
        for (int garbage = 0; garbage < 16; garbage++) new_node(site, site->self, 0);
    }
    bool whole = survivors(site) == length && !loam_run_finalizers(site->self);
    list = NULL;
    whole &= survivors(site) == length;
    loam_run_finalizers(site->self);
    return verdict(whole, sum == length && survivors(site) == 0);
}

#define EXACT_SHAPE(name)                                                                          \
    static struct shape_result run_##name(const char *options, size_t size) {                      \
        struct site site = open_site(options, false);                                              \
        return close_site(&site, build_##name(&site, size));                                       \
    }

EXACT_SHAPE(list)
EXACT_SHAPE(array)
EXACT_SHAPE(ephemerons)
EXACT_SHAPE(finalizers)

/* ---- Fibers: each keeps a list on its stack, and makes garbage in each turn ---- */

enum { FIBER_STACK = 64 * 1024, KEPT = 4, GARBAGE = 256, TURNS = 2 };

struct task {
    const struct site *site;
    loam_fiber *fiber;
    ucontext_t context, *scheduler;
    bool whole;
};

static void swap_in(void *arg) {
    struct task *task = arg;
    swapcontext(task->scheduler, &task->context);
}

static void swap_out(void *arg) {
    struct task *task = arg;
    swapcontext(&task->context, task->scheduler);
}

static void run_task(unsigned high, unsigned low) {
    struct task *task = (struct task *)((uintptr_t)high << 32 | low);
    loam_thread *self = task->site->self;
    node *list = NULL;
    prepend(task->site, self, &list, KEPT);
    for (node *volatile kept = list;;) {
        for (int i = 0; i < GARBAGE; i++) new_node(task->site, self, 0);
        task->whole = is_whole(kept, KEPT);
        loam_fiber_switch(self, task->fiber, swap_out, task);
    }
}

static void start_task(struct task *task, char *stack) {
    task->fiber = must(loam_fiber_new(task->site->self, stack, FIBER_STACK));
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBER_STACK};
    makecontext(&task->context, (void (*)(void))run_task, 2, (unsigned)((uintptr_t)task >> 32),
                (unsigned)(uintptr_t)task);
}

static struct shape_result run_fibers(const char *options, size_t count) {
    struct site site = open_site(options, true);
    struct task *tasks = must(calloc(count, sizeof *tasks));
    char *stacks = mmap(NULL, count * FIBER_STACK, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    must(stacks == MAP_FAILED ? NULL : stacks);
    madvise(stacks, count * FIBER_STACK, MADV_NOHUGEPAGE);
    site.own_bytes = count * (sizeof *tasks + (size_t)getpagesize());
    ucontext_t scheduler;
    bool whole = true;
    for (size_t i = 0; i < count * TURNS; i++) {
        struct task *task = &tasks[i % count];
        if (i < count) {
            *task = (struct task){.site = &site, .scheduler = &scheduler};
            start_task(task, stacks + i * FIBER_STACK);
        }
        loam_fiber_switch(site.self, NULL, swap_in, task);
        whole &= task->whole;
    }
    whole &= survivors(&site) >= count * KEPT;
    for (size_t i = 0; i < count; i++) loam_fiber_free(site.self, tasks[i].fiber);
    bool died = survivors(&site) < count;
    munmap(stacks, count * FIBER_STACK);
    free(tasks);
    return close_site(&site, verdict(whole, died));
}

/* ---- Threads: all are attached at once, and each leaves when it has made its garbage ---- */

enum { THREAD_KEPT = 100, THREAD_GARBAGE = 20000, WAVES = 2 };

struct wave {
    const struct site *site;
    pthread_barrier_t all_attached;
};

static void *wait_for_all(void *wave) {
    pthread_barrier_wait(&((struct wave *)wave)->all_attached);
    return NULL;
}

static void *come_and_go(void *arg) {
    const struct site *site = ((struct wave *)arg)->site;
    loam_thread *self = must(loam_attach(site->heap));
    node *list = NULL;
    LOAM_LOCAL(self, list);
    prepend(site, self, &list, THREAD_KEPT);
    loam_blocking(self, wait_for_all, arg);
    for (int i = 0; i < THREAD_GARBAGE; i++) new_node(site, self, 0);
    return is_whole(list, THREAD_KEPT) ? arg : NULL;
}

static struct shape_result run_threads(const char *options, size_t count) {
    struct site site = open_site(options, false);
    struct wave wave = {.site = &site};
    pthread_t *threads = must(calloc(count, sizeof *threads));
    pthread_barrier_init(&wave.all_attached, NULL, (unsigned)count);
    loam_detach(site.self);
    bool whole = true;
    for (int round = 0; round < WAVES; round++) {
        for (size_t i = 0; i < count; i++)
            if (pthread_create(&threads[i], NULL, come_and_go, &wave) != 0) must(NULL);
        for (size_t i = 0; i < count; i++) {
            void *result;
            pthread_join(threads[i], &result);
            whole &= result != NULL;
        }
    }
    pthread_barrier_destroy(&wave.all_attached);
    free(threads);
    site.self = must(loam_attach(site.heap));
    return close_site(&site, verdict(whole, survivors(&site) == 0));
}

/* ---- Heaps, one after another ---- */

static struct shape_result run_heaps(const char *options, size_t count) {
    struct shape_result result = {0};
    for (size_t i = 0; i < count && !result.problem; i++)
        result = (i % 2 ? run_ephemerons : run_finalizers)(options, 200);
    return result;
}

const struct shape shapes[SHAPE_COUNT] = {
    {"list", 100000000, run_list},
    {"array", ((size_t)1 << 30) / sizeof(void *), run_array},
    {"ephemerons", 1000000, run_ephemerons},
    {"finalizers", 1000000, run_finalizers},
    {"fibers", 100000, run_fibers},
    {"threads", 500, run_threads},
    {"heaps", 1000, run_heaps},
};
