/* The instructions that the compiler writes and the machine runs.
 *
 * Code is an array of values. An instruction is an odd word, so Loam takes it for an integer, and
 * constants sit between the instructions, where Loam traces and updates them like any other field.
 * A procedure starts with its name and its arity. Its frame on the value stack holds the closure,
 * the arguments, and then local variables and temporaries. */
#pragma once

#include "value.h"

enum { ENTRY_NAME, ENTRY_REQUIRED, ENTRY_TAKES_REST, ENTRY_CODE };
enum { MAX_FRAME = 16384 }; /* words */

/* `n` is the instruction's operand, and `next` is the word after it. */
enum op {
    OP_CONSTANT = 1, /* push next */
    OP_LOCAL,        /* push word n of the frame */
    OP_CAPTURED,     /* push value n of the closure */
    OP_GLOBAL,       /* push the global value of the symbol next */
    OP_DEFINE,       /* make the top the global value of the symbol next */
    OP_SET_GLOBAL,   /* the same, if it has one */
    OP_SET_LOCAL,    /* pop into word n of the frame */
    OP_BOX,          /* put word n of the frame into a new box */
    OP_UNBOX,        /* replace a box by its content; next is the variable's name */
    OP_SET_BOX,      /* pop a box, and make the top its content */
    OP_POP,
    OP_SLIDE,   /* drop n words from under the top */
    OP_JUMP,    /* by n words */
    OP_UNLESS,  /* pop, and jump if that was false */
    OP_AND,     /* jump if the top is false, or else pop */
    OP_OR,      /* jump unless the top is false, or else pop */
    OP_CLOSURE, /* pop n values into a closure, whose entry is next words away */
    OP_CALL,    /* with n arguments */
    OP_TAIL_CALL,
    OP_RETURN,
    /* The commonest primitives, without the call. */
    OP_CONS,
    OP_CAR,
    OP_CDR,
    OP_IS_NULL,
    OP_IS_PAIR,
    OP_NOT,
    OP_EQ,
    OP_ADD,
    OP_SUBTRACT,
    OP_EQUAL,
    OP_LESS,
    OP_GREATER,
    OP_VECTOR_REF,
};

static inline value instruction(enum op op, intptr_t n) {
    return (value)n << 8 | (value)op << 1 | 1;
}

static inline enum op op_of(value word) {
    return (enum op)((word & 0xff) >> 1);
}

static inline intptr_t operand_of(value word) {
    return (intptr_t)word >> 8;
}

/* Integers have 63 bits, so the sum or difference of two fits in a word. */
static inline value checked_integer(intptr_t n) {
    if (as_integer(integer(n)) != n) fail(0, "integer overflow");
    return integer(n);
}

static inline size_t checked_index(value index, size_t limit) {
    if ((size_t)as_integer(index) >= limit) fail(index, "out of range");
    return (size_t)as_integer(index);
}

void define_special_forms(void);
void define_primitives(void);

/* Returns a closure of no arguments that evaluates the form. */
value compile(value form);
value run(value closure);
