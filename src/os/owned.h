/* Where each of Loam's own mappings starts, so that the scan of a stack whose top is unknown can
 * end there. These take no lock, since a thread may be stopped or forked away inside them. */
#pragma once

/* Both allow NULL. A mapping goes unlisted if there is no memory for a longer list. */
void os_own(const void *start);
void os_disown(const void *start);

/* The lowest start in (`low`, `high`), or else `high`. */
char *os_first_owned(const char *low, char *high);
