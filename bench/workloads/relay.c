/* relay: three threads pass batches of messages along. The first makes them, the second adds a
 * note to each, and the third keeps the latest for a while and then drops them. So one thread
 * writes into another's objects, and no object dies in the thread that made it. */
#include "mem.h"

#include <semaphore.h>

enum { BATCHES = 12000, BATCH = 512, QUEUE = 16, HISTORY = 256 };

struct note {
    struct note *older;
    uint64_t value;
};

struct message {
    struct message *next;
    struct note *notes;
    unsigned char *body;
    uint64_t length;
};

/* A ring of batches, with one sender and one receiver. */
struct queue {
    void **slots;
    sem_t full, empty;
    uint64_t sent, received;
};

static mem_kind note_kind, message_kind;
static struct queue made, annotated;
static uint64_t batches;

static void open_queue(mem *m, struct queue *queue) {
    queue->slots = mem_new_array(m, QUEUE);
    sem_init(&queue->full, 0, 0);
    sem_init(&queue->empty, 0, QUEUE);
}

static void *await(void *semaphore) {
    while (sem_wait(semaphore) != 0) continue; /* a collector's signal ends a wait early */
    return NULL;
}

static void send_batch(mem *m, struct queue *queue, struct message *batch) {
    mem_blocking(m, await, &queue->empty);
    mem_store(m, &queue->slots[queue->sent++ % QUEUE], batch);
    sem_post(&queue->full);
}

static struct message *receive_batch(mem *m, struct queue *queue) {
    mem_blocking(m, await, &queue->full);
    void **slot = &queue->slots[queue->received++ % QUEUE];
    struct message *batch = *slot;
    mem_store(m, slot, NULL);
    sem_post(&queue->empty);
    return batch;
}

static void add_note(mem *m, struct message *message, uint64_t value) {
    struct note *note = mem_new(m, note_kind, sizeof *note);
    MEM_INIT(m, note, older, message->notes);
    note->value = value;
    MEM_STORE(m, message, notes, note);
}

static void produce(mem *m, void *unused) {
    (void)unused;
    for (uint64_t b = 0; b < batches; b++) {
        struct message *batch = NULL;
        for (uint64_t i = 0; i < BATCH; i++) {
            uint64_t length = 16 + below(177);
            unsigned char *body = mem_new_bytes(m, length);
            memset(body, (int)((b + i) & 255), length);
            struct message *message = mem_new(m, message_kind, sizeof *message);
            MEM_INIT(m, message, next, batch);
            MEM_INIT(m, message, body, body);
            message->notes = NULL;
            message->length = length;
            add_note(m, message, b * BATCH + i);
            batch = message;
        }
        send_batch(m, &made, batch);
    }
}

static void annotate(mem *m, void *unused) {
    (void)unused;
    for (uint64_t b = 0; b < batches; b++) {
        struct message *batch = receive_batch(m, &made);
        for (struct message *message = batch; message; message = message->next)
            add_note(m, message, message->length * message->body[0]);
        send_batch(m, &annotated, batch);
    }
}

/* Drops a batch, and mixes it into `hash`. */
static uint64_t retire(struct message *message, uint64_t hash) {
    for (struct message *next; message; message = next) {
        next = message->next;
        hash = mix(hash, message->body[message->length - 1]);
        for (struct note *note = message->notes, *older; note; note = older) {
            older = note->older;
            hash = mix(hash, note->value);
            mem_free(note);
        }
        mem_free(message->body);
        mem_free(message);
    }
    return hash;
}

int main(void) {
    static struct mem_thread producer, annotator;
    const uint64_t scale = bench_scale(), kept = HISTORY * scale;
    batches = BATCHES * scale;
    mem *m = mem_start();
    note_kind = MEM_KIND(struct note, older);
    message_kind = MEM_KIND(struct message, next, notes, body);
    random_state = 5;

    open_queue(m, &made);
    open_queue(m, &annotated);
    void **history = mem_new_array(m, kept);
    mem_spawn(&producer, produce, NULL);
    mem_spawn(&annotator, annotate, NULL);

    uint64_t hash = HASH_INIT;
    for (uint64_t b = 0; b < batches + kept; b++) {
        hash = retire(history[b % kept], hash);
        struct message *batch = b < batches ? receive_batch(m, &annotated) : NULL;
        mem_store(m, &history[b % kept], batch);
    }
    mem_join(m, &producer);
    mem_join(m, &annotator);
    print_checksum(hash);
    mem_free(history);
    return 0;
}
