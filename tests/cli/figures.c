#include "figures.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int enter_empty_folder(void **state) {
    (void)state;
    char folder[] = "XXXXXX";
    const char *parent = getenv("TMPDIR");
    return !parent || chdir(parent) || !mkdtemp(folder) || chdir(folder) ||
           setenv("SUBJECT", SUBJECT, 1) || !freopen("/dev/null", "r", stdin);
}

const json_t *json_from(const char *script) {
    static json_t *json;
    json_error_t error;
    expect(script, 0, "");
    json_decref(json);
    json = json_loads(script_output, 0, &error);
    if (!json) fail_msg("%s\nprinted no JSON (%s):\n%s", script, error.text, script_output);
    return json;
}

const json_t *field(const json_t *json, const char *path) {
    for (const char *step = path; json && *step; step += *step == '.') {
        size_t length = strcspn(step, ".");
        json = json_is_array(json) ? json_array_get(json, strtoul(step, NULL, 10))
                                   : json_object_getn(json, step, length);
        step += length;
    }
    if (!json) fail_msg("there is no %s in:\n%s", path, script_output);
    return json;
}

json_int_t figure(const json_t *json, const char *path) {
    assert_true(json_is_integer(field(json, path)));
    return json_integer_value(field(json, path));
}
