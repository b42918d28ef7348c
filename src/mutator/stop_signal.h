/* What is said of a thread that does not answer a stop. */
#pragma once

#include <loam/loam.h>

/* Tells the program that a stop is waiting for this thread, and why. */
void warn_of_late_thread(const loam_thread *thread);
