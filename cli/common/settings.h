/* LOAM_OPTIONS, for the programs that this process starts. A failure in any of these ends the
 * process with a message. */
#pragma once

#include "base/config.h"

/* For --options: the first replaces what the environment had, and each later one adds to it. */
void settings_take_flag(const char *options);

/* What is added overrides what was there. */
void settings_add(const char *options);

/* What was there overrides what is suggested. */
void settings_suggest(const char *options);

/* Adds NAME=FILE in a form that holds for any file and in any working directory. */
void settings_add_file(const char *name, const char *file);

/* A mistake is reported here, since libgc's interface gives the drop-in no way to return one. */
struct config settings_read(void);

/* What LOAM_OPTIONS would be with these added, for the caller to free. */
char *settings_with(const char *options);

/* Whether adding these would make no mistake. The second reports it. */
bool settings_allow(const char *options);
void settings_check(const char *options);
