/* Says whether a thread is inside one of the program's functions, which Loam called and which may
 * call back in. A flag would stay set for ever once that function had left by longjmp() or by an
 * exception. So a callout keeps a word in the caller's frame. It is over once the thread is no
 * deeper than that, or a later frame has overwritten the word, or unwinding finds that the frame
 * around the word is now another. */
#pragma once

#include "heap/kind.h"
#include "os/os.h"

struct callout {
    const volatile uintptr_t *word; /* NULL outside */
    uintptr_t value;
    const char *frame;
    const void *return_address; /* of that frame */
};

/* AddressSanitizer would move a function's `word` to a fake stack, where no frame overwrites it. */
#define MAKES_CALLOUT NOINLINE __attribute__((no_sanitize("address")))

/* `word` is a variable of the caller's. Returns what to put back when the call is over. */
ALWAYS_INLINE struct callout callout_begin(struct callout *callout, volatile uintptr_t *word) {
    struct callout outer = *callout;
    *word = ~(uintptr_t)word;
    *callout =
        (struct callout){word, *word, __builtin_frame_address(0), __builtin_return_address(0)};
    return outer;
}

/* The quick tests alone. `stack` is the thread's own: any other may have been unmapped since, and a
 * thread that has come back from there has left the callout. */
ALWAYS_INLINE bool callout_may_be_open(struct callout *callout, struct extent stack) {
    if (LIKELY(!callout->word)) return false;
    const char *here = __builtin_frame_address(0);
    uintptr_t now = 0;
    if (here < callout->frame) {
        if (extent_holds(stack, (const void *)callout->word))
            now = read_slot((const loam_word_ *)callout->word);
        else if (!extent_holds(stack, here))
            os_peek(&now, (const void *)callout->word, sizeof now);
    }
    if (now != callout->value) callout->word = NULL;
    return callout->word != NULL;
}

/* It may wait for the loader's lock. */
ALWAYS_INLINE bool callout_is_open(struct callout *callout, struct extent stack) {
    if (callout_may_be_open(callout, stack) &&
        os_frame_is_gone(callout->word, callout->return_address))
        callout->word = NULL;
    return callout->word != NULL;
}
