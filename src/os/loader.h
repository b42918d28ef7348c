/* The lock that glibc holds while it changes or lists the loaded objects. dl_iterate_phdr() can
 * only wait for it, and sometimes that would be for ever. */
#pragma once

#include <link.h>
#include <stdbool.h>

bool os_caller_holds_loader(void);

/* Takes the lock, which is recursive. Returns false, without it, if the list cannot change anyway:
 * a fork has left the lock with no owner, or its owner has set `*lent` and waits for the caller. */
bool os_lock_loader(const bool *lent);
void os_unlock_loader(void);

/* What dl_iterate_phdr() reports first, apart from its counts and its thread's data. */
const struct dl_phdr_info *os_program(void);
