/* A thread's or a fiber's stack is one allocation. Its lower part is only reserved, and a guard
 * page lies between that and the part in use. */
#include "os/windows/win32.h"

char *os_stack_low_water(struct extent stack) {
    char *lowest = stack.low;
    for (char *at = stack.low; at < stack.high;) {
        struct region region = region_at(at);
        at = region.high < stack.high ? region.high : stack.high;
        if (!region.readable) lowest = at;
    }
    return lowest;
}

void os_each_used_range(char *in_use, char *guess, range_fn *report, void *arg) {
    struct region region = region_at(in_use);
    const void *allocation = region.allocation;
    char *end = in_use;
    for (; region.readable && region.allocation == allocation; region = region_at(end))
        end = region.high;
    if (guess > in_use && guess < end) end = guess;
    if (end > in_use) report(arg, in_use, end);
}

/* Neither a signal nor the system's fibers ever put one stack inside another. */

struct extent os_active_signal_stack(void) {
    return (struct extent){0};
}

void os_learn_frames(void) {}

struct stack_base os_find_stack_base(struct extent range, const char *floor, const char *in_use) {
    (void)range, (void)floor, (void)in_use;
    return (struct stack_base){0};
}

static void *allocation_of(const volatile void *address) {
    MEMORY_BASIC_INFORMATION region;
    return VirtualQuery((const void *)address, &region, sizeof region) ? region.AllocationBase
                                                                       : NULL;
}

/* A context is large, but this is never on the way into a collection. From another stack, unwinding
 * would run past that one's top. */
bool os_frame_is_gone(const volatile void *variable, const void *return_address) {
    CONTEXT context;
    if (allocation_of(__builtin_frame_address(0)) != allocation_of(variable)) return false;
    RtlCaptureContext(&context);
    while (context.Rsp <= (uintptr_t)variable) {
        DWORD64 base, frame, before = context.Rsp;
        void *data;
        RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(context.Rip, &base, NULL);
        if (!function) return false;
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, function, &context, &data, &frame,
                         NULL);
        if (context.Rsp <= before) return false;
    }
    return context.Rip != (uintptr_t)return_address;
}

/* No code owns what lies below the stack pointer, so it is cleared in place, and so are the four
 * words above the return address, which are the callee's. A frame here has those, and ten vector
 * registers, more than elsewhere. */
/* clang-format off */
__asm__(".text\n"
        ".globl os_call_lightly_wiped, os_call_wiped\n"
        "os_call_lightly_wiped:\n"
        "    mov $-512, %rax\n"
        "    jmp 1f\n"
        "os_call_wiped:\n"
        "    mov $-2560, %rax\n"
        "1:  xorps %xmm5, %xmm5\n"
        "2:  movups %xmm5, (%rsp, %rax)\n"
        "    movups %xmm5, 16(%rsp, %rax)\n"
        "    movups %xmm5, 32(%rsp, %rax)\n"
        "    movups %xmm5, 48(%rsp, %rax)\n"
        "    add $64, %rax\n"
        "    jnz 2b\n"
        "    movups %xmm5, 8(%rsp)\n"
        "    movups %xmm5, 24(%rsp)\n"
        "    xor %r11d, %r11d\n"
        "    jmp *%r10\n");
/* clang-format on */

static void do_nothing(void) {}

void os_wipe_stack(void) {
    CALL_WIPED(do_nothing, 0);
}
