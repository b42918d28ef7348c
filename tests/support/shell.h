/* Testing the loam command as a shell uses it. */
#pragma once

extern char script_output[1 << 16];

/* A group's set-up and tear-down. In between, $LOAM is the command and $TMPDIR a new folder. */
int shell_set_up(void **state);
int shell_tear_down(void **state);

/* Returns the script's wait status, and leaves both of its output streams in `script_output`. */
int run_script(const char *script);

/* Fails unless the script exits with `code` and prints `part`. */
void expect(const char *script, int code, const char *part);
