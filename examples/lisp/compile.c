/* Compiles a top-level form, in one pass, into one code object.
 *
 * Nothing is allocated until the pass ends, so the values that it holds need not be roots. It
 * writes the code on the value stack, which keeps the constants safe during the final allocation.
 *
 * Variables live in the frame, and a closure copies those that it uses. One that is assigned lives
 * in a box. Recursion follows the form's nesting, which the reader has limited. */
#include "code.h"

enum { MAX_VARIABLES = 4096, MAX_CAPTURED = 255 };

enum form {
    QUOTE = 1,
    IF,
    DEFINE,
    SET,
    LAMBDA,
    BEGIN,
    LET,
    LET_STAR,
    LETREC,
    DO,
    COND,
    ELSE,
    AND,
    OR,
    WHEN,
    UNLESS,
    FORM_COUNT
};

static const struct {
    const char *name;
    size_t least, most; /* operands */
} forms[FORM_COUNT] = {
    [QUOTE] = {"quote", 1, 1},          [IF] = {"if", 2, 3},
    [DEFINE] = {"define", 2, SIZE_MAX}, [SET] = {"set!", 2, 2},
    [LAMBDA] = {"lambda", 2, SIZE_MAX}, [BEGIN] = {"begin", 0, SIZE_MAX},
    [LET] = {"let", 2, SIZE_MAX},       [LET_STAR] = {"let*", 2, SIZE_MAX},
    [LETREC] = {"letrec", 2, SIZE_MAX}, [DO] = {"do", 2, SIZE_MAX},
    [COND] = {"cond", 1, SIZE_MAX},     [ELSE] = {"else", 0, SIZE_MAX},
    [AND] = {"and", 0, SIZE_MAX},       [OR] = {"or", 0, SIZE_MAX},
    [WHEN] = {"when", 2, SIZE_MAX},     [UNLESS] = {"unless", 2, SIZE_MAX},
};

/* The variables in scope, outermost first. */
static struct variable {
    value name;
    intptr_t slot;
    bool boxed;
} variables[MAX_VARIABLES];
static int variable_count;

/* The procedure being compiled. */
static struct procedure {
    int first_variable; /* earlier ones belong to the procedures around it */
    int captured_count;
    int captured[MAX_CAPTURED];
    intptr_t depth; /* words in its frame at this point */
} * procedure;

static unsigned compilation;

static void expression(value x, bool tail);

void define_special_forms(void) {
    for (unsigned form = QUOTE; form < FORM_COUNT; form++)
        keep_symbol(symbol_named(forms[form].name))->form = form;
}

/* ---- Instructions ---- */

static void emit(enum op op, intptr_t n, intptr_t growth) {
    push(instruction(op, n));
    procedure->depth += growth;
    if (procedure->depth > MAX_FRAME) fail(0, "a procedure needs more than %d words", MAX_FRAME);
}

static void constant(value v) {
    emit(OP_CONSTANT, 0, 1);
    push(v);
}

/* Jumps that wait for one target are chained through their operands. */
static value *jump(enum op op, const value *chain, intptr_t growth) {
    emit(op, chain ? top - chain : 0, growth);
    return top - 1;
}

static void arrive(value *chain) {
    while (chain) {
        intptr_t back = operand_of(*chain);
        *chain = instruction(op_of(*chain), top - chain - 1);
        chain = back ? chain - back : NULL;
    }
}

/* Ends one arm of a conditional. */
static value *leave(value *chain, bool tail) {
    if (!tail) return jump(OP_JUMP, chain, -1);
    emit(OP_RETURN, 0, -1);
    return chain;
}

/* ---- Variables ---- */

static int lookup(value name) {
    int i = variable_count - 1;
    while (i >= 0 && variables[i].name != name) i--;
    return i;
}

static unsigned form_of(value x) {
    if (!is_pair(x) || !is(car(x), SYMBOL) || !as_symbol(car(x))->form) return 0;
    return lookup(car(x)) < 0 ? as_symbol(car(x))->form : 0;
}

/* Goes by name alone, which at worst boxes a variable that did not need it. */
static void find_assignments(value x) {
    for (; is_pair(x); x = cdr(x)) {
        if (form_of(x) == SET && is_pair(cdr(x)) && is(car(cdr(x)), SYMBOL))
            as_symbol(car(cdr(x)))->assigned_in = compilation;
        find_assignments(car(x));
    }
}

static bool is_assigned(value name) {
    return as_symbol(name)->assigned_in == compilation;
}

static void bind(value name, intptr_t slot, bool boxed) {
    if (variable_count == MAX_VARIABLES) fail(0, "more than %d variables in scope", MAX_VARIABLES);
    boxed |= is_assigned(name);
    variables[variable_count++] = (struct variable){name, slot, boxed};
    if (boxed) emit(OP_BOX, slot, 0);
}

static void bind_undefined(value name) {
    constant(0);
    bind(name, procedure->depth - 1, true);
}

/* Drops the variables bound since there were `count`, from under the value of their scope. */
static void unbind(int count, bool tail) {
    intptr_t words = variable_count - count;
    if (words && !tail) emit(OP_SLIDE, words, 0);
    procedure->depth -= words;
    variable_count = count;
}

/* Pushes a variable, or its box if it has one. */
static void load(int variable) {
    if (variable >= procedure->first_variable) {
        emit(OP_LOCAL, variables[variable].slot, 1);
        return;
    }
    int i = 0;
    while (i < procedure->captured_count && procedure->captured[i] != variable) i++;
    if (i == MAX_CAPTURED) fail(0, "a closure uses more than %d variables", MAX_CAPTURED);
    if (i == procedure->captured_count) procedure->captured[procedure->captured_count++] = variable;
    emit(OP_CAPTURED, i, 1);
}

static void reference(value name) {
    int variable = lookup(name);
    if (variable >= 0) load(variable);
    if (variable >= 0 && !variables[variable].boxed) return;
    emit(variable < 0 ? OP_GLOBAL : OP_UNBOX, 0, variable < 0);
    push(name);
}

static void assign(value name, enum op if_global) {
    int variable = lookup((value)as_symbol(name));
    if (variable < 0) {
        emit(if_global, 0, 0);
        push(name);
    } else {
        load(variable);
        emit(OP_SET_BOX, 0, -1);
    }
}

/* ---- Bodies and procedures ---- */

static void sequence(value xs, bool tail) {
    if (xs == NIL) constant(UNSPECIFIED);
    for (; xs != NIL; xs = cdr(xs)) {
        expression(car(xs), tail && cdr(xs) == NIL);
        if (cdr(xs) != NIL) emit(OP_POP, 0, -1);
    }
}

static value defined_name(value operands) {
    return is_pair(car(operands)) ? car(car(operands)) : car(operands);
}

static void body(value xs, bool tail) {
    int outer = variable_count;
    for (value rest = xs; rest != NIL; rest = cdr(rest))
        if (form_of(car(rest)) == DEFINE) bind_undefined(defined_name(cdr(car(rest))));
    sequence(xs, tail);
    unbind(outer, tail);
}

/* A named let gives its bindings as `parameters`, and its name stands for the closure itself. */
static void lambda(value name, value parameters, value xs, bool named_let) {
    value *skip = jump(OP_JUMP, NULL, 0);
    value *entry = top;
    struct procedure inner = {.first_variable = variable_count, .depth = 1};
    struct procedure *outer = procedure;
    procedure = &inner;
    for (int i = 0; i < ENTRY_CODE; i++) push(name);
    if (named_let && is_assigned(name)) fail(name, "cannot assign the name of a named let");
    if (named_let) bind(name, 0, false);
    for (; is_pair(parameters); parameters = cdr(parameters))
        bind(named_let ? car(car(parameters)) : car(parameters), inner.depth++, false);
    entry[ENTRY_REQUIRED] = integer(inner.depth - 1);
    entry[ENTRY_TAKES_REST] = boolean(parameters != NIL);
    if (parameters != NIL) bind(parameters, inner.depth++, false);
    body(xs, true);
    emit(OP_RETURN, 0, 0);
    procedure = outer;
    variable_count = inner.first_variable;
    arrive(skip);
    for (int i = 0; i < inner.captured_count; i++) load(inner.captured[i]);
    emit(OP_CLOSURE, inner.captured_count, 1 - inner.captured_count);
    push(integer(entry - top));
}

static void definition(value operands) {
    value name = defined_name(operands);
    int variable = lookup(name);
    if (variable < 0 ? variable_count > 0 : !variables[variable].boxed)
        fail(name, "a definition is not allowed here");
    if (is_pair(car(operands)))
        lambda(name, cdr(car(operands)), cdr(operands), false);
    else if (cdr(cdr(operands)) == NIL)
        expression(car(cdr(operands)), false);
    else
        fail(name, "a definition has more than one value");
    assign(name, OP_DEFINE);
}

/* A call of a global that is now a primitive with an instruction of its own uses that. */
static void call(value callee, value operands, bool tail) {
    intptr_t count = (intptr_t)list_length(operands);
    value known = is(callee, SYMBOL) && lookup(callee) < 0 ? as_symbol(callee)->global : 0;
    const struct primitive *primitive = known && is(known, PRIMITIVE) ? (void *)known : NULL;
    bool direct = primitive && primitive->op && primitive->op_count == (size_t)count;
    if (!direct) expression(callee, false);
    for (; operands != NIL; operands = cdr(operands)) expression(car(operands), false);
    if (direct)
        emit(primitive->op, 0, 1 - count);
    else
        emit(tail ? OP_TAIL_CALL : OP_CALL, count, -count);
}

/* ---- Binding forms ---- */

static void initial_value(value binding, size_t most) {
    if (!is_pair(binding) || list_length(binding) < 2 || list_length(binding) > most)
        fail(binding, "bad binding");
    expression(car(cdr(binding)), false);
}

static void bind_together(value bindings, size_t most) {
    intptr_t slot = procedure->depth;
    for (value rest = bindings; rest != NIL; rest = cdr(rest)) initial_value(car(rest), most);
    for (value rest = bindings; rest != NIL; rest = cdr(rest)) bind(car(car(rest)), slot++, false);
}

static void named_let(value name, value bindings, value xs, bool tail) {
    intptr_t count = (intptr_t)list_length(bindings);
    lambda(name, bindings, xs, true);
    for (; bindings != NIL; bindings = cdr(bindings)) initial_value(car(bindings), 2);
    emit(tail ? OP_TAIL_CALL : OP_CALL, count, -count);
}

static void let(unsigned form, value bindings, value xs, bool tail) {
    int outer = variable_count;
    if (form == LET) bind_together(bindings, 2);
    for (value rest = bindings; form == LETREC && rest != NIL; rest = cdr(rest))
        bind_undefined(car(car(rest)));
    for (value rest = bindings; form != LET && rest != NIL; rest = cdr(rest)) {
        initial_value(car(rest), 2);
        if (form == LET_STAR) {
            bind(car(car(rest)), procedure->depth - 1, false);
        } else {
            assign(car(car(rest)), OP_SET_GLOBAL);
            emit(OP_POP, 0, -1);
        }
    }
    body(xs, tail);
    unbind(outer, tail);
}

static void do_loop(value bindings, value ending, value xs, bool tail) {
    int outer = variable_count;
    bind_together(bindings, 3);
    value *start = top;
    expression(car(ending), false);
    value *again = jump(OP_UNLESS, NULL, -1);
    sequence(cdr(ending), tail);
    value *done = jump(OP_JUMP, NULL, -1);
    arrive(again);
    sequence(xs, false);
    emit(OP_POP, 0, -1);
    for (; bindings != NIL; bindings = cdr(bindings)) {
        value step = cdr(cdr(car(bindings)));
        expression(car(step == NIL ? car(bindings) : step), false);
    }
    for (int i = variable_count - 1; i >= outer; i--) {
        emit(OP_SET_LOCAL, variables[i].slot, -1);
        if (variables[i].boxed) emit(OP_BOX, variables[i].slot, 0);
    }
    emit(OP_JUMP, start - top - 1, 1);
    arrive(done);
    unbind(outer, tail);
}

/* ---- Conditionals ---- */

static void conditional(unsigned form, value test, value xs, bool tail) {
    expression(test, false);
    value *otherwise = jump(OP_UNLESS, NULL, -1);
    if (form == IF)
        expression(car(xs), tail);
    else
        sequence(form == WHEN ? xs : NIL, tail);
    value *done = leave(NULL, tail);
    arrive(otherwise);
    sequence(form == WHEN ? NIL : form == IF ? cdr(xs) : xs, tail);
    arrive(done);
}

static void cond(value clauses, bool tail) {
    value *done = NULL;
    for (; clauses != NIL && form_of(car(clauses)) != ELSE; clauses = cdr(clauses)) {
        expression(car(car(clauses)), false);
        if (cdr(car(clauses)) == NIL) {
            done = jump(OP_OR, done, -1);
            continue;
        }
        value *otherwise = jump(OP_UNLESS, NULL, -1);
        sequence(cdr(car(clauses)), tail);
        done = leave(done, tail);
        arrive(otherwise);
    }
    sequence(clauses == NIL ? NIL : cdr(car(clauses)), tail);
    arrive(done);
}

static void connective(enum op op, value xs, bool tail) {
    value *done = NULL;
    if (xs == NIL) constant(boolean(op == OP_AND));
    for (; xs != NIL; xs = cdr(xs)) {
        expression(car(xs), tail && cdr(xs) == NIL);
        if (cdr(xs) != NIL) done = jump(op, done, -1);
    }
    arrive(done);
}

static void special_form(unsigned form, value x, bool tail) {
    value xs = cdr(x);
    size_t count = list_length(x) - 1;
    if (count < forms[form].least || count > forms[form].most) fail(x, "bad syntax");
    switch (form) {
    case QUOTE:
        constant(car(xs));
        break;
    case DEFINE:
        definition(xs);
        break;
    case SET:
        expression(car(cdr(xs)), false);
        assign(car(xs), OP_SET_GLOBAL);
        break;
    case LAMBDA:
        lambda(car(x), car(xs), cdr(xs), false);
        break;
    case BEGIN:
        sequence(xs, tail);
        break;
    case LET:
    case LET_STAR:
    case LETREC:
        if (form == LET && is(car(xs), SYMBOL))
            named_let(car(xs), car(cdr(xs)), cdr(cdr(xs)), tail);
        else
            let(form, car(xs), cdr(xs), tail);
        break;
    case DO:
        do_loop(car(xs), car(cdr(xs)), cdr(cdr(xs)), tail);
        break;
    case IF:
    case WHEN:
    case UNLESS:
        conditional(form, car(xs), cdr(xs), tail);
        break;
    case COND:
        cond(xs, tail);
        break;
    case AND:
    case OR:
        connective(form == AND ? OP_AND : OP_OR, xs, tail);
        break;
    default:
        fail(x, "bad syntax");
    }
}

/* Leaves one more word in the frame. */
static void expression(value x, bool tail) {
    unsigned form = form_of(x);
    if (form)
        special_form(form, x, tail);
    else if (is_pair(x))
        call(car(x), cdr(x), tail);
    else if (is(x, SYMBOL))
        reference(x);
    else
        constant(x);
}

value compile(value form) {
    static struct procedure outermost;
    outermost.depth = 1;
    procedure = &outermost;
    variable_count = 0;
    compilation++;
    find_assignments(form);

    value *start = top;
    push(FALSE);
    push(integer(0));
    push(FALSE);
    expression(form, true);
    emit(OP_RETURN, 0, 0);
    value code = make_sequence(CODE, start, (size_t)(top - start));
    LOAM_LOCAL(self, code);
    top = start;
    return make_closure(((struct vector *)code)->items, NULL, 0);
}
