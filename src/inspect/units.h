/* Sizes and times as people read them, to three digits. The result of a call lasts until the end
 * of the full expression: printf("%s", as_size(bytes).text). */
#pragma once

struct amount {
    char text[32];
};

struct amount as_size(double bytes);       /* "1.50 MiB" */
struct amount as_time(double nanoseconds); /* "250 us" */
struct amount as_percent(double fraction); /* "12.5%" */
