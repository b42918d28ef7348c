/* What some tests need, and ThreadSanitizer or an emulator does not give. */
#pragma once

#include <stdbool.h>

/* Skips a test that has to stop threads by signal where that cannot work. */
void need_signals(void);

/* Likewise one that forks while it has threads, and whose child may start another. */
void need_threads_across_fork(void);

/* Likewise one about the size and contents of Loam's frames, which sanitizers and -O0 change. */
void need_optimised_frames(void);
bool has_optimised_frames(void);
