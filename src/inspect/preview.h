/* The option `previews`: finding text in an object whose layout is not known. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PREVIEW_SIZE = 48 + 1 }; /* enough to recognise a string, and fits on a line with its name */

/* Looks for UTF-8, or for ASCII in units of two or four bytes, near the start of an aligned cell.
 * Gives the start of it, as UTF-8 with no control characters but tabs and line ends. Safe in a
 * stop.
 */
bool preview_of(const char *cell, size_t size, char text[PREVIEW_SIZE]);
