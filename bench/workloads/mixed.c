/* mixed: objects from 16 bytes to 128 KiB, most of which outlive a nursery and die soon after, in
 * no order of their birth. Each record waits on a timing wheel for the tick at which it dies. */
#include "mem.h"

enum { WHEEL = 1 << 16, TICKS = 250000, BIRTHS = 16, LARGE_ONE_IN = 2048 };

struct record {
    struct record *next;
    unsigned char *text;
    uint32_t text_length, word_count;
    uint64_t word[];
};

static mem_kind record_kind;

/* As likely to fall in one octave as in another, from `least` up. */
static uint64_t spread(uint64_t least, unsigned octaves) {
    uint64_t low = least << below(octaves);
    return low + below(low);
}

static struct record *new_record(mem *m, uint64_t id) {
    uint32_t length = (uint32_t)(below(LARGE_ONE_IN) ? spread(16, 7) : spread(8192, 4));
    uint32_t words = (uint32_t)spread(1, 5);
    unsigned char *text = mem_new_bytes(m, length);
    memset(text, (int)(id & 255), length);
    struct record *record = mem_new(m, record_kind, sizeof *record + words * sizeof(uint64_t));
    record->next = NULL;
    MEM_INIT(m, record, text, text);
    record->text_length = length;
    record->word_count = words;
    for (uint32_t i = 0; i < words; i++) record->word[i] = id + i;
    return record;
}

/* Drops the records of one slot of the wheel, and mixes them into `hash`. */
static uint64_t expire(mem *m, void **slot, uint64_t hash) {
    struct record *record = *slot, *next;
    mem_store(m, slot, NULL);
    for (; record; record = next) {
        next = record->next;
        hash =
            mix(hash, record->word[record->word_count - 1] + record->text[record->text_length - 1]);
        mem_free(record->text);
        mem_free(record);
    }
    return hash;
}

int main(void) {
    const uint64_t scale = bench_scale(), slots = WHEEL * scale;
    mem *m = mem_start();
    record_kind = MEM_KIND(struct record, next, text);
    random_state = 4;

    void **wheel = mem_new_array(m, slots);
    uint64_t hash = HASH_INIT, id = 0;
    for (uint64_t tick = 0; tick < TICKS * scale; tick++) {
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the scale is at least 1
        hash = expire(m, &wheel[tick % slots], hash);
        for (int i = 0; i < BIRTHS; i++) {
            uint64_t death = (tick + spread(slots >> 10, 10)) % slots;
            struct record *record = new_record(m, id++);
            MEM_INIT(m, record, next, wheel[death]);
            mem_store(m, &wheel[death], record);
        }
    }
    for (uint64_t i = 0; i < slots; i++) hash = expire(m, &wheel[i], hash);
    print_checksum(hash);
    mem_free(wheel);
    return 0;
}
