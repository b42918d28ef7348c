/* subject ACTION...: makes a heap, and does each action in turn. A number asks for that many
 * collections. */
#include <loam/loam.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static loam_heap *heap;
static loam_thread *self;

static void need(int success) {
    if (success) return;
    fprintf(stderr, "subject: %s\n", loam_error());
    exit(3);
}

static void collect(long count) {
    for (; count > 0; count--) {
        need(loam_malloc(self, 1000) != NULL);
        loam_collect(self, LOAM_FULL);
    }
}

static void make_heap(void) {
    need((heap = loam_heap_create(NULL)) && (self = loam_attach(heap)));
}

static void destroy_heap(void) {
    loam_heap_destroy(heap);
}

/* Keeps a few megabytes alive and drops many more, so that any collector does all that it can. */
static void churn(void) {
    enum { KEPT = 20000 };
    typedef struct node {
        struct node *next;
        char padding[120];
    } node;
    static node *volatile kept[KEPT];
    loam_kind nodes = LOAM_KIND(heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next);
    for (int i = 0; i < 15 * KEPT; i++)
        need((kept[i % KEPT] = loam_alloc(self, nodes, sizeof(node))) != NULL);
}

static void fork_child(long collections) {
    int status;
    if (fork() == 0) {
        collect(collections);
        exit(0);
    }
    need(wait(&status) > 0 && status == 0);
}

static void fork_busy_child(void) {
    fork_child(2);
}

static void fork_idle_child(void) {
    fork_child(0);
}

/* As a daemon might: whatever descriptor Loam had is now the file "own". */
static void take_descriptors(void) {
    int own = open("own", O_WRONLY | O_CREAT, 0600);
    for (int fd = 3; fd < 256; fd++) need(dup2(own, fd) == fd);
}

static void close_descriptors(void) {
    closefrom(3);
}

static void leave_folder(void) {
    need(chdir("/") == 0);
}

static void *collect_in_thread(void *name) {
    prctl(PR_SET_NAME, name);
    loam_collect(loam_attach(heap), LOAM_FULL);
    return NULL;
}

static void *run_thread(void *name) {
    pthread_t thread;
    need(pthread_create(&thread, NULL, collect_in_thread, name) == 0);
    pthread_join(thread, NULL);
    return NULL;
}

static void use_thread(void) {
    static char name[] = "\"\\\n\xff\xed\xa0\x80 \xe5\x9c\x9f";
    loam_blocking(self, run_thread, name);
}

static void exit_at_collection(const loam_event *event, void *data) {
    (void)data;
    if (event->type == LOAM_EVENT_COLLECTION) exit(0);
}

static void exit_in_callback(void) {
    loam_on_event(heap, exit_at_collection, NULL);
    collect(1);
}

static void crash(void) {
    raise(SIGKILL);
}

static void terminate(void) {
    raise(SIGTERM);
}

static void skip_handlers(void) {
    _exit(5);
}

static void spawn(void) {
    need(system("\"$SUBJECT\"") == 0);
}

typedef struct hoarded {
    struct hoarded *next;
} hoarded;

/* Adds to a list until it has that many more, or the heap is exhausted. */
static void hoard(loam_thread *thread, hoarded *volatile *list, size_t count) {
    loam_kind kind = LOAM_KIND(heap, 0, hoarded, next);
    for (hoarded *made; count-- && (made = loam_alloc(thread, kind, 256)); *list = made)
        made->next = *list;
}

static hoarded *volatile hoard_of_main;

static void hoard_some(void) {
    hoard(self, &hoard_of_main, 1000);
}

static void exhaust(void) {
    hoard(self, &hoard_of_main, SIZE_MAX);
}

static void ask_too_much(void) {
    need(!loam_malloc(self, (size_t)1 << 50));
}

static void *exhaust_and_exit(void *list) {
    hoard(loam_attach(heap), list, SIZE_MAX);
    _exit(5);
}

static void exhaust_in_threads(void) {
    static hoarded *lists[4];
    pthread_t thread;
    for (int i = 1; i < 4; i++) need(!pthread_create(&thread, NULL, exhaust_and_exit, &lists[i]));
    exhaust_and_exit(&lists[0]);
}

static loam_stats stats(void) {
    loam_stats now;
    loam_get_stats(heap, &now, sizeof now);
    return now;
}

static void print_collector(void) {
    puts(stats().collector);
}

static void fail_under_compact(void) {
    if (strcmp(stats().collector, "compact") != 0) return;
    fputs("out of luck\n", stderr);
    exit(4);
}

static void use_memory(void) {
    enum { SIZE = 64 << 20 };
    char *bytes = loam_malloc(self, SIZE);
    need(bytes != NULL);
    memset(bytes, 1, SIZE);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } actions[] = {
        {"heap", make_heap},
        {"destroy", destroy_heap},
        {"churn", churn},
        {"fork", fork_busy_child},
        {"fork-idle", fork_idle_child},
        {"take-descriptors", take_descriptors},
        {"close-descriptors", close_descriptors},
        {"chdir", leave_folder},
        {"thread", use_thread},
        {"exit-in-callback", exit_in_callback},
        {"crash", crash},
        {"terminate", terminate},
        {"abort", abort},
        {"skip-handlers", skip_handlers},
        {"spawn", spawn},
        {"hoard-some", hoard_some},
        {"exhaust", exhaust},
        {"ask-too-much", ask_too_much},
        {"exhaust-in-threads", exhaust_in_threads},
        {"print-collector", print_collector},
        {"fail-under-compact", fail_under_compact},
        {"use-memory", use_memory},
    };
    make_heap();
    for (int i = 1; i < argc; i++) {
        collect(strtol(argv[i], NULL, 10));
        for (size_t j = 0; j < sizeof actions / sizeof *actions; j++)
            if (strcmp(argv[i], actions[j].name) == 0) actions[j].run();
    }
    return 0;
}
