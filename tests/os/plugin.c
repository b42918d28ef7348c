/* A library with static and thread-local data, for the tests to load. */
#include <stdint.h>

uintptr_t plugin_data, plugin_table[WORDS];
static _Thread_local volatile uintptr_t words[WORDS] __attribute__((tls_model(MODEL)));

void plugin_keep(uintptr_t value);

void plugin_keep(uintptr_t value) {
    words[WORDS - 1] = value;
}
