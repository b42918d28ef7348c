/* For tests that read what the command prints. Each test runs in an empty folder, with $SUBJECT
 * set. */
#pragma once

#include "support/shell.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <jansson.h>

int enter_empty_folder(void **state);
#define TEST(run) cmocka_unit_test_setup(run, enter_empty_folder)

/* Runs a script that must succeed and print only JSON. The result lasts until the next call. */
const json_t *json_from(const char *script);

/* Follows keys and indexes, as in "pauses.full.count", and fails if they lead nowhere. */
const json_t *field(const json_t *json, const char *path);
json_int_t figure(const json_t *json, const char *path);
