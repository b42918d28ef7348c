#include "collectors/table.h"

#include "collectors/collector.h"

#define DECLARATION(constant, symbol, name) extern const struct collector symbol;
#define ADDRESS(constant, symbol, name) &(symbol),
#define NAME(constant, symbol, name) name,

EACH_COLLECTOR(DECLARATION)

const struct collector *const collectors[COLLECTOR_COUNT] = {EACH_COLLECTOR(ADDRESS)};
const char *const collector_names[COLLECTOR_COUNT + 1] = {EACH_COLLECTOR(NAME)};
