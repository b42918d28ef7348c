/* Looking at the files that a user names. */
#pragma once

#include <stddef.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* in UTF-8 */

/* If a file that should be JSON starts like one that was packed or encoded on its way here, says
 * that and what to do, in words that follow its name. Otherwise NULL. */
const char *disguise_of(const char *start, size_t size);

/* For munmap(). NULL if the file is empty or cannot be mapped. */
const char *map_whole(int fd, size_t *size);
