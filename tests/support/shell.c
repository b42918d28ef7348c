#include "shell.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

char script_output[1 << 16];

int run_script(const char *script) {
    setenv("SCRIPT", script, 1);
    FILE *shell = popen("exec 2>&1; eval \"$SCRIPT\"", "r");
    assert_non_null(shell);
    script_output[fread(script_output, 1, sizeof script_output - 1, shell)] = '\0';
    return pclose(shell);
}

void expect(const char *script, int code, const char *part) {
    int status = run_script(script);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != code || !strstr(script_output, part))
        fail_msg("%s\nwanted exit %d and \"%s\", got status %#x and:\n%s", script, code, part,
                 (unsigned)status, script_output);
}

int shell_set_up(void **state) {
    (void)state;
    static char folder[] = LOAM_BUILD_DIR "/tests/cli-XXXXXX";
    unsetenv("TMPDIR"); /* so that shell_tear_down() can remove no folder but this one */
    return !mkdtemp(folder) || setenv("TMPDIR", folder, 1) || unsetenv("LOAM_OPTIONS") ||
           setenv("LOAM", LOAM_BUILD_DIR "/bin/loam", 1);
}

int shell_tear_down(void **state) {
    (void)state;
    return run_script("rm -r \"${TMPDIR:?}\"");
}
