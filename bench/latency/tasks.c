/* tasks [count [shared]]: the latency of requests among many parked fibers. Each keeps a list that
 * only its stack refers to. A request wakes one, which replaces that list. The stacks are private,
 * unless the second argument is given. */
#include "latency.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { TASKS = 50000, REQUESTS = 1000000, KEPT = 16, DROPPED = 64, STACK = 64 << 10 };

struct link {
    struct link *next;
    uint64_t value, pad[2];
};

struct task {
    ucontext_t context;
    loam_fiber *fiber;
};

static loam_thread *self;
static loam_kind links;
static ucontext_t scheduler;
static struct task *running;
static uint64_t message;

static struct link *list_of(unsigned length, uint64_t first) {
    struct link *list = NULL;
    for (unsigned i = 0; i < length; i++) {
        struct link *link = loam_alloc(self, links, sizeof *link);
        if (!link) die(loam_error());
        LOAM_INIT(self, link, next, list);
        link->value = first + i;
        list = link;
    }
    return list;
}

static uint64_t sum_of(const struct link *list) {
    uint64_t sum = 0;
    for (; list; list = list->next) sum += list->value;
    return sum;
}

static void swap_in(void *task) {
    swapcontext(&scheduler, &((struct task *)task)->context);
}

static void swap_out(void *task) {
    swapcontext(&((struct task *)task)->context, &scheduler);
}

static void serve(void) {
    struct task *task = running;
    for (struct link *kept = NULL;;) {
        uint64_t key = message;
        message = sum_of(kept) + sum_of(list_of(DROPPED, key));
        kept = list_of(KEPT, key);
        loam_fiber_switch(self, task->fiber, swap_out, task);
    }
}

static uint64_t ask(struct task *task, uint64_t key) {
    running = task;
    message = key;
    loam_fiber_switch(self, NULL, swap_in, task);
    return message;
}

static NOINLINE void start(struct task *task, char *stack, bool is_private) {
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    makecontext(&task->context, serve, 0);
    task->fiber = loam_fiber_new(self, stack, STACK);
    if (!task->fiber) die(loam_error());
    loam_fiber_set_private(self, task->fiber, is_private);
}

int main(int argc, char **argv) {
    size_t count = argc > 1 ? count_from(argv[1], "the count", 1000000) : TASKS;
    loam_heap *heap = loam_heap_create(NULL);
    if (!heap || !(self = loam_attach(heap))) die(loam_error());
    links = LOAM_KIND(heap, LOAM_BARRIERED | LOAM_MOVABLE, struct link, next);
    struct task *tasks = calloc(count, sizeof *tasks);
    char *stacks = mmap(NULL, count * STACK, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!tasks || stacks == MAP_FAILED) die("no memory for the tasks");
    madvise(stacks, count * STACK, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++) {
        start(&tasks[i], stacks + i * STACK, argc < 3);
        ask(&tasks[i], i);
    }

    uint64_t hash = HASH_INIT;
    random_state = 7;
    latency_begin(heap);
    for (uint64_t key = 0; key < REQUESTS; key++) {
        hash = mix(hash, ask(&tasks[below(count)], key));
        latency_end_request();
    }
    latency_print();
    print_checksum(hash);
    return 0;
}
