/* The loam command, as a shell uses it. */
#include "support/shell.h"

#include <loam/loam.h>

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

static void it_describes_itself(void **state) {
    (void)state;
    expect("\"$LOAM\" --version", 0, "loam " LOAM_VERSION "\n");
    expect("\"$LOAM\" --help", 0, "Examples:");
    expect("\"$LOAM\" run --help", 0, "Usage: loam run");
    expect("\"$LOAM\" options", 0, loam_options_help());
    expect("\"$LOAM\" options >/dev/full", 1, "cannot write");
}

static void a_mistake_in_usage_exits_2(void **state) {
    (void)state;
    expect("\"$LOAM\"", 2, "Commands:");
    expect("\"$LOAM\" walk", 2, "'walk'");
    expect("\"$LOAM\" options extra", 2, "loam options");
    expect("\"$LOAM\" run", 2, "no program");
    expect("\"$LOAM\" run --fast true", 2, "--fast");
    expect("\"$LOAM\" run --options pause=1 true", 2, "'pause=1' has no unit");
    expect("LOAM_OPTIONS=colour \"$LOAM\" run true", 2, "'colour'");
}

static void a_program_that_cannot_start_exits_126_or_127(void **state) {
    (void)state;
    expect("\"$LOAM\" run ./no-such-program", 127, "'./no-such-program'");
    assert_null(strstr(script_output, "never loaded"));
    expect("\"$LOAM\" run /dev/null", 126, "'/dev/null'");
}

static void the_program_gets_its_arguments_input_and_options(void **state) {
    (void)state;
    expect("\"$LOAM\" run printf '[%s]' --help 'a $b' '' -o", 0, "[--help][a $b][][-o]");
    expect("echo soil | \"$LOAM\" run -- tr a-z A-Z", 0, "SOIL\n");
    expect(
        "LOAM_OPTIONS=stress \"$LOAM\" run -o verify --options 'pause=1 ms' printenv LOAM_OPTIONS",
        0, "verify,pause=1 ms\n");
}

static void the_drop_in_comes_first_on_the_library_path(void **state) {
    (void)state;
    expect("LD_LIBRARY_PATH=/opt \"$LOAM\" run printenv LD_LIBRARY_PATH", 0, "/lib/loam:/opt\n");
    expect("LD_LIBRARY_PATH= \"$LOAM\" run printenv LD_LIBRARY_PATH", 0, "/lib/loam\n");
}

static void the_drop_in_is_found_from_where_the_command_is(void **state) {
    (void)state;
    expect("cd \"$TMPDIR\" && mkdir -p 'a b/bin' 'a b/lib/loam' && cp \"$LOAM\" 'a b/bin' &&"
           "ln -s 'a b/bin/loam' link && ./link run true",
           125, "cannot find libgc.so.1");
    expect("cd \"$TMPDIR\" && touch 'a b/lib/loam/libgc.so.1' && ./link run true", 125,
           "/a b/lib/loam/libloam-run.so: No such file");
    expect("cd \"$TMPDIR\" && cp '" LOAM_BUILD_DIR "/lib/loam/libloam-run.so' 'a b/lib/loam' &&"
           "./link run printenv LD_LIBRARY_PATH",
           0, "/a b/lib/loam");
}

static void the_exit_status_is_the_programs(void **state) {
    (void)state;
    expect("\"$LOAM\" run sh -c 'exit 42'", 42, "");
    expect("env --ignore-signal=CHLD \"$LOAM\" run sh -c 'exit 42'", 42, "");
    int status = run_script("exec \"$LOAM\" run sh -c 'kill -TERM $$'");
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGTERM);
}

static void signals_reach_the_program(void **state) {
    (void)state;
    /* The subshell is a third process, as a user's kill would be. */
    expect("\"$LOAM\" run sh -c 'sleep 60 & trap \"kill $!; exit 7\" USR1;"
           "(kill -USR1 $PPID); wait'",
           7, "");
    /* The output ends only when the program does, as it holds the pipe open. */
    int status = run_script("exec \"$LOAM\" run sh -c 'rm \"$LOAM_RUN_MARK\"; kill -KILL $PPID;"
                            "sleep 10 >&- 2>&-; echo survived'");
    assert_int_equal(WTERMSIG(status), SIGKILL);
    assert_null(strstr(script_output, "survived"));
}

static void it_says_when_libgc_was_never_loaded(void **state) {
    (void)state;
    expect("\"$LOAM\" run true", 0, "'true' never loaded libgc");
    expect("\"$LOAM\" run sh -c 'cd /; (printf + >>\"$LOAM_RUN_MARK\")'", 0, "");
    assert_string_equal(script_output, "");
    expect("ls \"$TMPDIR\" | grep -c loam-run", 1, "0\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_describes_itself),
        cmocka_unit_test(a_mistake_in_usage_exits_2),
        cmocka_unit_test(a_program_that_cannot_start_exits_126_or_127),
        cmocka_unit_test(the_program_gets_its_arguments_input_and_options),
        cmocka_unit_test(the_drop_in_comes_first_on_the_library_path),
        cmocka_unit_test(the_drop_in_is_found_from_where_the_command_is),
        cmocka_unit_test(the_exit_status_is_the_programs),
        cmocka_unit_test(signals_reach_the_program),
        cmocka_unit_test(it_says_when_libgc_was_never_loaded),
    };
    return cmocka_run_group_tests(tests, shell_set_up, shell_tear_down);
}
