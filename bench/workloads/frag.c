/* frag: fragmentation, and giving memory back. Each phase fills 400 MB with objects of one size,
 * then drops 95% of them. */
#include "mem.h"

enum { PHASES = 5, PHASE_BYTES = 400000000, CHAIN = 1024 };

static const size_t sizes[PHASES] = {32, 96, 256, 1024, 48};

struct object {
    struct object *next;
    uint64_t word[];
};

static mem_kind object_kind;

static size_t last_word(size_t size) {
    return (size - sizeof(struct object)) / sizeof(uint64_t) - 1;
}

/* Returns the phase's survivors as a list. */
static NOINLINE struct object *phase(mem *m, size_t size, size_t count) {
    size_t chains = (count + CHAIN - 1) / CHAIN;
    void **heads = mem_new_array(m, chains);
    for (size_t c = 0, i = 0; c < chains; c++) {
        struct object *chain = NULL;
        for (int j = 0; j < CHAIN && i < count; j++, i++) {
            struct object *object = mem_new(m, object_kind, size);
            MEM_INIT(m, object, next, chain);
            object->word[0] = i;
            object->word[last_word(size)] = size;
            chain = object;
        }
        mem_store(m, &heads[c], chain);
    }

    struct object *survivors = NULL;
    for (size_t c = 0; c < chains; c++) {
        struct object *object = heads[c], *next;
        mem_store(m, &heads[c], NULL);
        for (; object; object = next) {
            next = object->next;
            if (below(20) == 0) {
                MEM_STORE(m, object, next, survivors);
                survivors = object;
            } else {
                mem_free(object);
            }
        }
    }
    mem_free(heads);
    return survivors;
}

int main(void) {
    const size_t phase_bytes = (size_t)PHASE_BYTES * bench_scale();
    mem *m = mem_start();
    object_kind = MEM_KIND(struct object, next);
    random_state = 3;

    uint64_t start = now_ns();
    void **kept = mem_new_array(m, PHASES);
    for (int p = 0; p < PHASES; p++) {
        struct object *survivors = phase(m, sizes[p], phase_bytes / sizes[p]);
        mem_store(m, &kept[p], survivors);
    }
    mem_collect(m);
    printf("work_s=%.3f\n", (double)(now_ns() - start) / 1e9);
    printf("rss_gc=%.1f\n", resident_mib());

    mem_release(m);
    mem_release(m);
    usleep(200000); /* some peers give memory back from another thread */
    printf("rss_release=%.1f\n", resident_mib());

    uint64_t hash = HASH_INIT, live = 0;
    for (int p = 0; p < PHASES; p++) {
        for (struct object *object = kept[p]; object; object = object->next) {
            hash = mix(hash, object->word[0] + object->word[last_word(sizes[p])]);
            live += sizes[p];
        }
    }
    printf("live_bytes=%" PRIu64 "\n", live);
    print_checksum(hash);
    mem_free(kept);
    return 0;
}
