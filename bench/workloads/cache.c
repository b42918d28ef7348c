/* cache: the latency of requests, as the program sees it, over 290 MiB that keeps changing. */
#include "mem.h"

enum { SLOTS = 1000000, REQUESTS = 2000000, TEMPS = 8, STALL_NS = 1000000 };

struct entry {
    unsigned char *payload;
    uint64_t key, length;
};

struct temp {
    struct temp *next;
    uint64_t a, b;
};

static mem_kind entry_kind, temp_kind;

static struct entry *new_entry(mem *m, uint64_t key) {
    uint64_t length = 32 + below(481);
    unsigned char *payload = mem_new_bytes(m, length);
    memset(payload, (int)(key & 255), length);
    struct entry *entry = mem_new(m, entry_kind, sizeof *entry);
    MEM_INIT(m, entry, payload, payload);
    entry->key = key;
    entry->length = length;
    return entry;
}

static uint64_t digest(const struct entry *entry) {
    return entry->key + entry->length + entry->payload[entry->length - 1];
}

/* The short-lived objects of one request. */
static uint64_t garbage(mem *m, uint64_t key) {
    struct temp *list = NULL;
    for (uint64_t i = 0; i < TEMPS; i++) {
        struct temp *temp = mem_new(m, temp_kind, sizeof *temp);
        MEM_INIT(m, temp, next, list);
        temp->a = key;
        temp->b = i;
        list = temp;
    }
    uint64_t sum = 0;
    for (struct temp *temp = list, *next; temp; temp = next) {
        next = temp->next;
        sum += temp->a ^ temp->b;
        mem_free(temp);
    }
    return sum;
}

/* Requests by their time, with 32 buckets for each power of two. */
static uint32_t histogram[2048];

static int bucket_of(uint64_t ns) {
    int shift = ns < 64 ? 0 : 58 - __builtin_clzll(ns);
    return shift * 32 + (int)(ns >> shift);
}

/* The lower bound of the bucket that holds the percentile. */
static double percentile_us(double share, uint64_t requests) {
    uint64_t seen = 0, bucket = 0;
    while ((double)(seen += histogram[bucket]) < share * (double)requests) bucket++;
    uint64_t ns = bucket < 64 ? bucket : (32 + bucket % 32) << (bucket / 32 - 1);
    return (double)ns / 1e3;
}

int main(void) {
    const uint64_t scale = bench_scale(), slots = SLOTS * scale, requests = REQUESTS * scale;
    mem *m = mem_start();
    entry_kind = MEM_KIND(struct entry, payload);
    temp_kind = MEM_KIND(struct temp, next);
    random_state = 1;

    void **table = mem_new_array(m, slots);
    for (uint64_t i = 0; i < slots; i++) {
        struct entry *entry = new_entry(m, i);
        mem_store(m, &table[i], entry);
    }

    uint64_t hash = HASH_INIT, worst = 0, stalls = 0, stall_ns = 0;
    uint64_t start = now_ns(), before = start;
    for (uint64_t key = slots; key < slots + requests; key++) {
        uint64_t slot = below(slots);
        struct entry *old = table[slot];
        hash = mix(hash, digest(old));
        mem_free(old->payload);
        mem_free(old);
        struct entry *entry = new_entry(m, key);
        mem_store(m, &table[slot], entry);
        hash = mix(hash, garbage(m, key));

        uint64_t after = now_ns(), ns = after - before;
        before = after;
        histogram[bucket_of(ns)]++;
        if (ns > worst) worst = ns;
        if (ns >= STALL_NS) {
            stalls++;
            stall_ns += ns;
        }
    }
    for (uint64_t i = 0; i < slots; i++) hash = mix(hash, digest(table[i]));

    printf("loop_s=%.3f\n", (double)(before - start) / 1e9);
    printf("p50_us=%.3f\n", percentile_us(.5, requests));
    printf("p99_us=%.3f\n", percentile_us(.99, requests));
    printf("p999_us=%.3f\n", percentile_us(.999, requests));
    printf("p9999_us=%.3f\n", percentile_us(.9999, requests));
    printf("max_ms=%.3f\n", (double)worst / 1e6);
    printf("stalls=%" PRIu64 "\nstall_ms=%.1f\n", stalls, (double)stall_ns / 1e6);
    print_checksum(hash);
    mem_free(table);
    return 0;
}
