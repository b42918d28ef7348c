/* Suspending threads, and what their registers and stacks hold. */
#include "os/windows/win32.h"

#include <string.h>

enum {
    STACK_POINTER = 4,        /* among the integer registers, in the order of a CONTEXT */
    CONTEXT_ROOM = 16 * 1024, /* a CONTEXT with AVX-512 takes under 4 KiB */
    UPPER_HALVES = 2,         /* the processor's numbers for the parts of its extended state */
    UPPER_QUARTERS = 6,
    UPPER_SIXTEEN = 7,
};

#ifndef CONTEXT_XSTATE
#define CONTEXT_XSTATE (CONTEXT_AMD64 | 0x40)
#endif

int stop_signal = -1;

/* ---- The turn. Its name makes it one for all the copies of Loam in a process. ---- */

static HANDLE turn;
static struct lock own_turn; /* guards `room`, even where the system gave no mutex */
static OS_THREAD_LOCAL unsigned turns_held;
static char *room;

void suspending_start(void) {
    char name[48];
    snprintf(name, sizeof name, "Local\\loam-suspends-%d", os_process_id());
    turn = CreateMutexA(NULL, FALSE, name);
    room = os_map(CONTEXT_ROOM);
}

void os_begin_suspending(void) {
    if (turns_held++) return;
    if (turn) WaitForSingleObject(turn, INFINITE);
    lock_acquire(&own_turn);
}

void os_end_suspending(void) {
    if (--turns_held) return;
    lock_release(&own_turn);
    if (turn) ReleaseMutex(turn);
}

bool caller_is_suspending(void) {
    return turns_held != 0;
}

/* ---- Threads that may be suspended ---- */

/* While this is open, no other thread gets the same id. So one that dies attached is found out. */
static OS_THREAD_LOCAL HANDLE own_handle;

void os_accept_interrupts(os_answer_fn *answer) {
    (void)answer;
    port_start();
    if (!own_handle) own_handle = OpenThread(SYNCHRONIZE, FALSE, GetCurrentThreadId());
}

void stop_accepting_interrupts(void) {
    if (own_handle) CloseHandle(own_handle);
    own_handle = NULL;
}

static bool read_registers(HANDLE thread, struct os_suspension *suspension) {
    static const DWORD parts[] = {UPPER_HALVES, UPPER_QUARTERS, UPPER_SIXTEEN};
    static CONTEXT plain;
    CONTEXT *context = &plain;
    /* NOLINTNEXTLINE(misc-redundant-expression): each part of it names the processor */
    DWORD flags = CONTEXT_FULL, size = CONTEXT_ROOM;
    DWORD64 wanted = GetEnabledXStateFeatures() &
                     (1U << UPPER_HALVES | 1U << UPPER_QUARTERS | 1U << UPPER_SIXTEEN);
    plain.ContextFlags = flags;
    if (!wanted || !room || !InitializeContext(room, flags | CONTEXT_XSTATE, &context, &size) ||
        !SetXStateFeaturesMask(context, wanted))
        context = &plain;
    /* SuspendThread() only asks. This returns once the thread has stopped. */
    if (!GetThreadContext(thread, context)) return false;

    memcpy(suspension->integers, (char *)context + offsetof(CONTEXT, Rax),
           sizeof suspension->integers);
    char *next = (char *)suspension->vectors, *end = next + sizeof suspension->vectors;
    memset(next, 0, sizeof suspension->vectors);
    memcpy(next, context->FltSave.XmmRegisters, sizeof context->FltSave.XmmRegisters);
    next += sizeof context->FltSave.XmmRegisters;
    DWORD64 in_use = 0;
    if (context != &plain) GetXStateFeaturesMask(context, &in_use);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        const void *part =
            in_use >> parts[i] & 1 ? LocateXStateFeature(context, parts[i], &size) : NULL;
        if (!part || size > (size_t)(end - next)) continue;
        memcpy(next, part, size);
        next += size;
    }
    return true;
}

enum interrupt_outcome os_suspend(int thread_id, struct os_suspension *suspension) {
    HANDLE thread = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | SYNCHRONIZE, FALSE,
                               (DWORD)thread_id);
    if (!thread)
        return GetLastError() == ERROR_INVALID_PARAMETER ? THREAD_IS_GONE : INTERRUPT_REFUSED;
    suspension->handle = thread;
    if (SuspendThread(thread) != (DWORD)-1) {
        if (read_registers(thread, suspension)) return INTERRUPT_SENT;
        ResumeThread(thread);
    }
    bool ended = WaitForSingleObject(thread, 0) == WAIT_OBJECT_0;
    CloseHandle(thread);
    return ended ? THREAD_IS_GONE : INTERRUPT_REFUSED;
}

void os_resume(struct os_suspension *suspension) {
    ResumeThread(suspension->handle);
    CloseHandle(suspension->handle);
}

/* There is no red zone. A frame that has just been made may reach into the guard page, which holds
 * nothing yet, and which another thread's read would disarm. One word less is inside an empty
 * stack. */
char *os_interrupted_stack(const void *context) {
    char *pointer = (char *)((const struct os_suspension *)context)->integers[STACK_POINTER] - 8;
    struct region region = region_at(pointer);
    const void *stack = region.allocation;
    for (; !region.readable && stack && region.allocation == stack; region = region_at(pointer))
        pointer = region.high;
    return pointer;
}

void os_each_register_range(const void *context, range_fn *report, void *arg) {
    report(arg, (char *)context, (char *)context + offsetof(struct os_suspension, handle));
}

void os_explain_silence(int thread_id, char *text, size_t size) {
    (void)thread_id;
    snprintf(text, size, "the system refuses to suspend it, or it is stuck in a call of Loam's");
}

/* ---- There are no signals to send, or to hold off ---- */

enum interrupt_outcome os_interrupt(int thread_id) {
    (void)thread_id;
    return INTERRUPT_REFUSED;
}

bool os_hold_interrupts(void) {
    return false;
}

void os_allow_interrupts(void) {}

bool os_interrupt_is_pending(void) {
    return false;
}

void os_call_quietly(void *(*fn)(void *), void *arg) {
    fn(arg);
}
