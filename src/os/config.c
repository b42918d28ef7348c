#include "os/config.h"

const char *const collector_names[COLLECTOR_COUNT + 1] = {
    [COLLECTOR_ADAPTIVE] = "adaptive",     [COLLECTOR_MARKSWEEP] = "marksweep",
    [COLLECTOR_COMPACT] = "compact",       [COLLECTOR_SEMISPACE] = "semispace",
    [COLLECTOR_APPEL] = "appel",           [COLLECTOR_GENERATIONAL] = "generational",
    [COLLECTOR_BELTWAY] = "beltway",       [COLLECTOR_INCREMENTAL] = "incremental",
    [COLLECTOR_CONCURRENT] = "concurrent", [COLLECTOR_REFCOUNT] = "refcount",
};
