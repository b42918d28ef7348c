#include "inspect/units.h"

#include <stdio.h>

static struct amount scaled(double value, double step, const char *const *units) {
    const char *const *unit = units;
    for (; unit[1] && value >= 999.5; unit++) value /= step;
    int decimals = unit == units || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, value, *unit);
    return amount;
}

struct amount as_size(double bytes) {
    return scaled(bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}

struct amount as_time(double nanoseconds) {
    return scaled(nanoseconds, 1000, (const char *const[]){"ns", "us", "ms", "s", NULL});
}

struct amount as_percent(double fraction) {
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, "%.1f%%", fraction * 100);
    return amount;
}
