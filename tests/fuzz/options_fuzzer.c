/* Feeds text to the option parser. Text that it refuses must change nothing and leave a message;
 * text that it takes must give settings within their limits, and the same ones a second time.
 * Whatever follows a zero byte is LOAM_OPTIONS. */
#include "api/options.h"
#include "base/error.h"
#include "collectors/table.h"

#include <loam/loam.h>

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_limits(const struct config *config) {
    assert(config->collector < COLLECTOR_COUNT);
    assert(!config->max_heap || config->min_heap <= config->max_heap);
    assert(!config->max_heap || config->nursery <= config->max_heap);
    assert(config->growth == 0 || (config->growth > 1 && config->growth <= 100));
    assert(config->trigger >= 1 && config->trigger <= 100);
    assert(config->markers <= MAX_MARKERS);
    assert(config->generations >= 2 && config->generations <= MAX_BELTS);
    assert(config->belt_count >= 1 && config->belt_count <= MAX_BELTS);
    for (unsigned i = 0; i < config->belt_count; i++)
        assert(config->belts[i] >= 1 && config->belts[i] <= 100);
    assert(memchr(config->trace, '\0', sizeof config->trace));
    assert(config->encoding.tags && config->encoding.first_box <= config->encoding.last_box);
}

static bool same_bytes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct config)) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *input = (const char *)data, *zero = memchr(input, '\0', size);
    char *text = strndup(input, size);
    /* Not setenv(), which never frees. */
    static char environment[4096] = "LOAM_OPTIONS=";
    char *value = strchr(environment, '=') + 1;
    *value = '\0';
    if (zero) {
        size_t rest = (size_t)(input + size - zero - 1);
        size_t room = (size_t)(environment + sizeof environment - value - 1);
        strncat(value, zero + 1, rest < room ? rest : room);
    }
    putenv(environment);

    struct config before, after;
    options_default(&before);
    options_default(&after);
    set_error("%s", "");
    if (options_apply(&after, text)) {
        check_limits(&after);
        assert(options_apply(&before, text));
    } else {
        assert(*loam_error());
    }
    assert(same_bytes(&before, &after));
    free(text);
    return 0;
}
