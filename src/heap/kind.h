/* A kind says where the references in a cell are. Tracers are how anything walks them. */
#pragma once

#include "base/common.h"
#include "heap/size_class.h"

#include <sys/queue.h>

/* Kinds that every heap has, after LOAM_BYTES and LOAM_WORDS. */
enum { KIND_WEAK = 3, KIND_EPHEMERON = 4, BUILT_IN_KINDS = 5 };

enum {
    PUBLIC_KIND_FLAGS = (1 << 10) - 1,
    KIND_SCANNED = 1 << 16,        /* holds references */
    KIND_IS_WEAK = 1 << 17,        /* its cells are struct loam_weak */
    KIND_SELF_CONTAINED = 1 << 18, /* every slot lies inside the cell */
    KIND_EVERY_WORD = 1 << 19,     /* is a slot */
    KIND_COUNTED = 1 << 20,        /* under `refcount`, its slots count */
    KIND_UNCOUNTED = 1 << 21,      /* it has strong slots that cannot count */
    KIND_RANGED = 1 << 22,         /* it has `trace_part` */
    KIND_OF_FIELDS = 1 << 23,      /* that is Loam's own, and the kind owns its data */
    KIND_UNNAMED = 1 << 24,        /* its name says nothing of what its objects are for */
    KIND_ROOTED = LOAM_UNCOLLECTABLE | LOAM_IMMORTAL,
};

struct loam_weak {
    void *key, *value;
};

LIST_HEAD(block_list, block);

struct kind {
    loam_kind id;
    unsigned flags;
    char *name;
    loam_layout layout; /* owned */
    loam_trace_fn *trace;
    void *data;
    loam_trace_part_fn *trace_part;
    void *part_data;
    loam_finalizer_fn *destructor;
    void *destructor_data;
    struct block_list blocks;
    struct block_list available[CLASS_COUNT]; /* unowned, with free cells worth finding */
    uint8_t blocks_filled[CLASS_COUNT];       /* up to a few: a rare kind starts small */
    struct mixing *mixing;                    /* NULL unless its blocks may be mixed; not owned */
    size_t old_bytes, block_bytes;
};

/* How much a slot promises. */
enum strength {
    EXACT,     /* what the heap's encoding calls a reference is one, and may be rewritten */
    AMBIGUOUS, /* may be an integer, so its target is pinned */
    ON_STACK,  /* ambiguous, and valid at any offset even where interior pointers are off */
};

enum root_type {
    ROOT_STACK,
    ROOT_LOCAL,
    ROOT_THREAD_DATA,
    ROOT_STATIC,
    ROOT_FIBER,
    ROOT_RANGE,
    ROOT_CALLBACK,
    ROOT_PIN,
    ROOT_FINALIZER,
};

/* A slot that does not keep its target. */
struct weak_slot {
    loam_word_ *key;
    loam_word_ *value; /* NULL, or what lives as long as the key does */
    bool is_ephemeron; /* it is cleared after resurrection, rather than before */
};

struct loam_tracer {
    void (*visit)(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end);
    /* Returns whether it has cleared the slot. If it is NULL, weak slots are visited like others.
     */
    bool (*visit_weak)(loam_tracer *tracer, struct weak_slot slot);
    /* Unless it is NULL, it is given each range of LARGE_RANGE or more, and adds to `reported`. */
    void (*visit_large)(loam_tracer *tracer, struct extent range);
    enum strength strength;
    size_t reported; /* bytes that it has been given, which is how roots' cost is known */
    /* For reports, while roots are being visited: */
    enum root_type root;
    bool settled;       /* a stack that minor collections skip */
    int thread_id;      /* stacks, locals and thread data */
    const char *object; /* static data: the library's file */
};

/* Reads a word that may be padding on a stack, or that another thread may be writing. It is not
 * inlined under a sanitizer, which would object to either. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
read_slot(const loam_word_ *slot) {
    return *(const volatile loam_word_ *)slot;
}

/* Takes longer to scan than the system takes to say which of its pages were written. */
#define LARGE_RANGE (256 * KIB)

/* Visits the aligned words within a range. */
void tracer_visit(loam_tracer *tracer, const void *start, const void *end);

void tracer_visit_strongly(loam_tracer *tracer, struct weak_slot slot);

/* Inlined, since copying a slot that has just been built stalls on the stores that built it. */
static inline bool tracer_visit_weak(loam_tracer *tracer, struct weak_slot slot) {
    tracer->reported += sizeof(void *);
    if (tracer->visit_weak) return tracer->visit_weak(tracer, slot);
    tracer_visit_strongly(tracer, slot);
    return false;
}

/* Returns NULL, with the error set, for a bad description or for want of memory. */
struct kind *kind_new(const char *name, unsigned flags, const loam_layout *layout,
                      loam_trace_fn *trace, void *data);
struct kind *kind_new_ranged(const char *name, unsigned flags, loam_trace_part_fn *trace,
                             void *data);
struct kind *kind_new_fields(const char *name, unsigned flags, const loam_field *fields,
                             size_t count, size_t tail_start,
                             size_t tail_stride); /* in heap/fields.c */
void kind_free(struct kind *kind);

/* Which of a cell's first 16 words are slots, if that is all there is to know; else 0. */
uint16_t kind_slot_mask(const struct kind *kind, size_t cell_size);

/* Visits the slots of a cell that lie from byte `from` up to `to`. A callback may report more. */
void kind_trace(const struct kind *kind, char *cell, size_t cell_size, size_t from, size_t to,
                loam_tracer *tracer);

/* Writes the name of the field at `offset`, or "" if the program gave none. */
void kind_field_name(const struct kind *kind, const char *cell, size_t offset, char *name,
                     size_t size);
