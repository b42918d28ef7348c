/* Runs the Scheme interpreter as a user would. The files of expected output agree with Guile. */
#include "support/thinning.h"

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define LISP LOAM_BUILD_DIR "/bin/lisp"
#define PROGRAMS LOAM_SOURCE_DIR "/examples/lisp/programs/"
#define LANGUAGE LOAM_SOURCE_DIR "/tests/lisp/language"
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MAX_TEXT = 1 << 16 };

static const char *const collectors[] = {"marksweep",    "compact",  "semispace",   "appel",
                                         "generational", "beltway",  "older-first", "incremental",
                                         "concurrent",   "refcount", "adaptive"};

static char options[128];
static rlim_t most_files;     /* that a run may have open; 0 for the usual limit */
static char output[MAX_TEXT]; /* of the latest run: standard output and standard error together */

/* A thin run starts from the next one each time. */
static size_t first_collector(void) {
    static size_t turn;
    return turn++ % thinning() % COUNT(collectors);
}

static void use(const char *collector, const char *more) {
    snprintf(options, sizeof options, "collector=%s,%s", collector, more);
}

static int use_defaults(void **state) {
    (void)state;
    options[0] = '\0';
    most_files = 0;
    return 0;
}

static void read_and_close(FILE *file, char *text) {
    assert_non_null(file);
    rewind(file);
    text[fread(text, 1, MAX_TEXT - 1, file)] = '\0';
    fclose(file);
}

/* Returns the exit status. */
static int lisp(const char *program, const char *argument, const char *input) {
    FILE *in = tmpfile();
    FILE *out = tmpfile();
    assert_true(in && out);
    fputs(input, in);
    rewind(in);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(in), STDIN_FILENO);
        dup2(fileno(out), STDOUT_FILENO);
        dup2(fileno(out), STDERR_FILENO);
        setenv("LOAM_OPTIONS", options, 1);
        if (most_files) setrlimit(RLIMIT_NOFILE, &(struct rlimit){most_files, most_files});
        execl(LISP, LISP, program, argument, NULL);
        _exit(127);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    fclose(in);
    read_and_close(out, output);
    if (!WIFEXITED(status))
        fail_msg("signal %d with '%s' %s:\n%s", WTERMSIG(status), options, program, output);
    return WEXITSTATUS(status);
}

static void expect_file(const char *program, const char *argument, const char *path) {
    static char expected[MAX_TEXT];
    read_and_close(fopen(path, "r"), expected);
    if (lisp(program, argument, "") != 0 || strcmp(output, expected) != 0)
        fail_msg("with '%s', instead of %s:\n%s", options, path, output);
}

static void expect_session(const char *input, const char *expected) {
    if (lisp(NULL, NULL, input) != 0 || strcmp(output, expected) != 0)
        fail_msg("with '%s', expected:\n%sbut got:\n%s", options, expected, output);
}

/* The REPL has to name the cause and then answer the next line. */
static void expect_error(const char *line, const char *cause) {
    char *input;
    assert_true(asprintf(&input, "%s\n(collect-garbage) (list 'still \"here\")\n", line) > 0);
    int status = lisp(NULL, NULL, input);
    free(input);
    if (status != 0 || !strstr(output, cause) || !strstr(output, "\n(still \"here\")\n"))
        fail_msg("with '%s', %.80s did not say '%s':\n%.400s", options, line, cause, output);
}

/* NAME-SIZE.out is what NAME.scm prints for that size. */
static void expect_programs(const char *more) {
    glob_t found;
    assert_int_equal(glob(PROGRAMS "*-*.out", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        const char *dash = strrchr(path, '-');
        char program[4096];
        char size[16];
        snprintf(program, sizeof program, "%.*s.scm", (int)(dash - path), path);
        snprintf(size, sizeof size, "%.*s", (int)strcspn(dash + 1, "."), dash + 1);
        for (size_t c = first_collector(); c < COUNT(collectors); c += thinning()) {
            use(collectors[c], more);
            expect_file(program, size, path);
        }
    }
    globfree(&found);
}

static void programs_agree_under_every_collector(void **state) {
    (void)state;
    expect_programs("max-heap=8m,nursery=64k");
}

static void programs_agree_under_stress_and_verify(void **state) {
    (void)state;
    expect_programs("stress=997,verify");
}

static void no_root_is_missed_when_every_allocation_collects(void **state) {
    (void)state;
    for (size_t c = first_collector(); c < COUNT(collectors); c += thinning()) {
        use(collectors[c], "stress=1");
        expect_file(LANGUAGE ".scm", NULL, LANGUAGE ".out");
        use(collectors[c], "stress=31,verify");
        expect_file(LANGUAGE ".scm", NULL, LANGUAGE ".out");
    }
}

static void tail_calls_take_no_stack(void **state) {
    (void)state;
    expect_session("(define (f n) (cond ((= n 0) 'done) (else (let ((m (- n 1))) (g m)))))\n"
                   "(define (g n) (and #t (or #f (when #t (apply f (list n))))))\n"
                   "(f 1100000)",
                   "done\n");
}

static void deep_recursion_works_and_endless_recursion_is_an_error(void **state) {
    (void)state;
    expect_session("(define (f n) (if (= n 0) '() (cons n (f (- n 1))))) (length (f 200000))",
                   "200000\n");
    expect_error("(define (f) (+ 1 (f))) (f)", "recursion too deep");
    expect_error("(define (f a) (list a a a a a a a a a a a (f a))) (f 0)", "recursion too deep");
}

static void a_full_heap_is_an_error_that_the_repl_survives(void **state) {
    (void)state;
    for (size_t c = first_collector(); c < COUNT(collectors); c += thinning()) {
        use(collectors[c], "max-heap=4m");
        expect_session("(define all '())\n"
                       "(do () (#f) (set! all (cons 0 all)))\n"
                       "(> (length all) 50000)\n"
                       "(set! all (make-vector 4611686018427387903))\n"
                       "(set! all '())\n"
                       "(let grow ((v #f)) (grow (vector v (lambda () v))))\n"
                       "(vector-length (make-vector 100000))\n",
                       "stdin:2: error: out of memory\n#t\nstdin:4: error: out of memory\n"
                       "stdin:6: error: out of memory\n100000\n");
    }
}

/* Once at the defaults, and once with collections between all the steps of the tables. */
static void expect_session_everywhere(const char *input, const char *expected) {
    for (size_t c = first_collector(); c < COUNT(collectors); c += thinning()) {
        use(collectors[c], "");
        expect_session(input, expected);
        use(collectors[c], "stress=61,verify");
        expect_session(input, expected);
    }
}

static void symbols_die_unless_they_are_held_or_defined(void **state) {
    (void)state;
    expect_session_everywhere(
        "(define held (string->symbol \"held-only\"))\n"
        "(define defined-only 7)\n"
        "(define (flood n) (unless (= n 0) (string->symbol (number->string n)) (flood (- n 1))))\n"
        "(define (count) (collect-garbage) (symbol-count))\n"
        "(let ((before (count))) (flood 1000) (- (count) before))\n"
        "(let* ((before (count)) (new (string->symbol \"new\"))) (- (count) before))\n"
        "(eq? held 'held-only)\n"
        "(letrec ((x defined-only)) x)\n",
        "0\n1\n#t\n7\n");
    use("adaptive", "max-heap=4m");
    expect_session("(do ((i 0 (+ i 1))) ((= i 200000) i) (string->symbol (number->string i)))",
                   "200000\n");
}

static void a_weak_table_keeps_a_datum_as_long_as_its_key(void **state) {
    (void)state;
    expect_session_everywhere(
        "(define table (make-weak-key-hash-table))\n"
        "(define (count) (collect-garbage) (hash-table-count table))\n"
        "(define (get key) (hash-table-ref/default table key #f))\n"
        "(define (chain key n)\n"
        "  (unless (= n 0) (hash-table-set! table key (list n)) (chain (get key) (- n 1))))\n"
        "(define (last key) (if (get key) (last (get key)) key))\n"
        "(define first (vector))\n"
        "(chain first 300)\n"
        "(do ((i 0 (+ i 1))) ((= i 300)) (let ((k (list i))) (hash-table-set! table k (list k))))\n"
        "(hash-table-set! table 5 (list 'old))\n"
        "(count) (last first)\n"
        "(hash-table-set! table 5 (list 'new))\n"
        "(hash-table-delete! table (get first))\n"
        "(count) (last first)\n"
        "(set! first #f)\n"
        "(count) (get 5)\n",
        "301\n(1)\n2\n(300)\n1\n(new)\n");
}

static void dropped_ports_close_themselves(void **state) {
    (void)state;
    char name[] = "/tmp/loam-port-XXXXXX";
    FILE *file = fdopen(mkstemp(name), "r");
    char *input;
    assert_true(asprintf(&input,
                         "(define name \"%s\")\n"
                         "(write '(a \"b\" 3) (open-output-file name))\n"
                         "(collect-garbage)\n"
                         "(define held (open-input-file name))\n"
                         "(do ((i 0 (+ i 1))) ((= i 200) i) (car (read (open-input-file name))))\n"
                         "(read held) (eof-object? (read held))\n"
                         "(define open-at-exit (open-output-file name))\n"
                         "(display 'last open-at-exit) (newline open-at-exit)\n",
                         name) > 0);
    most_files = 64;
    expect_session_everywhere(input, "200\n(a \"b\" 3)\n#t\n");
    free(input);
    unlink(name);
    read_and_close(file, output);
    assert_string_equal(output, "last\n");
}

static void output_that_a_dropped_port_loses_fails_the_run(void **state) {
    (void)state;
    assert_int_equal(lisp(NULL, NULL, "(write 1 (open-output-file \"/dev/full\"))"), 1);
    assert_string_equal(output, "lisp: cannot write the output\n");
}

static void errors_name_their_cause_and_return_to_the_repl(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"(car 5)", "expected a pair: 5"},
        {"(5)", "expected a procedure: 5"},
        {"(+ 1 \"a\")", "expected an integer: \"a\""},
        {"missing", "undefined variable: missing"},
        {"(set! missing 1)", "undefined variable: missing"},
        {"(letrec ((a b) (b 1)) a)", "undefined variable: b"},
        {"(map car)", "wrong number of arguments: map"},
        {"(cons 1)", "wrong number of arguments: cons"},
        {"(apply + 1)", "expected a list: 1"},
        {"(vector-ref (vector 1) -1)", "out of range: -1"},
        {"(substring \"abc\" 2 1)", "out of range: 2"},
        {"(quotient 1 0)", "division by zero"},
        {"(+ 4611686018427387903 1)", "integer overflow"},
        {"(* 4611686018427387903 4611686018427387903)", "integer overflow"},
        {"(error \"no good\" 1 'two)", "no good: (1 two)"},
        {"(open-input-file \"/absent/file\")", "No such file or directory: \"/absent/file\""},
        {"(display 1 (open-input-file \"/dev/null\"))", "expected an output port"},
        {"(let ((p (open-input-file \"/dev/null\"))) (close-port p) (read p))", "is closed"},
        {"(let ((p (open-output-file \"/dev/full\"))) (write 1 p) (close-port p))", "cannot write"},
        {"(if)", "bad syntax: (if)"},
        {"(let ((x)) x)", "bad binding: (x)"},
        {"(lambda (1) 1)", "expected a symbol: 1"},
        {"(let ((x 1)) (if x (define y 2)))", "a definition is not allowed here: y"},
        {"(f . x)", "expected a list"},
        {")", "unexpected ')'"},
        {"'((1 . 2 3) 4)", "after a dotted pair"},
        {"(list (list 1.5))", "not an integer: 1.5"},
        {"99999999999999999999", "integer too large"},
        {"(list \x01)", "unexpected byte 0x01"},
        {"(let ((x (list 1))) (set-cdr! x x) x)", "the list is circular"},
        {"(let ((x (list 1))) (set-car! x x) x)", "nested more than 1000 deep"},
        {"(let ((x (list 1))) (set-car! x x) (set-cdr! x x) (- x))", "expected an integer: ((("},
    };
    for (size_t i = 0; i < COUNT(cases); i++) expect_error(cases[i][0], cases[i][1]);
}

static void oversized_input_is_refused(void **state) {
    (void)state;
    static char line[200000];
    static const char *const cases[][2] = {
        {"(", "nested more than"}, {"'", "nested more than"}, {"a", "longer than 65536 bytes"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        memset(line, cases[i][0][0], sizeof line - 1);
        expect_error(line, cases[i][1]);
    }
}

static void line_ends_and_a_byte_order_mark_change_nothing(void **state) {
    (void)state;
    const char *expected = "\"a\\nb\"\nstdin:4: error: undefined variable: x\n";
    expect_session("; note\n\"a\nb\"\nx\n", expected);
    expect_session("\xef\xbb\xbf; note\r\n\"a\r\nb\"\r\nx\r\n", expected);
    expect_session("; note\r\"a\rb\"\rx", expected);
}

static void a_program_that_cannot_run_fails_and_says_why(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {PROGRAMS "absent.scm", NULL, "", "No such file"},
        {PROGRAMS, NULL, "", "Is a directory"},
        {PROGRAMS "trees.scm", "many", "", "not a positive integer: \"many\""},
        {"/dev/stdin", NULL, "1\n(list\n2", "stdin:2: error: the input ends inside a form"},
        {"/dev/stdin", NULL, "\"open", "the input ends inside a string"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(lisp(cases[i][0], cases[i][1], cases[i][2]), 1);
        if (!strstr(output, cases[i][3])) fail_msg("no '%s' in: %s", cases[i][3], output);
    }
}

#define TEST(name) cmocka_unit_test_setup(name, use_defaults)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(programs_agree_under_every_collector),
        TEST(programs_agree_under_stress_and_verify),
        TEST(no_root_is_missed_when_every_allocation_collects),
        TEST(tail_calls_take_no_stack),
        TEST(deep_recursion_works_and_endless_recursion_is_an_error),
        TEST(a_full_heap_is_an_error_that_the_repl_survives),
        TEST(symbols_die_unless_they_are_held_or_defined),
        TEST(a_weak_table_keeps_a_datum_as_long_as_its_key),
        TEST(dropped_ports_close_themselves),
        TEST(output_that_a_dropped_port_loses_fails_the_run),
        TEST(errors_name_their_cause_and_return_to_the_repl),
        TEST(oversized_input_is_refused),
        TEST(line_ends_and_a_byte_order_mark_change_nothing),
        TEST(a_program_that_cannot_run_fails_and_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
