/* Another thread's thread-local data. Programs keep it in five ways:
 *
 *   __declspec(thread), and Clang's _Thread_local   a block for each module, in a vector
 *   TlsAlloc()                                      slots in the environment block
 *   FlsAlloc()                                      chunks that belong to the running fiber
 *   pthread_key_create()                            an array in winpthreads' record, in a slot
 *   GCC's _Thread_local                             an array of blocks, in a slot or under a key
 *
 * Only the first two are documented. The others are recognised by their shape, and all is read by
 * peeking, so a wrong guess can only keep too much. */
#include "os/windows/win32.h"

enum {
    BATCH = 64, /* words that are copied at a time */
    TEB_THREAD_ID = 0x48,
    TEB_VECTOR = 0x58,
    TEB_FIBER_LOCALS = 0x17c8,
    EXPANSION_SLOTS = 1024,
    FIBER_CHUNKS = 8, /* after two links; each has twice the slots of the last, and one word more */
    FIRST_FIBER_CHUNK = 16,
    MOST_VARIABLES = 1 << 20, /* or keys */
    SPARE_VARIABLES = 32,     /* libgcc's array starts with room for this many more */
    LATEST_FRAMES = 16 * 1024,
    NEAR_ZERO = 1 << 16, /* nothing is ever mapped below this */
};

/* How winpthreads' record of a thread begins. */
struct pthread_record {
    uintptr_t others[8];
    uint32_t flags, state, key_count;
    uintptr_t values, marks, name;
    intptr_t keys_lock; /* -1 while free */
    uint32_t id;
};

/* ---- Listing. In a tls_module, `offset` is the address of a module's index or of a variable. ----
 */

enum { OF_MODULE, OF_GCC };

bool tls_add_native(struct segments *segments, const struct module *module) {
    const IMAGE_OPTIONAL_HEADER *header = &headers_of(module->base)->OptionalHeader;
    if (header->NumberOfRvaAndSizes <= IMAGE_DIRECTORY_ENTRY_TLS) return true;
    DWORD at = header->DataDirectory[IMAGE_DIRECTORY_ENTRY_TLS].VirtualAddress;
    const IMAGE_TLS_DIRECTORY *tls = (const IMAGE_TLS_DIRECTORY *)(module->base + at);
    return !at ||
           VEC_PUSH(&segments->tls, struct tls_module, OF_MODULE,
                    tls->EndAddressOfRawData - tls->StartAddressOfRawData + tls->SizeOfZeroFill,
                    (ptrdiff_t)tls->AddressOfIndex);
}

static bool may_be_variable(const struct emulated_variable *variable, const struct module *module) {
    size_t image = headers_of(module->base)->OptionalHeader.SizeOfImage;
    return variable->size - 1 < GIB && variable->alignment - 1 < SMALLEST_PAGE &&
           !(variable->alignment & (variable->alignment - 1)) && variable->place < MOST_VARIABLES &&
           (!variable->initial || (uintptr_t)variable->initial - (uintptr_t)module->base < image);
}

/* The size of such a variable is known only to its description, among the initialised data. */
bool tls_add_emulated(struct segments *segments, const struct module *module, struct extent data) {
    struct region known = {0};
    struct emulated_variable variable;
    /* The C library of every module that GCC made gives it a directory. */
    if (!headers_of(module->base)->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_TLS].Size)
        return true;
    for (char *at = data.low; at + sizeof variable <= data.high; at += sizeof(uintptr_t))
        if (peek_within(&known, &variable, at, sizeof variable) &&
            may_be_variable(&variable, module) &&
            !VEC_PUSH(&segments->tls, struct tls_module, OF_GCC, variable.size, (ptrdiff_t)at))
            return false;
    return true;
}

/* ---- Reading ---- */

struct search {
    const struct segments *segments;
    struct extent frames;
    range_fn *report;
    void *arg;
    struct region statics, dynamics; /* the last that were asked about */
    bool may_grow;                   /* some array of variables is shorter than their number */
    size_t key_count;
    uint32_t id;
};

typedef void word_fn(struct search *search, uintptr_t word);

static bool read_at(struct search *search, void *to, uintptr_t from, size_t size) {
    return from >= NEAR_ZERO && from % sizeof from == 0 &&
           peek_within(&search->dynamics, to, (void *)from, size);
}

static uintptr_t word_at(struct search *search, uintptr_t address) {
    uintptr_t word;
    return read_at(search, &word, address, sizeof word) ? word : 0;
}

/* Reports a range as far as it can be read, and has `follow` look behind each word. */
static void report_words(struct search *search, uintptr_t start, size_t count, word_fn *follow) {
    uintptr_t words[BATCH];
    for (size_t part; count; count -= part, start += part * sizeof *words) {
        size_t in_page = (SMALLEST_PAGE - start % SMALLEST_PAGE) / sizeof *words;
        part = min_size(min_size(count, BATCH), in_page);
        if (!part || !read_at(search, words, start, part * sizeof *words)) return;
        search->report(search->arg, (char *)words, (char *)(words + part));
        for (size_t i = 0; follow && i < part; i++) follow(search, words[i]);
    }
}

/* An array has its length and then a block for each variable. Before a block lies its own address,
 * or that of the padding that aligns it. Modules may each have an array, and so share numbers. */
static void follow_variables(struct search *search, uintptr_t array) {
    size_t length = word_at(search, array);
    if (length <= SPARE_VARIABLES || length >= MOST_VARIABLES) return;
    VEC_FOREACH (const struct tls_module, module, &search->segments->tls) {
        struct emulated_variable variable;
        if (module->id != OF_GCC ||
            !peek_within(&search->statics, &variable, (void *)module->offset, sizeof variable) ||
            !variable.place)
            continue;
        uintptr_t block =
            variable.place <= length ? word_at(search, array + variable.place * sizeof block) : 0;
        if (block &&
            block - word_at(search, block - sizeof block) <= sizeof block + variable.alignment)
            report_words(search, block, module->size / sizeof block, NULL);
    }
}

/* A thread that was stopped while it moved an array has the new one only in a register or a frame.
 * The registers come first in `frames`, and the stack last. */
static void search_frames(struct search *search, word_fn *follow) {
    uintptr_t registers = (uintptr_t)search->frames.low, end = (uintptr_t)search->frames.high;
    if (!registers) return;
    for (size_t i = 0; i < 16; i++) follow(search, word_at(search, registers + i * sizeof end));
    struct region stack = {0};
    for (uintptr_t at = end - LATEST_FRAMES, word; at < end; at += sizeof word)
        if (peek_within(&stack, &word, (void *)at, sizeof word)) follow(search, word);
}

static void follow_keys(struct search *search, uintptr_t values) {
    report_words(search, values, search->key_count, follow_variables);
}

static void follow_slot(struct search *search, uintptr_t value) {
    struct pthread_record thread;
    follow_variables(search, value);
    if (!read_at(search, &thread, value, sizeof thread) || thread.id != search->id ||
        thread.key_count > MOST_VARIABLES)
        return;
    search->key_count = thread.key_count;
    follow_keys(search, thread.values);
    if (thread.keys_lock != -1) search_frames(search, follow_keys);
}

static void report_modules(struct search *search, uintptr_t vector) {
    VEC_FOREACH (const struct tls_module, module, &search->segments->tls) {
        uintptr_t at = (uintptr_t)module->offset;
        struct emulated_variable variable;
        uint32_t pair[2];
        if (module->id == OF_GCC) {
            if (peek_within(&search->statics, &variable, (void *)at, sizeof variable))
                search->may_grow |= variable.place > SPARE_VARIABLES + 1;
        } else if (peek_within(&search->statics, pair, (void *)round_down(at, 8), sizeof pair)) {
            uintptr_t block = word_at(search, vector + pair[at / 4 % 2] * sizeof block);
            report_words(search, block, module->size / sizeof block, NULL);
        }
    }
}

static void report_fiber_locals(struct search *search, uintptr_t locals) {
    for (size_t i = 0; locals && i < FIBER_CHUNKS; i++)
        report_words(search, word_at(search, locals + (2 + i) * sizeof locals),
                     ((size_t)FIRST_FIBER_CHUNK << i) + 1, NULL);
}

void *os_tls_self(void) {
    return os_thread_pointer();
}

void os_each_tls_range(void *thread, struct extent frames, const struct segments *segments,
                       range_fn *report, void *arg) {
    struct search search = {.segments = segments, .frames = frames, .report = report, .arg = arg};
    uintptr_t block = (uintptr_t)thread;
    search.id = (uint32_t)word_at(&search, block + TEB_THREAD_ID);
    uintptr_t vector = word_at(&search, block + TEB_VECTOR);
    uintptr_t more_slots = word_at(&search, block + offsetof(TEB, TlsExpansionSlots));
    uintptr_t fiber_locals = word_at(&search, block + TEB_FIBER_LOCALS);
    report_words(&search, block + offsetof(TEB, TlsSlots), TLS_MINIMUM_AVAILABLE, follow_slot);
    report_words(&search, more_slots, EXPANSION_SLOTS, follow_slot);
    report_modules(&search, vector);
    report_fiber_locals(&search, fiber_locals);
    if (search.may_grow) search_frames(&search, follow_variables);
}
