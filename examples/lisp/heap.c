/* All that Loam is told about the interpreter (options, kinds and roots), and the constructors. */
#include "text.h"

#include <string.h>

enum { STACK_WORDS = 8 << 20, RESERVE_BYTES = 512 << 10 };

loam_thread *self;
struct type types[TYPE_COUNT];
loam_kind pair_kind;
value *stack, *top, *stack_end;

static loam_heap *heap;

/* Given up when the heap is full, so that the REPL can still read the form that frees something. */
static void *reserve;

static void report_stack(loam_tracer *tracer, void *data) {
    (void)data;
    loam_trace_range(tracer, stack, (size_t)(top - stack) * sizeof *top);
}

/* One LOAM_TYPED kind could serve every type. A kind each puts their names in heap snapshots. */
static bool define_type(enum type_id id, const char *name, unsigned flags, loam_layout layout) {
    types[id] = (struct type){layout, name, loam_kind_new(heap, name, LOAM_TYPED | flags, NULL)};
    return types[id].kind != 0;
}

static bool define_types(void) {
    const unsigned moves = LOAM_BARRIERED | LOAM_MOVABLE;
    const loam_layout pair = LOAM_LAYOUT(struct pair, car, cdr);
    pair_kind = loam_kind_new(heap, "pair", moves, &pair);
    types[PRIMITIVE].name = "procedure";
    return pair_kind && define_type(STRING, "string", moves, LOAM_LAYOUT(struct string)) &&
           define_type(SYMBOL, "symbol", moves,
                       LOAM_LAYOUT(struct symbol, name, global, next_kept)) &&
           define_type(VECTOR, "vector", moves, LOAM_ARRAY_LAYOUT(struct vector, items)) &&
           define_type(BOX, "box", moves, LOAM_LAYOUT(struct box, content)) &&
           define_type(TABLE, "hash-table", moves, LOAM_LAYOUT(struct table, buckets)) &&
           define_type(ENTRY, "hash-entry", moves, LOAM_LAYOUT(struct entry, key, datum, next)) &&
           define_type(WEAK_TABLE, "weak-hash-table", moves,
                       LOAM_LAYOUT(struct weak_table, slots)) &&
           define_type(CLOSURE, "closure", moves,
                       LOAM_ARRAY_LAYOUT(struct closure, captured, entry)) &&
           /* The reader holds a pointer into a port while it allocates. */
           define_type(PORT, "port", LOAM_BARRIERED, LOAM_LAYOUT(struct port)) &&
           /* Code stays in place, so the program counter and return addresses need not be roots. */
           define_type(CODE, "code", LOAM_BARRIERED, LOAM_ARRAY_LAYOUT(struct vector, items));
}

/* Returns NULL if Loam refuses. */
loam_heap *open_heap(void) {
    static value words[STACK_WORDS];
    stack = top = words;
    stack_end = words + STACK_WORDS;
    heap = loam_heap_create("stacks=off, statics=off, tags=0.2, finalize=auto");
    self = heap ? loam_attach(heap) : NULL;
    bool ready = self && define_types() && LOAM_GLOBAL(self, reserve) &&
                 loam_add_root_callback(self, report_stack, NULL, 0);
    return ready ? heap : NULL;
}

void out_of_memory(void) {
    reserve = NULL;
    fail(0, "out of memory");
}

/* Takes the reserve only if as much again is free, or the next form would find the heap full. */
void restore_reserve(void) {
    if (!reserve && loam_alloc(self, LOAM_BYTES, (size_t)2 * RESERVE_BYTES))
        reserve = loam_alloc(self, LOAM_BYTES, RESERVE_BYTES);
}

void push(value v) {
    if (top == stack_end) fail(0, "the stack is full");
    *top++ = v;
}

value make_string(const char *bytes, size_t length) {
    struct string *string = allocate(STRING, sizeof *string + length + 1);
    string->length = length;
    if (bytes) memcpy(string->bytes, bytes, length);
    return (value)string;
}

static struct vector *allocate_vector(enum type_id id, size_t length) {
    if (length > PTRDIFF_MAX / sizeof(value)) out_of_memory();
    struct vector *vector = allocate(id, sizeof *vector + length * sizeof(value));
    vector->length = length;
    return vector;
}

value make_vector(size_t length, const value *fill) {
    struct vector *vector = allocate_vector(VECTOR, length);
    for (size_t i = 0; fill && i < length; i++) LOAM_INIT(self, vector, items[i], *fill);
    return (value)vector;
}

value make_sequence(enum type_id id, const value *items, size_t length) {
    struct vector *vector = allocate_vector(id, length);
    for (size_t i = 0; i < length; i++) LOAM_INIT(self, vector, items[i], items[i]);
    return (value)vector;
}

value make_list(const value *items, size_t length) {
    value list = NIL;
    LOAM_LOCAL(self, list);
    while (length > 0) list = cons(&items[--length], &list);
    return list;
}

/* The caller keeps the code alive. */
value make_closure(const value *entry, const value *captured, size_t count) {
    struct closure *closure = allocate(CLOSURE, sizeof *closure + count * sizeof(value));
    LOAM_INIT(self, closure, entry, entry);
    for (size_t i = 0; i < count; i++) LOAM_INIT(self, closure, captured[i], captured[i]);
    return (value)closure;
}

size_t list_length(value list) {
    size_t length = 0;
    value rest = list;
    for (value slow = list; is_pair(rest);) {
        rest = cdr(rest);
        if (++length % 2 == 0) slow = cdr(slow);
        if (rest == slow) fail(0, "the list is circular");
    }
    if (rest != NIL) fail(list, "expected a list");
    return length;
}
