/* Reads signal frames as Linux lays them out, in the headers asm/sigcontext.h and asm/ucontext.h.
 *
 * A frame records the signal stack that was set when the signal came, even under SS_AUTODISARM,
 * when sigaltstack() no longer tells. makecontext() has a coroutine's first function return to a
 * trampoline in the C library, whose address therefore lies in the first frame on its stack, or
 * in a register. The trampoline goes on to call setcontext(), on that stack still. */
#include "os/linux/linux.h"

#include <signal.h>
#include <ucontext.h>

#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

enum {
    SMALLEST_SIGNAL_STACK = 2048, /* the kernel refuses less */
    LARGEST_FRAME = 512 * 1024,   /* arm64 allows 256 KiB of registers */
    TRAMPOLINE_SIZE = 32,         /* its own call leaves an address inside it */
};

#define AUTODISARM (1U << 31)
#define NO_ADDRESS UINT64_C(0x8badc0de8badc0de)

/* Negated, so that no copy of it on a stack looks like a coroutine's base. */
static uintptr_t minus_trampoline = NO_ADDRESS;

/* musl has none, though a program may link one. */
#pragma weak makecontext

static void report_bytes(range_fn *report, void *arg, const void *start, size_t size) {
    report(arg, (char *)start, (char *)start + size);
}

#ifdef __x86_64__

#include <cpuid.h>

enum { RED_ZONE = 128, SIGNATURE_BITS = 0, BEFORE_TRAMPOLINE = 0 };

/* The XSAVE area. Its first two components lie in the older FXSAVE layout. */
enum { SOFTWARE_BYTES = 464, IN_USE_BITS = 512, FIRST_EXTENDED = 2, COMPONENTS = 32 };

#define HAS_XSAVE_AREA 0x46505853U /* FP_XSTATE_MAGIC1 */

static struct { uint32_t offset, size; } components[COMPONENTS];

static void learn_registers(void) {
    unsigned present, unused;
    if (!__get_cpuid_count(0xd, 0, &present, &unused, &unused, &unused)) return;
    for (unsigned i = FIRST_EXTENDED; i < COMPONENTS; i++)
        if (present >> i & 1)
            __cpuid_count(0xd, i, components[i].size, components[i].offset, unused, unused);
}

UNCHECKED static uintptr_t stack_pointer_of(const ucontext_t *context) {
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

static uintptr_t *return_address_of(ucontext_t *made) {
    return (uintptr_t *)stack_pointer_of(made);
}

UNCHECKED static bool has_known_registers(const ucontext_t *context) {
    const char *area = (const char *)context->uc_mcontext.fpregs;
    return area && *(const uint32_t *)(area + SOFTWARE_BYTES) == HAS_XSAVE_AREA;
}

UNCHECKED void os_each_register_range(const void *context, range_fn *report, void *arg) {
    const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
    const char *area = (const char *)machine->fpregs;
    report_bytes(report, arg, machine->gregs, REG_RIP * sizeof(greg_t));
    report_bytes(report, arg, machine->fpregs->_st,
                 sizeof machine->fpregs->_st + sizeof machine->fpregs->_xmm);
    uint32_t in_use = *(const uint32_t *)(area + IN_USE_BITS);
    for (unsigned i = FIRST_EXTENDED; i < COMPONENTS; i++)
        if (in_use >> i & 1)
            report_bytes(report, arg, area + components[i].offset, components[i].size);
}

#else

enum {
    /* There is none, but a function with no frame may run at a stack's very top. */
    RED_ZONE = 16,
    LINK_REGISTER = 30,
    /* A stored return address may be signed, above the 36 bits that every kernel has. */
    SIGNATURE_BITS = 28,
    /* setcontext() lies there, and gives up the link register before the stack pointer. */
    BEFORE_TRAMPOLINE = 256,
};

static void learn_registers(void) {}

UNCHECKED static uintptr_t stack_pointer_of(const ucontext_t *context) {
    return context->uc_mcontext.sp;
}

static uintptr_t *return_address_of(ucontext_t *made) {
    return (uintptr_t *)&made->uc_mcontext.regs[LINK_REGISTER];
}

UNCHECKED static bool has_known_registers(const ucontext_t *context) {
    return ((const struct _aarch64_ctx *)context->uc_mcontext.__reserved)->magic == FPSIMD_MAGIC;
}

/* The other registers are a list of records, which may go on in more space. The record of the
 * scalable ones ends in predicates, and then in padding that keeps what lay on the stack before. */
UNCHECKED void os_each_register_range(const void *context, range_fn *report, void *arg) {
    const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
    report_bytes(report, arg, machine->regs, sizeof machine->regs);
    report_bytes(report, arg, &machine->pc, sizeof machine->pc);
    for (const struct _aarch64_ctx *record = (const void *)machine->__reserved; record->magic;) {
        if (record->magic == EXTRA_MAGIC) { /* the last in its space */
            record = (const void *)((const struct extra_context *)record)->datap;
            continue;
        }
        size_t size = record->size;
        if (record->magic == SVE_MAGIC) {
            size_t quadwords = sve_vq_from_vl(((const struct sve_context *)record)->vl);
            size = min_size(size, SVE_SIG_PREGS_OFFSET(quadwords));
        }
        report_bytes(report, arg, record, size);
        record = (const void *)((const char *)record + record->size);
    }
}

#endif

static void learn(void) {
    /* Static, since a context is large. The coroutine is never run. */
    static ucontext_t made;
    static uintptr_t stack[16];
    learn_registers();
    if (!makecontext) return;
    made.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&made, learn, 0);
    minus_trampoline = BEFORE_TRAMPOLINE - *return_address_of(&made);
    *return_address_of(&made) = 0;
}

void os_learn_frames(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, learn);
}

/* If `slot` is `uc_stack` in the frame with which a thread entered that signal stack, returns the
 * stack pointer that the thread had before. */
UNCHECKED static uintptr_t entered_from(const char *slot, struct extent range) {
    const ucontext_t *context = (const void *)(slot - offsetof(ucontext_t, uc_stack));
    enum { READ_OF_THE_CONTEXT = offsetof(ucontext_t, uc_mcontext) + 34 * sizeof(void *) };
    if ((const char *)context < range.low || (char *)context + READ_OF_THE_CONTEXT > range.high)
        return 0;
    uintptr_t low = (uintptr_t)context->uc_stack.ss_sp, size = context->uc_stack.ss_size;
    bool is_frame = !context->uc_link && size >= SMALLEST_SIGNAL_STACK &&
                    !((unsigned)context->uc_stack.ss_flags & ~(AUTODISARM | SS_ONSTACK)) &&
                    low + size - (uintptr_t)context - READ_OF_THE_CONTEXT < LARGEST_FRAME;
    return is_frame && stack_pointer_of(context) - low >= size ? stack_pointer_of(context) : 0;
}

UNCHECKED struct stack_base os_find_stack_base(struct extent range, const char *floor,
                                               const char *in_use) {
    const volatile uintptr_t *slot = (const void *)round_up((uintptr_t)range.low, sizeof *slot);
    const volatile uintptr_t *end = (const void *)round_down((uintptr_t)range.high, sizeof *slot);
    uintptr_t below = (uintptr_t)in_use - (uintptr_t)floor, minus = minus_trampoline;
    for (; slot < end; slot++) {
        uintptr_t word = *slot, sum = word + minus;
        __asm__("" : "+r"(sum)); /* or the compiler would keep the address itself in a register */
        if (UNLIKELY((sum & UINTPTR_MAX >> SIGNATURE_BITS) < BEFORE_TRAMPOLINE + TRAMPOLINE_SIZE))
            return (struct stack_base){(char *)slot, NULL};
        if (LIKELY(word - (uintptr_t)floor > below)) continue;
        uintptr_t before = entered_from((const char *)slot, range);
        if (before > RED_ZONE) return (struct stack_base){(char *)slot, (char *)before - RED_ZONE};
    }
    return (struct stack_base){0};
}

/* A handler that calls another may pass on no context, or run on a signal stack. Valgrind keeps the
 * registers elsewhere in its frames. */
char *os_interrupted_stack(const void *context) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if ((uintptr_t)context - here >= LARGEST_FRAME || os_checker() == MEMCHECK) return NULL;
    uintptr_t in_use = stack_pointer_of(context) - RED_ZONE;
    return in_use - (uintptr_t)context < LARGEST_FRAME && has_known_registers(context)
               ? (char *)in_use
               : NULL;
}
