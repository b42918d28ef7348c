/* The stack machine. Every value that it holds is on the value stack, so it needs no other root.
 *
 * It keeps the stack pointer in a local, and copies that to `top` before anything that may
 * allocate. A call does not recurse in C, and a frame's closure keeps alive the code that is
 * running in it. */
#include "code.h"

#include <string.h>

enum { MAX_CALLS = 1 << 20 };

static struct caller {
    const value *pc;
    value *frame;
} callers[MAX_CALLS];

static value defined(value content, value name) {
    if (!content) fail(name, "undefined variable");
    return content;
}

static value make_box(const value *content) {
    struct box *box = allocate(BOX, sizeof *box);
    LOAM_INIT(self, box, content, *content);
    return (value)box;
}

/* Turns a call of `apply` into the call that it stands for. */
static void spread(value *frame) {
    value list = *--top;
    list_length(list);
    memmove(frame, frame + 1, (size_t)(--top - frame) * sizeof *frame);
    for (; list != NIL; list = cdr(list)) push(car(list));
}

/* Handles a call of anything but a closure. Returns true if it has left the result in frame[0], and
 * false if there is now a closure to call. */
static inline bool call_primitive(value *frame) {
    while (!is(*frame, CLOSURE)) {
        const struct primitive *primitive = as_object(*frame, PRIMITIVE);
        size_t count = (size_t)(top - frame - 1);
        if (count < primitive->least || count > primitive->most)
            fail(0, "wrong number of arguments: %s", primitive->name);
        if (primitive->call) {
            *frame = primitive->call(frame + 1, count);
            return true;
        }
        spread(frame);
    }
    return false;
}

/* Checks the arguments, and gathers those that a rest parameter takes. Returns the new top. */
static inline value *accept_arguments(const value *entry, value *frame, value *sp) {
    value *rest = frame + 1 + as_integer(entry[ENTRY_REQUIRED]);
    if (sp == rest && entry[ENTRY_TAKES_REST] == FALSE) return sp;
    if (sp < rest || entry[ENTRY_TAKES_REST] == FALSE)
        fail(entry[ENTRY_NAME], "wrong number of arguments");
    top = sp;
    *rest = make_list(rest, (size_t)(sp - rest));
    return rest + 1;
}

/* NOLINTNEXTLINE(readability-function-cognitive-complexity): one flat case an instruction */
value run(value closure) {
    struct caller *caller = callers;
    value *frame = top;
    push(closure);
    value *sp = top;
    const value *pc = ((struct closure *)closure)->entry + ENTRY_CODE;
    for (;;) {
        const value word = *pc++;
        const intptr_t n = operand_of(word);
        switch (op_of(word)) {
        case OP_CONSTANT:
            *sp++ = *pc++;
            break;
        case OP_LOCAL:
            *sp++ = frame[n];
            break;
        case OP_CAPTURED:
            *sp++ = ((struct closure *)*frame)->captured[n];
            break;
        case OP_GLOBAL:
            *sp++ = defined(((struct symbol *)*pc)->global, *pc);
            pc++;
            break;
        case OP_SET_GLOBAL:
            defined(((struct symbol *)*pc)->global, *pc);
            __attribute__((fallthrough));
        case OP_DEFINE:
            if (!((struct symbol *)*pc)->global) keep_symbol(*pc);
            LOAM_STORE(self, (struct symbol *)*pc, global, sp[-1]);
            sp[-1] = UNSPECIFIED;
            pc++;
            break;
        case OP_SET_LOCAL:
            frame[n] = *--sp;
            break;
        case OP_BOX:
            top = sp;
            frame[n] = make_box(&frame[n]);
            break;
        case OP_UNBOX:
            sp[-1] = defined(((struct box *)sp[-1])->content, *pc++);
            break;
        case OP_SET_BOX:
            sp--;
            LOAM_STORE(self, (struct box *)*sp, content, sp[-1]);
            sp[-1] = UNSPECIFIED;
            break;
        case OP_POP:
            sp--;
            break;
        case OP_SLIDE:
            sp -= n;
            sp[-1] = sp[n - 1];
            break;
        case OP_JUMP:
            pc += n;
            break;
        case OP_UNLESS:
            if (*--sp == FALSE) pc += n;
            break;
        case OP_AND:
        case OP_OR:
            if ((sp[-1] == FALSE) == (op_of(word) == OP_AND))
                pc += n;
            else
                sp--;
            break;
        case OP_CLOSURE:
            top = sp;
            sp -= n;
            *sp = make_closure(pc + as_integer(*pc), sp, (size_t)n);
            sp++;
            pc++;
            break;
        case OP_CALL:
        case OP_TAIL_CALL: {
            value *callee = sp - n - 1;
            if (!is(*callee, CLOSURE)) {
                top = sp;
                bool done = call_primitive(callee);
                sp = done ? callee + 1 : top;
                if (done) break; /* after a tail call, the code that follows returns */
            }
            if (op_of(word) == OP_CALL) {
                *caller++ = (struct caller){pc, frame};
                frame = callee;
            } else {
                value *to = frame;
                while (callee < sp) *to++ = *callee++;
                sp = to;
            }
            if (caller == callers + MAX_CALLS || stack_end - sp <= MAX_FRAME)
                fail(0, "recursion too deep");
            pc = ((struct closure *)*frame)->entry;
            sp = accept_arguments(pc, frame, sp);
            pc += ENTRY_CODE;
            break;
        }
        case OP_RETURN:
            if (caller == callers) {
                top = frame;
                return sp[-1];
            }
            *frame = sp[-1];
            sp = frame + 1;
            caller--;
            pc = caller->pc;
            frame = caller->frame;
            break;
        case OP_CONS:
            top = sp--;
            sp[-1] = cons(sp - 1, sp);
            break;
        case OP_CAR:
            sp[-1] = car(sp[-1]);
            break;
        case OP_CDR:
            sp[-1] = cdr(sp[-1]);
            break;
        case OP_IS_NULL:
            sp[-1] = boolean(sp[-1] == NIL);
            break;
        case OP_IS_PAIR:
            sp[-1] = boolean(is_pair(sp[-1]));
            break;
        case OP_NOT:
            sp[-1] = boolean(sp[-1] == FALSE);
            break;
        case OP_EQ:
            sp--;
            sp[-1] = boolean(sp[-1] == *sp);
            break;
        case OP_ADD:
            sp--;
            sp[-1] = checked_integer(as_integer(sp[-1]) + as_integer(*sp));
            break;
        case OP_SUBTRACT:
            sp--;
            sp[-1] = checked_integer(as_integer(sp[-1]) - as_integer(*sp));
            break;
        case OP_EQUAL:
            sp--;
            sp[-1] = boolean(as_integer(sp[-1]) == as_integer(*sp));
            break;
        case OP_LESS:
            sp--;
            sp[-1] = boolean(as_integer(sp[-1]) < as_integer(*sp));
            break;
        case OP_GREATER:
            sp--;
            sp[-1] = boolean(as_integer(sp[-1]) > as_integer(*sp));
            break;
        case OP_VECTOR_REF:
            sp--;
            sp[-1] = as_vector(sp[-1])->items[checked_index(*sp, as_vector(sp[-1])->length)];
            break;
        default:
            __builtin_unreachable();
        }
    }
}
