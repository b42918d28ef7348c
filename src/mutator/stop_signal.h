/* The signal that stops a thread which does not answer by itself. */
#pragma once

#include <loam/loam.h>
#include <signal.h>

/* It may be changed until the first thread attaches. */
extern __attribute__((visibility("hidden"))) int stop_signal;

/* Installs the handler if nobody has, and unblocks the signal in the calling thread. */
void stop_signal_prepare(void);

/* Returns 0, or an errno. */
int stop_signal_send(int thread_id);

/* Blocks the signal in the calling thread, and returns whether it was open; and opens it. */
bool stop_signal_hold(void);
void stop_signal_allow(void);

/* The signals that a parked thread blocks. */
void quiet_signals(sigset_t *set);

/* Tells the program that a stop is waiting for this thread, and why. */
void warn_of_late_thread(const loam_thread *thread);
