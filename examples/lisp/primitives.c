/* The procedures written in C. Their arguments are on the value stack, so `args[i]` is right after
 * an allocation, and a pointer taken from it before the allocation is not. */
#include "code.h"
#include "text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PRIMITIVE(name)                                                                            \
    static value name(value *args __attribute__((unused)), size_t count __attribute__((unused)))
#define EXPRESSION(name, result)                                                                   \
    PRIMITIVE(name) {                                                                              \
        return result;                                                                             \
    }

/* ---- Integers ---- */

PRIMITIVE(add) {
    value sum = integer(0);
    for (size_t i = 0; i < count; i++) sum = checked_integer(as_integer(sum) + as_integer(args[i]));
    return sum;
}

PRIMITIVE(subtract) {
    if (count == 1) return checked_integer(-as_integer(args[0]));
    return checked_integer(as_integer(args[0]) - as_integer(add(args + 1, count - 1)));
}

PRIMITIVE(multiply) {
    intptr_t product = 1;
    for (size_t i = 0; i < count; i++)
        if (__builtin_mul_overflow(product, as_integer(args[i]), &product))
            fail(0, "integer overflow");
    return checked_integer(product);
}

static intptr_t divisor(value v) {
    intptr_t n = as_integer(v);
    if (n == 0) fail(0, "division by zero");
    return n;
}

PRIMITIVE(modulo) {
    intptr_t by = divisor(args[1]);
    intptr_t rest = as_integer(args[0]) % by;
    return integer(rest && (rest < 0) != (by < 0) ? rest + by : rest);
}

/* Whether each argument is below, equal to or above the next, as allowed. */
static value ordered(const value *args, size_t count, bool below, bool equal, bool above) {
    bool holds = true;
    for (size_t i = 1; i < count; i++) {
        intptr_t difference = as_integer(args[i - 1]) - as_integer(args[i]);
        holds &= (below && difference < 0) || (equal && !difference) || (above && difference > 0);
    }
    return boolean(holds);
}

EXPRESSION(quotient, checked_integer(as_integer(args[0]) / divisor(args[1])))
EXPRESSION(rest_of, integer(as_integer(args[0]) % divisor(args[1])))
EXPRESSION(same_number, ordered(args, count, false, true, false))
EXPRESSION(less, ordered(args, count, true, false, false))
EXPRESSION(greater, ordered(args, count, false, false, true))
EXPRESSION(at_most, ordered(args, count, true, true, false))
EXPRESSION(at_least, ordered(args, count, false, true, true))

/* ---- Types ---- */

EXPRESSION(eq, boolean(args[0] == args[1]))
EXPRESSION(is_false, boolean(args[0] == FALSE))
EXPRESSION(null_p, boolean(args[0] == NIL))
EXPRESSION(pair_p, boolean(is_pair(args[0])))
EXPRESSION(number_p, boolean(is_integer(args[0])))
EXPRESSION(char_p, boolean(is_character(args[0])))
EXPRESSION(symbol_p, boolean(is(args[0], SYMBOL)))
EXPRESSION(string_p, boolean(is(args[0], STRING)))
EXPRESSION(vector_p, boolean(is(args[0], VECTOR)))
EXPRESSION(procedure_p, boolean(is(args[0], CLOSURE) || is(args[0], PRIMITIVE)))

/* ---- Pairs and vectors ---- */

EXPRESSION(pair_new, cons(&args[0], &args[1]))
EXPRESSION(pair_car, car(args[0]))
EXPRESSION(pair_cdr, cdr(args[0]))
EXPRESSION(list, make_list(args, count))
EXPRESSION(length, integer((intptr_t)list_length(args[0])))
EXPRESSION(vector, make_sequence(VECTOR, args, count))
EXPRESSION(vector_length, integer((intptr_t)as_vector(args[0])->length))
EXPRESSION(vector_ref,
           as_vector(args[0])->items[checked_index(args[1], as_vector(args[0])->length)])

PRIMITIVE(vector_new) {
    static const value unspecified = UNSPECIFIED;
    return make_vector(checked_index(args[0], PTRDIFF_MAX), count > 1 ? &args[1] : &unspecified);
}

PRIMITIVE(set_car) {
    LOAM_STORE(self, as_pair(args[0]), car, args[1]);
    return UNSPECIFIED;
}

PRIMITIVE(set_cdr) {
    LOAM_STORE(self, as_pair(args[0]), cdr, args[1]);
    return UNSPECIFIED;
}

PRIMITIVE(vector_set) {
    size_t i = checked_index(args[1], as_vector(args[0])->length);
    LOAM_STORE(self, as_vector(args[0]), items[i], args[2]);
    return UNSPECIFIED;
}

/* ---- Strings, which hold bytes and cannot be changed ---- */

EXPRESSION(string_length, integer((intptr_t)as_string(args[0])->length))
EXPRESSION(string_to_symbol, intern(args[0]))
EXPRESSION(symbol_to_string, as_symbol(args[0])->name)

PRIMITIVE(char_to_integer) {
    if (!is_character(args[0])) fail(args[0], "expected a character");
    return integer((intptr_t)(args[0] >> 8));
}

PRIMITIVE(string_ref) {
    const struct string *string = as_string(args[0]);
    return character((unsigned char)string->bytes[checked_index(args[1], string->length)]);
}

PRIMITIVE(same_string) {
    const struct string *a = as_string(args[0]);
    const struct string *b = as_string(args[1]);
    return boolean(a->length == b->length && !memcmp(a->bytes, b->bytes, a->length));
}

PRIMITIVE(substring) {
    size_t end = checked_index(args[2], as_string(args[0])->length + 1);
    size_t start = checked_index(args[1], end + 1);
    value part = make_string(NULL, end - start);
    memcpy(as_string(part)->bytes, as_string(args[0])->bytes + start, end - start);
    return part;
}

PRIMITIVE(string_append) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += as_string(args[i])->length;
    value whole = make_string(NULL, total);
    char *to = as_string(whole)->bytes;
    for (size_t i = 0; i < count; i++)
        to = mempcpy(to, as_string(args[i])->bytes, as_string(args[i])->length);
    return whole;
}

PRIMITIVE(number_to_string) {
    char digits[24];
    return make_string(digits,
                       (size_t)snprintf(digits, sizeof digits, "%" PRIdPTR, as_integer(args[0])));
}

PRIMITIVE(string_to_number) {
    const struct string *string = as_string(args[0]);
    char *end;
    long long n = strtoll(string->bytes, &end, 10);
    return string->length && end == string->bytes + string->length ? checked_integer(n) : FALSE;
}

/* ---- Hash tables ---- */

EXPRESSION(hash_new, make_table())
EXPRESSION(weak_new, make_weak_table())

PRIMITIVE(hash_count) {
    return integer(
        (intptr_t)(is(args[0], WEAK_TABLE) ? weak_count(args[0]) : as_table(args[0])->count));
}

PRIMITIVE(hash_ref) {
    value datum = (is(args[0], WEAK_TABLE) ? weak_find : table_find)(args[0], args[1]);
    return datum ? datum : args[2];
}

PRIMITIVE(hash_set) {
    (is(args[0], WEAK_TABLE) ? weak_set : table_set)(&args[0], &args[1], &args[2]);
    return UNSPECIFIED;
}

PRIMITIVE(hash_delete) {
    (is(args[0], WEAK_TABLE) ? weak_delete : table_delete)(args[0], args[1]);
    return UNSPECIFIED;
}

/* ---- The outside world ---- */

static FILE *output(const value *args, size_t count) {
    return count > 1 ? port_source(args[1], true)->file : stdout;
}

EXPRESSION(open_input, open_port(&args[0], false))
EXPRESSION(open_output, open_port(&args[0], true))
EXPRESSION(port_close, (close_port(args[0]), UNSPECIFIED))
EXPRESSION(read_datum, read_form(port_source(args[0], false)))
EXPRESSION(eof_p, boolean(args[0] == END_OF_INPUT))
EXPRESSION(display, (print(output(args, count), args[0], DISPLAY), UNSPECIFIED))
EXPRESSION(write_datum, (print(output(args, count), args[0], WRITE), UNSPECIFIED))
EXPRESSION(symbols_left, integer((intptr_t)symbol_count()))
EXPRESSION(collect, (loam_collect(self, LOAM_FULL), UNSPECIFIED))

PRIMITIVE(raise_error) {
    value culprit = count > 2 ? make_list(args + 1, count - 1) : args[count - 1];
    fail(count > 1 ? culprit : 0, "%s", as_string(args[0])->bytes);
}

#define ANY SIZE_MAX
#define ROW(scheme_name, ...)                                                                      \
    { .type = &types[PRIMITIVE], .name = scheme_name, __VA_ARGS__ }

static const struct primitive primitives[] = {
    ROW("+", add, 0, ANY, OP_ADD, 2),
    ROW("-", subtract, 1, ANY, OP_SUBTRACT, 2),
    ROW("*", multiply, 0, ANY),
    ROW("quotient", quotient, 2, 2),
    ROW("remainder", rest_of, 2, 2),
    ROW("modulo", modulo, 2, 2),
    ROW("=", same_number, 2, ANY, OP_EQUAL, 2),
    ROW("<", less, 2, ANY, OP_LESS, 2),
    ROW(">", greater, 2, ANY, OP_GREATER, 2),
    ROW("<=", at_most, 2, ANY),
    ROW(">=", at_least, 2, ANY),
    ROW("eq?", eq, 2, 2, OP_EQ, 2),
    ROW("not", is_false, 1, 1, OP_NOT, 1),
    ROW("null?", null_p, 1, 1, OP_IS_NULL, 1),
    ROW("pair?", pair_p, 1, 1, OP_IS_PAIR, 1),
    ROW("number?", number_p, 1, 1),
    ROW("char?", char_p, 1, 1),
    ROW("symbol?", symbol_p, 1, 1),
    ROW("string?", string_p, 1, 1),
    ROW("vector?", vector_p, 1, 1),
    ROW("procedure?", procedure_p, 1, 1),
    ROW("cons", pair_new, 2, 2, OP_CONS, 2),
    ROW("car", pair_car, 1, 1, OP_CAR, 1),
    ROW("cdr", pair_cdr, 1, 1, OP_CDR, 1),
    ROW("set-car!", set_car, 2, 2),
    ROW("set-cdr!", set_cdr, 2, 2),
    ROW("list", list, 0, ANY),
    ROW("length", length, 1, 1),
    ROW("vector", vector, 0, ANY),
    ROW("make-vector", vector_new, 1, 2),
    ROW("vector-length", vector_length, 1, 1),
    ROW("vector-ref", vector_ref, 2, 2, OP_VECTOR_REF, 2),
    ROW("vector-set!", vector_set, 3, 3),
    ROW("string-length", string_length, 1, 1),
    ROW("string-ref", string_ref, 2, 2),
    ROW("string=?", same_string, 2, 2),
    ROW("substring", substring, 3, 3),
    ROW("string-append", string_append, 0, ANY),
    ROW("string->symbol", string_to_symbol, 1, 1),
    ROW("symbol->string", symbol_to_string, 1, 1),
    ROW("number->string", number_to_string, 1, 1),
    ROW("string->number", string_to_number, 1, 1),
    ROW("char->integer", char_to_integer, 1, 1),
    ROW("make-hash-table", hash_new, 0, 0),
    ROW("make-weak-key-hash-table", weak_new, 0, 0),
    ROW("hash-table-count", hash_count, 1, 1),
    ROW("hash-table-ref/default", hash_ref, 3, 3),
    ROW("hash-table-set!", hash_set, 3, 3),
    ROW("hash-table-delete!", hash_delete, 2, 2),
    ROW("open-input-file", open_input, 1, 1),
    ROW("open-output-file", open_output, 1, 1),
    ROW("close-port", port_close, 1, 1),
    ROW("read", read_datum, 1, 1),
    ROW("eof-object?", eof_p, 1, 1),
    ROW("display", display, 1, 2),
    ROW("write", write_datum, 1, 2),
    ROW("symbol-count", symbols_left, 0, 0),
    ROW("collect-garbage", collect, 0, 0),
    ROW("error", raise_error, 1, ANY),
    ROW("apply", NULL, 2, ANY), /* the machine does this one */
};

void define_primitives(void) {
    for (size_t i = 0; i < sizeof primitives / sizeof *primitives; i++) {
        value symbol = symbol_named(primitives[i].name);
        LOAM_STORE(self, keep_symbol(symbol), global, (value)&primitives[i]);
    }
}
