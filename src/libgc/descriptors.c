/* libgc's mark descriptors, as gc_mark.h defines them, and the program's mark procedures.
 *
 * A procedure's "mark stack pointer" is the tracer, which it can only hand back. */
#include "libgc/adaptor.h"

#include <stdlib.h>

enum {
    WORD_BITS = WORD * 8,
    BITMAP_BITS = WORD_BITS - GC_DS_TAG_BITS,
    LONG_BITMAP_PROC = GC_MAX_MARK_PROCS - 1, /* its environment is a struct long_bitmap */
    MOST_WAITING = 32,                        /* calls, before the next one is nested */
};

struct long_bitmap {
    size_t length;
    GC_word bits[];
};

THREAD_LOCAL loam_tracer *gc_tracer;

static GC_mark_proc procs[GC_MAX_MARK_PROCS];
static unsigned proc_count = GC_RESERVED_MARK_PROCS;
static struct lock one_proc_at_a_time;

static unsigned proc_index(GC_word descriptor) {
    return (descriptor >> GC_DS_TAG_BITS) % GC_MAX_MARK_PROCS;
}

static GC_word proc_environment(GC_word descriptor) {
    return descriptor >> (GC_DS_TAG_BITS + GC_LOG_MAX_MARK_PROCS);
}

static const struct long_bitmap *long_bitmap_of(GC_word descriptor) {
    return (const struct long_bitmap *)proc_environment(descriptor);
}

/* Whether the descriptor alone says which words are slots. */
static bool is_fixed(GC_word descriptor) {
    GC_word tag = descriptor & GC_DS_TAGS;
    return tag == GC_DS_PROC ? proc_index(descriptor) == LONG_BITMAP_PROC : tag != GC_DS_PER_OBJECT;
}

/* How many words a fixed descriptor speaks of. */
static size_t words_described(GC_word descriptor) {
    switch (descriptor & GC_DS_TAGS) {
    case GC_DS_LENGTH:
        return descriptor / WORD;
    case GC_DS_BITMAP:
        descriptor -= GC_DS_BITMAP;
        return descriptor ? WORD_BITS - (size_t)__builtin_ctzll(descriptor) : 0;
    default:
        return long_bitmap_of(descriptor)->length;
    }
}

static bool is_slot(GC_word descriptor, size_t word) {
    switch (descriptor & GC_DS_TAGS) {
    case GC_DS_LENGTH:
        return true;
    case GC_DS_BITMAP:
        return descriptor >> (WORD_BITS - 1 - word) & 1;
    default:
        return GC_get_bit(long_bitmap_of(descriptor)->bits, word);
    }
}

bool gc_list_fields(GC_word descriptor, uint32_t fields[MOST_FIELDS], uint32_t *count) {
    if (!is_fixed(descriptor) || words_described(descriptor) > MOST_FIELDS) return false;
    *count = 0;
    for (uint32_t word = 0; word < words_described(descriptor); word++)
        if (is_slot(descriptor, word)) fields[(*count)++] = word * WORD;
    return true;
}

GC_descr GC_make_descriptor(const GC_word *bitmap, size_t length) {
    while (length && !GC_get_bit(bitmap, length - 1)) length--;
    size_t leading = 0;
    while (leading < length && GC_get_bit(bitmap, leading)) leading++;
    GC_descr all = length * WORD | GC_DS_LENGTH;
    if (leading == length) return all;
    if (length <= BITMAP_BITS) {
        GC_descr descriptor = GC_DS_BITMAP;
        for (size_t word = 0; word < length; word++)
            descriptor |= GC_get_bit(bitmap, word) << (WORD_BITS - 1 - word);
        return descriptor;
    }
    size_t bytes = round_up(length, WORD_BITS) / 8;
    struct long_bitmap *copy = malloc(sizeof *copy + bytes); /* a descriptor lasts for ever */
    if (!copy) return all;
    copy->length = length;
    memcpy(copy->bits, bitmap, bytes);
    os_excuse_leak(copy);
    return GC_MAKE_PROC(LONG_BITMAP_PROC, (GC_word)copy); /* NOLINT(clang-analyzer-unix.Malloc) */
}

/* ---- Mark procedures ---- */

void gc_set_proc(unsigned index, GC_mark_proc proc) {
    if (index >= LONG_BITMAP_PROC) gc_abort("too many mark procedures: the last index is 62");
    procs[index] = proc;
}

unsigned GC_new_proc_inner(GC_mark_proc proc) {
    gc_set_proc(proc_count, proc);
    return proc_count++;
}

unsigned GC_new_proc(GC_mark_proc proc) {
    LOCK_SCOPE();
    return GC_new_proc_inner(proc);
}

struct GC_ms_entry *GC_mark_and_push(void *object, struct GC_ms_entry *top,
                                     struct GC_ms_entry *limit, void **source) {
    (void)limit, (void)source;
    loam_tracer *tracer = (loam_tracer *)top;
    loam_word_ word = (uintptr_t)object;
    tracer->visit(tracer, &word, &word + 1);
    return top;
}

/* Calls that the running procedure has pushed. They wait for it to return, since it may go through
 * a long object or a list by pushing itself. */
struct waiting_calls {
    size_t count;
    struct proc_call {
        loam_tracer *tracer;
        char *object;
        GC_word descriptor;
    } calls[MOST_WAITING];
};

static THREAD_LOCAL struct waiting_calls *waiting;

static void make_call(struct proc_call call) {
    loam_tracer *outer = gc_tracer;
    gc_tracer = call.tracer;
    procs[proc_index(call.descriptor)]((GC_word *)call.object, (struct GC_ms_entry *)call.tracer,
                                       gc_stack_limit(call.tracer),
                                       proc_environment(call.descriptor));
    gc_tracer = outer;
}

static void call_proc(loam_tracer *tracer, char *object, GC_word descriptor) {
    if (!procs[proc_index(descriptor)]) return;
    struct proc_call call = {tracer, object, descriptor};
    struct waiting_calls *outer = waiting, own;
    /* Another tracer may not last as long as the running procedure. */
    if (outer && outer->count < MOST_WAITING && tracer == gc_tracer) {
        outer->calls[outer->count++] = call;
        return;
    }
    /* Loam marks in parallel unasked, but a program with one thread may not be ready for that. */
    bool alone = !outer && !PEEK(gc.threaded) && gc.heap->collection.crew.size;
    if (alone) lock_acquire(&one_proc_at_a_time);
    own.count = 0;
    waiting = &own;
    make_call(call);
    while (own.count) make_call(own.calls[--own.count]);
    waiting = outer;
    if (alone) lock_release(&one_proc_at_a_time);
}

/* ---- Tracing by descriptor ---- */

/* An object whose first word is not set yet has no slots. */
static GC_word descriptor_within(const char *object, size_t size, GC_word descriptor) {
    GC_signed_word offset = (GC_signed_word)(descriptor & ~(GC_word)GC_DS_TAGS);
    if (offset >= 0)
        return (size_t)offset < size ? read_slot((const loam_word_ *)(object + offset)) : 0;
    const char *type = (const char *)read_slot((const loam_word_ *)object);
    return type ? read_slot((const loam_word_ *)(type - offset - GC_INDIR_PER_OBJ_BIAS)) : 0;
}

void gc_trace_described(loam_tracer *tracer, char *object, size_t size, GC_word descriptor) {
    if ((descriptor & GC_DS_TAGS) == GC_DS_PER_OBJECT)
        descriptor = descriptor_within(object, size, descriptor);
    if (!is_fixed(descriptor)) {
        if ((descriptor & GC_DS_TAGS) == GC_DS_PROC) call_proc(tracer, object, descriptor);
        return;
    }
    loam_word_ *slots = (loam_word_ *)object;
    size_t words = min_size(words_described(descriptor), size / WORD);
    for (size_t from = 0, to; from < words; from = to + 1) {
        to = (descriptor & GC_DS_TAGS) == GC_DS_LENGTH ? words : from;
        while (to < words && is_slot(descriptor, to)) to++;
        if (to > from) tracer->visit(tracer, slots + from, slots + to);
    }
}
