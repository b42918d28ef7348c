/* What some tests need, and ThreadSanitizer or an emulator does not give. */
#pragma once

/* Skips a test that has to stop threads by signal where that cannot work. */
void need_signals(void);

/* Likewise one that forks while it has threads, and whose child may start another. */
void need_threads_across_fork(void);
