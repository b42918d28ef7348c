/* Finds per-thread data from the layout that glibc, since 2.34, publishes for debuggers.
 *
 * A thread is named by its descriptor, which is what pthread_self() returns. The descriptor and the
 * static TLS adjoin, last as long as the thread, and are read in place. The rest is from malloc:
 * the values of keys past the first 32, the blocks of libraries loaded later, and the vector of
 * those blocks. The thread may be freeing any of these, so they are only ever copied by os_peek().
 */
#include "os/linux/glibc/glibc.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
enum { STATIC_TLS_IS_BELOW = 1, VECTOR_WORD = 1 };
#elif defined(__aarch64__)
enum { STATIC_TLS_IS_BELOW = 0, VECTOR_WORD = 0 };
#else
#error "Loam knows the TLS layout of x86-64 and aarch64 only"
#endif

/* How glibc describes a member of a structure. */
struct member {
    uint32_t bits, count, offset;
};

/* An entry of the dynamic thread vector, which is indexed by module id. */
struct vector_entry {
    char *block, *to_free;
};

typedef void static_info_fn(size_t *size, size_t *alignment);

/* A static link resolves these. Being hidden, they are null in any other, where they leave no
 * dependency on GLIBC_PRIVATE and dlsym() finds them instead. The gold linker refuses this. */
#define IF_STATIC(name) __asm__(name) __attribute__((weak, visibility("hidden")))
__asm__(".hidden _thread_db_sizeof_pthread, _thread_db_sizeof_pthread_key_data_level2\n"
        ".hidden _thread_db_pthread_specific, _thread_db_pthread_start_routine\n"
        ".hidden _thread_db_pthread_cancelhandling, _dl_get_tls_static_info");
extern const uint32_t linked_size IF_STATIC("_thread_db_sizeof_pthread");
extern const uint32_t linked_key_block IF_STATIC("_thread_db_sizeof_pthread_key_data_level2");
extern const struct member linked_keys IF_STATIC("_thread_db_pthread_specific");
extern const struct member linked_routine IF_STATIC("_thread_db_pthread_start_routine");
extern const struct member linked_cancel IF_STATIC("_thread_db_pthread_cancelhandling");
extern static_info_fn linked_static_info IF_STATIC("_dl_get_tls_static_info");

/* A weak reference pulls nothing out of libc.a, and the descriptions lie beside this function. */
__attribute__((used)) static __typeof__(pthread_create) *const pull_in = pthread_create;

/* Offsets are from the descriptor. All is zero with an older glibc, where only the vector is read.
 * Threads that race to fill this in store the same values. To wait for one another could deadlock:
 * one may be in a constructor, holding the lock that the other's dlsym() needs. */
static struct {
    _Atomic ptrdiff_t low, high; /* the descriptor and the static TLS */
    _Atomic size_t routine, cancel, keys, key_blocks, key_block_size;
    _Atomic ptrdiff_t vector, dlerror;
    atomic_bool known; /* stored last; pairs with the load in os_tls_self() */
} layout;

struct sink {
    range_fn *report;
    void *arg;
};

static const void *look_up(const void *linked, const char *name) {
    const void *found = linked ? linked : dlsym(RTLD_DEFAULT, name);
    if (!found) dlerror(); /* the failure is not the program's */
    return found;
}

static void learn_layout(void) {
    char *thread_pointer = __builtin_thread_pointer();
    layout.vector = thread_pointer + VECTOR_WORD * sizeof(void *) - (char *)pthread_self();

    const uint32_t *size = look_up(&linked_size, "_thread_db_sizeof_pthread");
    const uint32_t *block = look_up(&linked_key_block, "_thread_db_sizeof_pthread_key_data_level2");
    const struct member *keys = look_up(&linked_keys, "_thread_db_pthread_specific");
    const struct member *routine = look_up(&linked_routine, "_thread_db_pthread_start_routine");
    const struct member *cancel = look_up(&linked_cancel, "_thread_db_pthread_cancelhandling");
    static_info_fn *static_info = (static_info_fn *)(uintptr_t)look_up(
        (const void *)(uintptr_t)linked_static_info, "_dl_get_tls_static_info");
    if (!size || !block || !keys || !routine || !cancel || !static_info) return;

    /* A static program has no other namespaces, which are all that this is needed for. */
    const char *error = linked_static_info ? NULL : look_up(NULL, "__libc_dlerror_result");
    if (error) layout.dlerror = error - (char *)pthread_self();

    /* The size takes in the spare room for libraries loaded later, and on x86-64 the descriptor. */
    size_t static_size;
    size_t alignment;
    static_info(&static_size, &alignment);
    layout.low = STATIC_TLS_IS_BELOW ? (ptrdiff_t)*size - (ptrdiff_t)static_size : 0;
    layout.high = (ptrdiff_t)(STATIC_TLS_IS_BELOW ? *size : *size + static_size);
    layout.routine = routine->offset;
    layout.cancel = cancel->offset;
    layout.keys = keys->offset;
    layout.key_blocks = (size_t)keys->bits * keys->count / CHAR_BIT / sizeof(void *);
    layout.key_block_size = *block;
}

void *os_tls_self(void) {
    if (!layout.known) {
        learn_layout();
        layout.known = true;
    }
    return (void *)pthread_self();
}

/* dlsym() forgets a pending dlerror(), and the program has none yet. */
__attribute__((constructor(101))) static void learn_early(void) {
    os_tls_self();
}

void *os_set_dlerror_aside(void) {
    if (!layout.dlerror) return NULL;
    void **place = (void **)(pthread_self() + (uintptr_t)layout.dlerror), *pending = *place;
    *place = NULL;
    return pending;
}

void os_put_dlerror_back(void *pending) {
    while (dlerror()) continue; /* the call after the last message frees it */
    if (layout.dlerror) *(void **)(pthread_self() + (uintptr_t)layout.dlerror) = pending;
}

/* glibc sets the bit before it unwinds the first frame. The stop orders the load. */
bool os_is_exiting(pthread_t thread) {
    enum { EXITING = 1 << 4 };
    return layout.cancel && (PEEK(*(int *)(thread + layout.cancel)) & EXITING);
}

/* Reads a member of a descriptor. It pairs with nothing: glibc's stores are plain. */
__attribute__((no_sanitize("thread"))) static char *load(char *member) {
    return *(char *volatile *)(void *)member;
}

void os_tls_show_vector(void *thread) {
    static __thread __attribute__((tls_model("initial-exec"))) char *vector_start;
    ptrdiff_t offset = (char *)&vector_start - (char *)os_tls_self();
    *(char *volatile *)(void *)((char *)thread + offset) =
        load((char *)thread + layout.vector) - sizeof(struct vector_entry);
}

bool os_is_initial_thread(void) {
    char *self = os_tls_self();
    return layout.routine ? !load(self + layout.routine) : gettid() == getpid();
}

static bool is_in_place(ptrdiff_t offset) {
    return offset >= layout.low && offset < layout.high;
}

/* Reports as much of a block as can be read. */
static NOINLINE void report_copy(struct sink sink, const char *block, size_t size) {
    _Alignas(void *) char small[512];
    char *page = size > SMALLEST_PAGE ? os_map(SMALLEST_PAGE) : NULL, *copy = page ? page : small;
    size_t room = page ? SMALLEST_PAGE : sizeof small;
    uintptr_t end = round_down((uintptr_t)block + size, sizeof(void *));
    for (uintptr_t at = round_up((uintptr_t)block, sizeof(void *)); at < end;) {
        size_t piece = min_size(end - at, room - at % room);
        if (!os_peek(copy, (const void *)at, piece)) break;
        sink.report(sink.arg, copy, copy + piece);
        at += piece;
    }
    os_unmap(page, SMALLEST_PAGE);
    /* Left on the stack, the copy would keep its objects alive in later collections. */
    explicit_bzero(small, sizeof small);
}

/* An entry that is past the end, or left from an unloaded module, only makes us copy something
 * needless. */
static void report_block(struct sink sink, const char *thread, const struct vector_entry *vector,
                         const struct tls_module *module) {
    struct vector_entry entry;
    if (os_peek(&entry, vector + module->id, sizeof entry) && entry.block &&
        (uintptr_t)entry.block != UINTPTR_MAX &&
        !is_in_place((ptrdiff_t)((uintptr_t)entry.block - (uintptr_t)thread)))
        report_copy(sink, entry.block, module->size);
}

/* A module that is in one thread's static TLS is in every thread's. */
static bool is_dynamic(const struct tls_module *module) {
    return !module->offset || !is_in_place(module->offset);
}

static void report_blocks(struct sink sink, const char *thread, const struct vector_entry *vector,
                          const struct segments *segments) {
    VEC_FOREACH (const struct tls_module, module, &segments->tls)
        if (is_dynamic(module)) report_block(sink, thread, vector, module);
}

/* A vector is preceded by its length, which free() overwrites. The first module came with the
 * program, so its block is in the thread's static TLS. */
static bool is_vector_of(const char *thread, uintptr_t vector) {
    enum { LONGER_THAN_ANY = 1 << 20 };
    struct vector_entry entries[3];
    return vector % sizeof(void *) == 0 && vector > SMALLEST_PAGE &&
           os_peek(entries, (const struct vector_entry *)vector - 1, sizeof entries) &&
           (uintptr_t)entries[0].block - 1 < LONGER_THAN_ANY && !entries[0].to_free &&
           is_in_place((ptrdiff_t)((uintptr_t)entries[2].block - (uintptr_t)thread));
}

/* glibc lengthens a vector with realloc(), and only then tells the descriptor. In between, the new
 * one is known to the thread alone: by its own address, its allocation's, or malloc's header's. */
static void report_moved_blocks(struct sink sink, const char *thread, struct extent frames,
                                const struct segments *segments) {
    uintptr_t word;
    for (char *slot = (char *)round_up((uintptr_t)frames.low, sizeof word);
         slot < frames.high && os_peek(&word, slot, sizeof word); slot += sizeof word)
        for (int i = 0; i < 3; i++, word += sizeof(struct vector_entry))
            if (is_vector_of(thread, word)) report_blocks(sink, thread, (void *)word, segments);
}

void os_each_tls_range(void *thread, struct extent frames, const struct segments *segments,
                       range_fn *report, void *arg) {
    struct sink sink = {report, arg};
    char *base = thread;
    if (layout.high) report(arg, base + layout.low, base + layout.high);

    /* The first block of keys is inside the descriptor. */
    for (size_t i = 1, count = layout.key_blocks, keys = layout.keys; i < count; i++) {
        const char *block = load(base + keys + i * sizeof block);
        if (block) report_copy(sink, block, layout.key_block_size);
    }

    bool any = false;
    VEC_FOREACH (const struct tls_module, module, &segments->tls) any |= is_dynamic(module);
    if (!any) return;
    /* A thread in a blocking region may move its vector meanwhile. */
    char *vector;
    do {
        vector = load(base + layout.vector);
        report_blocks(sink, base, (void *)vector, segments);
    } while (vector != load(base + layout.vector));
    if (frames.low && layout.high && !is_vector_of(base, (uintptr_t)vector))
        report_moved_blocks(sink, base, frames, segments);
}
