/* requests: eight threads in a ring. Each takes a batch of requests from its neighbour, works on
 * every one with temporary objects, adds a header, and passes it on. The last to have a request
 * keeps it in a table of sessions, in place of an earlier one. */
#include "mem.h"

#include <semaphore.h>

enum { THREADS = 8, HOPS = 4, BATCH = 256, SCRATCH = 12 };

struct header {
    struct header *next;
    unsigned char *text;
    uint64_t length;
};

struct request {
    struct request *next;
    struct header *headers;
};

/* A mailbox holds one batch at a time. */
static struct worker {
    struct mem_thread thread;
    void **mailbox, **sessions;
    sem_t full, empty;
    uint64_t random, hash;
} __attribute__((aligned(128))) workers[THREADS];

static mem_kind header_kind, request_kind;
static size_t rounds, sessions;

static void *await(void *semaphore) {
    while (sem_wait(semaphore) != 0) continue; /* a collector's signal ends a wait early */
    return NULL;
}

static struct header *new_header(mem *m, struct worker *worker, struct header *next) {
    uint64_t length = 8 + random_from(&worker->random) % 120;
    unsigned char *text = memset(mem_new_bytes(m, length), (int)length, length);
    struct header *header = mem_new(m, header_kind, sizeof *header);
    MEM_INIT(m, header, next, next);
    MEM_INIT(m, header, text, text);
    header->length = length;
    return header;
}

static void consume(struct worker *worker, struct header *header) {
    for (struct header *next; header; header = next) {
        next = header->next;
        worker->hash = mix(worker->hash, header->text[header->length - 1]);
        mem_free(header->text);
        mem_free(header);
    }
}

static void serve(mem *m, struct worker *worker, struct request *request) {
    struct header *scratch = NULL;
    for (int i = 0; i < SCRATCH; i++) scratch = new_header(m, worker, scratch);
    consume(worker, scratch);
    MEM_STORE(m, request, headers, new_header(m, worker, request->headers));
}

static struct request *accept_batch(mem *m) {
    struct request *batch = NULL;
    for (int i = 0; i < BATCH; i++) {
        struct request *request = mem_new(m, request_kind, sizeof *request);
        MEM_INIT(m, request, next, batch);
        request->headers = NULL;
        batch = request;
    }
    return batch;
}

static struct request *exchange(mem *m, struct worker *worker, struct request *batch) {
    struct worker *next = &workers[(worker - workers + 1) % THREADS];
    mem_blocking(m, await, &next->empty);
    mem_store(m, next->mailbox, batch);
    sem_post(&next->full);
    mem_blocking(m, await, &worker->full);
    batch = *worker->mailbox;
    mem_store(m, worker->mailbox, NULL);
    sem_post(&worker->empty);
    return batch;
}

static void finish(mem *m, struct worker *worker, struct request *request) {
    for (struct request *next; request; request = next) {
        next = request->next;
        void **session = &worker->sessions[random_from(&worker->random) % sessions];
        consume(worker, *session);
        mem_store(m, session, request->headers);
        mem_free(request);
    }
}

static void work(mem *m, void *arg) {
    struct worker *worker = arg;
    for (size_t round = 0; round < rounds; round++) {
        struct request *batch = accept_batch(m);
        for (int hop = 0; hop < HOPS; hop++) {
            for (struct request *each = batch; each; each = each->next) serve(m, worker, each);
            batch = exchange(m, worker, batch);
        }
        finish(m, worker, batch);
    }
}

int main(void) {
    rounds = scaled(100), sessions = scaled(10000);
    mem *m = mem_start();
    header_kind = MEM_KIND(struct header, next, text);
    request_kind = MEM_KIND(struct request, next, headers);
    for (int i = 0; i < THREADS; i++) {
        workers[i].mailbox = mem_new_array(m, 1);
        workers[i].sessions = mem_new_array(m, sessions);
        workers[i].random = (uint64_t)i << 32;
        sem_init(&workers[i].full, 0, 0);
        sem_init(&workers[i].empty, 0, 1);
    }
    for (int i = 0; i < THREADS; i++) mem_spawn(&workers[i].thread, work, &workers[i]);
    uint64_t hash = HASH_INIT;
    for (int i = 0; i < THREADS; i++) {
        mem_join(m, &workers[i].thread);
        hash = mix(hash, workers[i].hash);
    }
    print_checksum(hash);
    return 0;
}
