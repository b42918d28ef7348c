/* Putting the drop-in under the programs that this process starts. A failure in any of these ends
 * the process with a message. */
#pragma once

#include <stdbool.h>

/* Puts the drop-in's folder first in LD_LIBRARY_PATH. */
void drop_in_enable(void);

/* Where temporary files go, by a name that holds after a program changes its directory. */
const char *scratch_folder(void);

/* Starts to watch for programs that load the drop-in. Each appends a byte to the file that
 * LOAM_RUN_MARK names, so the program's children count too. */
void drop_in_watch(void);

/* Ends the watch, and says whether any did. */
bool drop_in_was_loaded(void);
