/* Patterns with * and ?. */
#pragma once

int fnmatch(const char *pattern, const char *text, int flags);
