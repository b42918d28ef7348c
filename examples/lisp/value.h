/* Scheme's values: how they are encoded, and how they are made.
 *
 * A value is one word, and its low bits say what it is:
 *
 *     xx1  an integer
 *     000  an object whose first word points to its type, or 0 in a variable not yet defined
 *     010  a pair, which saves the type word and so fits in 16 bytes
 *     110  a character or a constant
 *
 * Loam does not scan the C stack, and any allocation may move any object. So a function that
 * allocates takes its values by the address of a root, and reads them after it has allocated. Every
 * reference is written into an object with LOAM_INIT or LOAM_STORE. */
#pragma once

#include <loam/loam.h>

typedef uintptr_t value;

enum { TAG_MASK = 7, TAG_PAIR = 2, TAG_CHARACTER = 0x06 };
enum { FALSE = 0x0e, TRUE = 0x16, NIL = 0x1e, UNSPECIFIED = 0x26, END_OF_INPUT = 0x2e };

enum type_id {
    STRING,
    SYMBOL,
    VECTOR,
    BOX,
    CLOSURE,
    CODE,
    TABLE,
    ENTRY,
    WEAK_TABLE,
    PORT,
    PRIMITIVE,
    TYPE_COUNT
};

/* A type information block. Loam reads the layout, and the rest is the interpreter's. */
struct type {
    loam_layout layout;
    const char *name;
    loam_kind kind;
};

struct object {
    const struct type *type;
};

struct pair {
    value car, cdr;
};

struct string {
    const struct type *type;
    size_t length;
    char bytes[]; /* and then a zero */
};

struct symbol {
    const struct type *type;
    value name, global;
    value next_kept;      /* 0 while the symbol may die */
    unsigned form;        /* the special form that it names, or 0 */
    unsigned assigned_in; /* the latest compilation that saw it in a set! */
};

/* Code has this shape too. */
struct vector {
    const struct type *type;
    size_t length;
    value items[];
};

/* The home of a variable that is assigned, so that closures can share it. */
struct box {
    const struct type *type;
    value content;
};

struct closure {
    const struct type *type;
    const value *entry; /* points into a code object, which keeps the whole of it alive */
    value captured[];
};

struct table {
    const struct type *type;
    value buckets; /* a vector of chains of entries; its length is a power of two */
    size_t count;
};

struct entry {
    const struct type *type;
    value key, datum;
    struct entry *next;
    uint64_t hash;
};

struct weak_table {
    const struct type *type;
    struct slots *slots;
};

/* Primitives are static. Loam ignores a pointer to anything outside its heap. */
struct primitive {
    const struct type *type;
    const char *name;
    value (*call)(value *args, size_t count); /* the arguments are on the value stack */
    size_t least, most;
    unsigned op; /* the instruction that does the same for `op_count` arguments, or 0 */
    size_t op_count;
};

extern loam_thread *self;
extern struct type types[TYPE_COUNT];
extern loam_kind pair_kind;

/* The value stack. The words from `stack` up to `top` are roots. */
extern value *stack, *top, *stack_end;

/* Unwinds to the REPL, which shows the message and the culprit, unless that is 0. */
_Noreturn void fail(value culprit, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline bool is_integer(value v) {
    return v & 1;
}

static inline bool is_pair(value v) {
    return (v & TAG_MASK) == TAG_PAIR;
}

static inline bool is_character(value v) {
    return (v & 0xff) == TAG_CHARACTER;
}

static inline const struct type *type_of(value v) {
    return v & TAG_MASK ? NULL : ((struct object *)v)->type;
}

static inline bool is(value v, enum type_id id) {
    return type_of(v) == &types[id];
}

static inline value integer(intptr_t n) {
    return (value)n << 1 | 1;
}

static inline value character(unsigned char c) {
    return (value)c << 8 | TAG_CHARACTER;
}

static inline value boolean(bool truth) {
    return truth ? TRUE : FALSE;
}

static inline intptr_t as_integer(value v) {
    if (!is_integer(v)) fail(v, "expected an integer");
    return (intptr_t)v >> 1;
}

static inline struct pair *as_pair(value v) {
    if (!is_pair(v)) fail(v, "expected a pair");
    return (struct pair *)(v - TAG_PAIR);
}

static inline void *as_object(value v, enum type_id id) {
    if (!is(v, id)) fail(v, "expected a %s", types[id].name);
    return (void *)v;
}

#define as_string(v) ((struct string *)as_object(v, STRING))
#define as_symbol(v) ((struct symbol *)as_object(v, SYMBOL))
#define as_vector(v) ((struct vector *)as_object(v, VECTOR))
#define as_table(v) ((struct table *)as_object(v, TABLE))
#define as_weak_table(v) ((struct weak_table *)as_object(v, WEAK_TABLE))
#define car(v) (as_pair(v)->car)
#define cdr(v) (as_pair(v)->cdr)

_Noreturn void out_of_memory(void);

/* A type is never collected or moved, so its word needs no barrier. */
#ifndef SET_TYPE /* barrier/typed.h measures the alternative */
#define SET_TYPE(object, block) ((object)->type = (block))
#endif

static inline void *allocate(enum type_id id, size_t size) {
    struct object *object = loam_alloc(self, types[id].kind, size);
    if (!object) out_of_memory();
    SET_TYPE(object, &types[id]);
    return object;
}

static inline value cons(const value *first, const value *rest) {
    struct pair *pair = loam_alloc(self, pair_kind, sizeof *pair);
    if (!pair) out_of_memory();
    LOAM_INIT(self, pair, car, *first);
    LOAM_INIT(self, pair, cdr, *rest);
    return (value)pair + TAG_PAIR;
}

/* heap.c */
loam_heap *open_heap(void);
void restore_reserve(void);
void push(value v);
value make_string(const char *bytes, size_t length); /* `bytes` is NULL or outside the heap */
value make_vector(size_t length, const value *fill);
value make_sequence(enum type_id id, const value *items, size_t length);
value make_list(const value *items, size_t length);
value make_closure(const value *entry, const value *captured, size_t count);
size_t list_length(value list);

/* table.c */
uint64_t hash_of(value key);
value make_table(void);
value table_find(value table, value key); /* 0 if it is not there */
void table_set(const value *table, const value *key, const value *datum);
void table_delete(value table, value key);

/* weak.c */
value make_weak_table(void);
size_t weak_count(value table);
value weak_find(value table, value key);
void weak_set(const value *table, const value *key, const value *datum);
void weak_delete(value table, value key);
void open_symbols(loam_heap *heap);
value intern(value name);
value symbol_named(const char *name);
size_t symbol_count(void);
struct symbol *keep_symbol(value symbol); /* for one that gets a global value or names a form */
