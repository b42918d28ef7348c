#include "settings.h"

#include "commands.h"
#include "text.h"

#include "api/options.h"
#include "base/error.h"
#include "inspect/output.h"

#include <errno.h>
#include <error.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void settings_replace(const char *options) {
    if (setenv("LOAM_OPTIONS", options, 1) != 0)
        error(EXIT_OWN_FAILURE, errno, "cannot set LOAM_OPTIONS");
}

static const char *current(void) {
    const char *options = getenv("LOAM_OPTIONS");
    return options ? options : "";
}

static char *joined(const char *before, const char *after) {
    return text("%s%s%s", before, *before && *after ? "," : "", after);
}

static void join(const char *before, const char *after) {
    char *options = joined(before, after);
    settings_replace(options);
    free(options);
}

void settings_add(const char *options) {
    join(current(), options);
}

void settings_take_flag(const char *options) {
    static bool taken;
    join(taken ? current() : "", options);
    taken = true;
}

void settings_suggest(const char *options) {
    join(options, current());
}

void settings_add_file(const char *name, const char *file) {
    char path[PATH_MAX], option[PATH_MAX + 16];
    if (!output_anchor(file, path)) error(EXIT_OWN_FAILURE, errno, "cannot locate %s", file);
    char quote = strchr(path, '"') ? '\'' : '"';
    if (strchr(path, quote))
        error(EXIT_USAGE, 0, "LOAM_OPTIONS cannot name %s, as it has both ' and \"", path);
    snprintf(option, sizeof option, "%s=%c%s%c", name, quote, path, quote);
    settings_add(option);
}

struct config settings_read(void) {
    struct config config;
    options_default(&config);
    if (!options_apply(&config, NULL)) error(EXIT_USAGE, 0, "%s", last_error());
    return config;
}

char *settings_with(const char *options) {
    return joined(current(), options);
}

bool settings_allow(const char *options) {
    char *before = text("%s", current());
    struct config config;
    settings_add(options);
    options_default(&config);
    bool allowed = options_apply(&config, NULL);
    settings_replace(before);
    free(before);
    return allowed;
}

void settings_check(const char *options) {
    if (!settings_allow(options)) error(EXIT_USAGE, 0, "%s", last_error());
}
