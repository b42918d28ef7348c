/* Says whether a thread is inside one of the program's functions, which Loam called and which may
 * call back in. A flag would stay set for ever once that function had left by longjmp() or by an
 * exception. So a callout keeps a word in the caller's frame. It is over once the thread is no
 * deeper than that, or a later frame has overwritten the word, or unwinding finds that the frame
 * around the word is now another.
 *
 * Depth means nothing on another stack. One on the thread's own is open there if that was left
 * through Loam. Any other may never go on, so a second can begin, and the first is put back after.
 * A fiber may be an array on the thread's own stack, so `stack` is empty while that is suspended.
 */
#pragma once

#include "heap/kind.h"
#include "os/os.h"

struct callout {
    const volatile uintptr_t *word; /* NULL outside */
    uintptr_t value;
    const char *frame;
    const void *return_address; /* of that frame */
    bool is_home;               /* it is on the thread's own stack */
    bool is_suspended;          /* and that has been left */
};

/* AddressSanitizer would move a function's `word` to a fake stack, where no frame overwrites it. */
#define MAKES_CALLOUT NOINLINE __attribute__((no_sanitize("address")))

/* `word` is a variable of the caller's. Returns what to put back when the call is over. */
ALWAYS_INLINE struct callout callout_begin(struct callout *callout, struct extent stack,
                                           volatile uintptr_t *word) {
    struct callout outer = *callout;
    *word = ~(uintptr_t)word;
    *callout = (struct callout){.word = word,
                                .value = *word,
                                .frame = __builtin_frame_address(0),
                                .return_address = __builtin_return_address(0),
                                .is_home = extent_holds(stack, (const void *)word)};
    return outer;
}

/* The quick tests alone. `stack` is the thread's own: any other may have been unmapped since, and a
 * thread that has come back from there has left the callout. */
ALWAYS_INLINE bool callout_may_be_open(struct callout *callout, struct extent stack) {
    if (LIKELY(!callout->word)) return false;
    const char *here = __builtin_frame_address(0);
    bool was_home = callout->is_home, is_home = extent_holds(stack, here);
    bool is_deeper = here < callout->frame;
    uintptr_t now = 0;
    if (is_home) callout->is_suspended = false;
    if (!is_home && (was_home ? !callout->is_suspended : !is_deeper)) return false;
    if (was_home && (is_deeper || !is_home))
        now = read_slot((const loam_word_ *)callout->word);
    else if (!is_home)
        os_peek(&now, (const void *)callout->word, sizeof now);
    if (now != callout->value) callout->word = NULL;
    return callout->word != NULL;
}

/* It may wait for the loader's lock. */
ALWAYS_INLINE bool callout_is_open(struct callout *callout, struct extent stack) {
    if (!callout_may_be_open(callout, stack)) return false;
    if (!callout->is_suspended && os_frame_is_gone(callout->word, callout->return_address))
        callout->word = NULL;
    return callout->word != NULL;
}

/* Before a stack is left. Returns the callout if that is on it, to be put back when it resumes. */
ALWAYS_INLINE struct callout callout_suspend(struct callout *callout, struct extent stack) {
    bool is_here = callout_is_open(callout, stack) && !callout->is_suspended;
    struct callout own = is_here ? *callout : (struct callout){0};
    if (!callout->is_home)
        callout->word = NULL;
    else if (is_here)
        callout->is_suspended = true;
    return own;
}
