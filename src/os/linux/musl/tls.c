/* Finds per-thread data under musl, which frees none of it while the thread lives.
 *
 * Variables are found as in the ELF ABI: the word after the thread pointer's target points to a
 * vector of blocks by module id. musl puts the last id first, and gives every thread its block as
 * a library is loaded. Keys' values are one array, which the thread's descriptor points to. Where
 * it does is not published, so that is found by setting a key and looking. */
#include "os/linux/linux.h"

enum {
    VECTOR_WORD = 1,
    DESCRIPTOR_WORDS = 32, /* more than it has; the array's pointer is the 17th in musl 1.2 */
};

/* Which word of a descriptor points to the values of keys, or 0. Threads that race to learn it
 * store the same. */
static size_t keys_word;

static size_t find_keys_word(char *const *self) {
    pthread_key_t key;
    if (pthread_key_create(&key, NULL) != 0) return 0;
    pthread_setspecific(key, &key);
    size_t found = 0;
    for (size_t i = VECTOR_WORD + 1; i < DESCRIPTOR_WORDS && !found; i++) {
        void **array = (void **)self[i], *value;
        if ((uintptr_t)array >= SMALLEST_PAGE && (uintptr_t)array % sizeof value == 0 &&
            os_peek(&value, array + key, sizeof value) && value == &key) {
            /* Any other word that held the same would not change with the key. */
            pthread_setspecific(key, NULL);
            if (!PEEK(array[key])) found = i;
            pthread_setspecific(key, &key);
        }
    }
    pthread_key_delete(key);
    return found;
}

void *os_tls_self(void) {
    void *self = __builtin_thread_pointer();
    if (!PEEK(keys_word)) POKE(keys_word, find_keys_word(self));
    return self;
}

/* While a key is sure to be free. */
__attribute__((constructor(101))) static void learn_early(void) {
    os_tls_self();
}

void os_each_tls_range(void *thread, struct extent frames, const struct segments *segments,
                       range_fn *report, void *arg) {
    (void)frames;
    char **descriptor = thread;
    /* dlopen() fills a new vector, then has every processor fence, and then stores this. */
    char **vector = (char **)PEEK(descriptor[VECTOR_WORD]);
    VEC_FOREACH (const struct tls_module, module, &segments->tls)
        if (module->id <= (size_t)vector[0])
            report(arg, vector[module->id], vector[module->id] + module->size);

    /* What the thread is exiting with lies before that word. */
    size_t word = PEEK(keys_word);
    report(arg, thread, (char *)(descriptor + word));
    char *values = word ? descriptor[word] : NULL;
    if (values) report(arg, values, values + PTHREAD_KEYS_MAX * sizeof(void *));
}
