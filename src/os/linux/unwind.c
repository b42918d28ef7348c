/* Walks up the calling thread's frames by their DWARF call frame information, as the LSB lays it
 * out in .eh_frame and .eh_frame_hdr. It knows the rules that compilers give ordinary functions,
 * and gives up at any other. The usual unwinder is in a library that a C program need not have,
 * takes more stack than a call may, and follows a bad frame into unmapped memory. */
#include "os/linux/linux.h"

#include <string.h>

#ifdef __x86_64__
enum { FRAME_REGISTER = 6, STACK_REGISTER = 7, RETURN_REGISTER = 16 };
#define READ_REGISTERS "lea 0(%%rip), %0\n mov %%rsp, %1\n mov %%rbp, %2"
#else
enum { FRAME_REGISTER = 29, STACK_REGISTER = 31, RETURN_REGISTER = 30 };
#define READ_REGISTERS "adr %0, .\n mov %1, sp\n mov %2, x29"
#endif

/* A stored return address may be signed above these. */
#define ADDRESS_BITS (UINTPTR_MAX >> 16)

enum instruction {
    NOP = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2 = 0x03,
    ADVANCE_4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEFINE_CFA = 0x0c,
    DEFINE_CFA_REGISTER = 0x0d,
    DEFINE_CFA_OFFSET = 0x0e,
    OFFSET_SIGNED = 0x11,
    TOGGLE_SIGNING = 0x2d,
    SIZE_OF_ARGUMENTS = 0x2e,
    /* These have an operand in their low six bits. */
    ADVANCE = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
};

/* The canonical frame address (CFA) is the caller's stack pointer. */
struct rules {
    uintptr_t cfa_register, cfa_offset;
    uintptr_t frame_at, return_at; /* from the CFA; 0 if the register has not been saved */
};

struct interpreter {
    const uint8_t *at;
    uintptr_t code_factor, data_factor;
    uintptr_t location; /* in the code, of the rules so far */
    struct rules rules, initial;
    struct rules remembered[4]; /* compilers use one at a time */
    size_t depth;
};

/* ---- Reading the tables ---- */

static uintptr_t take_fixed(const uint8_t **at, size_t size) {
    uintptr_t value = 0;
    memcpy(&value, *at, size);
    *at += size;
    return value;
}

static uintptr_t take_offset(const uint8_t **at) {
    return (uintptr_t)(int32_t)take_fixed(at, 4);
}

static uintptr_t take_leb128(const uint8_t **at, bool is_signed) {
    uintptr_t value = 0, weight = 1;
    uint8_t byte;
    do {
        byte = *(*at)++;
        value += (byte & 0x7f) * weight;
        weight <<= 7;
    } while (byte & 0x80);
    return is_signed && (byte & 0x40) ? value - weight : value;
}

static uintptr_t take_number(struct interpreter *in) {
    return take_leb128(&in->at, false);
}

/* The description of the last function that starts at or below `code`, or NULL. */
static const uint8_t *find_description(uintptr_t code, uintptr_t *start) {
    /* The version, and the encodings that every linker uses. */
    static const uint8_t usual[] = {1, 0x1b, 0x03, 0x3b};
    const uint8_t *table = libc_frame_table(code);
    if (!table || memcmp(table, usual, sizeof usual) != 0) return NULL;
    const uint8_t *rows = table + 8, *found = NULL;
    for (size_t low = 0, high = take_fixed(&rows, 4); low < high;) {
        size_t middle = (low + high) / 2;
        const uint8_t *row = rows + 8 * middle;
        uintptr_t function = (uintptr_t)table + take_offset(&row);
        if (function > code) {
            high = middle;
        } else {
            low = middle + 1;
            *start = function;
            found = (const uint8_t *)((uintptr_t)table + take_offset(&row));
        }
    }
    return found;
}

/* ---- Finding the rules at an address ---- */

static void note_saved(struct interpreter *in, uintptr_t number, uintptr_t factored) {
    if (number == FRAME_REGISTER) in->rules.frame_at = factored * in->data_factor;
    if (number == RETURN_REGISTER) in->rules.return_at = factored * in->data_factor;
}

static void note_restored(struct interpreter *in, uintptr_t number) {
    if (number == FRAME_REGISTER) in->rules.frame_at = in->initial.frame_at;
    if (number == RETURN_REGISTER) in->rules.return_at = in->initial.return_at;
}

static bool execute_one(struct interpreter *in) {
    uint8_t code = *in->at++;
    uintptr_t operand = code & 0x3f;
    switch (code >= ADVANCE ? code & RESTORE : code) {
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4:
        operand = take_fixed(&in->at, (size_t)1 << (code - ADVANCE_1));
        __attribute__((fallthrough));
    case ADVANCE:
        in->location += operand * in->code_factor;
        return true;
    case OFFSET_EXTENDED:
    case OFFSET_SIGNED:
        operand = take_number(in);
        __attribute__((fallthrough));
    case OFFSET:
        note_saved(in, operand, take_leb128(&in->at, code == OFFSET_SIGNED));
        return true;
    case RESTORE_EXTENDED:
        operand = take_number(in);
        __attribute__((fallthrough));
    case RESTORE:
        note_restored(in, operand);
        return true;
    case REMEMBER_STATE:
        if (in->depth == sizeof in->remembered / sizeof *in->remembered) return false;
        in->remembered[in->depth++] = in->rules;
        return true;
    case RESTORE_STATE:
        if (!in->depth) return false;
        in->rules = in->remembered[--in->depth];
        return true;
    case DEFINE_CFA:
        in->rules.cfa_register = take_number(in);
        __attribute__((fallthrough));
    case DEFINE_CFA_OFFSET:
        in->rules.cfa_offset = take_number(in);
        return true;
    case DEFINE_CFA_REGISTER:
        in->rules.cfa_register = take_number(in);
        return true;
    case SIZE_OF_ARGUMENTS:
        take_number(in);
        return true;
    default:
        return code == NOP || code == TOGGLE_SIGNING;
    }
}

/* Both sorts of record have data of a given length before their instructions. */
static bool execute(struct interpreter *in, const uint8_t *end, uintptr_t code) {
    uintptr_t skipped = take_number(in);
    for (in->at += skipped; in->at < end && in->location <= code;)
        if (!execute_one(in)) return false;
    return true;
}

/* Starts from the record that many functions have in common. */
static bool execute_common(struct interpreter *in, const uint8_t *record) {
    in->at = record;
    const uint8_t *end = record + 4 + take_fixed(&in->at, 4);
    const char *augmentation = (const char *)record + 9;
    if (*augmentation != 'z') return false;
    in->at = (const uint8_t *)augmentation + strlen(augmentation) + 1;
    in->code_factor = take_number(in);
    in->data_factor = take_leb128(&in->at, true);
    if (take_number(in) != RETURN_REGISTER || !execute(in, end, UINTPTR_MAX)) return false;
    in->initial = in->rules;
    return true;
}

static bool find_rules(uintptr_t code, struct rules *rules) {
    struct interpreter in = {0};
    const uint8_t *record = find_description(code, &in.location), *at = record;
    if (!record) return false;
    const uint8_t *end = record + 4 + take_fixed(&at, 4);
    const uint8_t *common = record + 4 - take_fixed(&at, 4);
    /* That the two starts agree shows that the record too has the usual encoding. */
    if ((uintptr_t)record + 8 + take_offset(&at) != in.location ||
        code - in.location >= take_fixed(&at, 4) || !execute_common(&in, common))
        return false;
    in.at = at;
    if (!execute(&in, end, code)) return false;
    *rules = in.rules;
    return rules->return_at &&
           (rules->cfa_register == STACK_REGISTER || rules->cfa_register == FRAME_REGISTER);
}

/* ---- Walking ---- */

struct walk {
    uintptr_t code, stack, frame; /* the registers */
    uintptr_t readable;           /* the number of a page */
};

/* The first frame of a coroutine may lead anywhere. */
__attribute__((no_sanitize("address", "thread"))) static bool
read_saved(struct walk *walk, uintptr_t address, uintptr_t *word) {
    if (address % sizeof *word ||
        (address / SMALLEST_PAGE != walk->readable && !os_can_read(address)))
        return false;
    walk->readable = address / SMALLEST_PAGE;
    *word = *(const volatile uintptr_t *)address;
    return true;
}

/* A call may be a function's last instruction, so the rules are those just before its end. */
static bool step_out(struct walk *walk) {
    struct rules rules;
    if (!find_rules((walk->code & ADDRESS_BITS) - 1, &rules)) return false;
    uintptr_t cfa =
        (rules.cfa_register == STACK_REGISTER ? walk->stack : walk->frame) + rules.cfa_offset;
    if (cfa <= walk->stack) return false;
    walk->stack = cfa;
    return (!rules.frame_at || read_saved(walk, cfa + rules.frame_at, &walk->frame)) &&
           read_saved(walk, cfa + rules.return_at, &walk->code);
}

bool os_frame_is_gone(const volatile void *variable, const void *return_address) {
    struct walk walk;
    /* The input keeps this from coming before the frame has been made. */
    __asm__ volatile(READ_REGISTERS
                     : "=&r"(walk.code), "=&r"(walk.stack), "=&r"(walk.frame)
                     : "r"(__builtin_frame_address(0)));
    walk.readable = walk.stack / SMALLEST_PAGE;
    while (walk.stack <= (uintptr_t)variable)
        if (!step_out(&walk)) return false;
    return ((walk.code ^ (uintptr_t)return_address) & ADDRESS_BITS) != 0;
}
