/* Which programs `loam run` and `loam compare` put on the drop-in, which they leave alone, and what
 * they say of the rest. Each test links its programs in the way that it is about. */
#include "figures.h"

#include <stdlib.h>
#include <unistd.h>

#define RUN "\"$LOAM\" run "
#define CC "cc -D_GNU_SOURCE "
#define SOURCE "'" LOAM_SOURCE_DIR "/tests/cli/libgc_subject.c' "
#define OWN_PATH "-Wl,--disable-new-dtags,-rpath,'$ORIGIN/own' "

/* The folder "own" has a copy of the system's libgc, and the program "bundled" a DT_RPATH to it. */
static void bundle(void) {
#ifndef LIBGC_SUBJECT
    skip(); /* these programs cannot load a sanitized drop-in */
#endif
    expect("mkdir own && cp \"$(cc -print-file-name=libgc.so.1)\" own &&" CC SOURCE OWN_PATH
           "-lgc -o bundled && ./bundled x",
           0, "bundled on libgc");
}

static void expect_only(const char *script, const char *output) {
    expect(script, 0, "");
    assert_string_equal(script_output, output);
}

static void a_program_with_its_own_library_path_is_reached(void **state) {
    (void)state;
    bundle();
    expect_only(RUN "./bundled 'a b'", "bundled on loam with [a b]\n");
    expect_only(RUN "sh -c 'cd own; ../bundled x; true'", "bundled on loam with [x]\n");
    expect_only(RUN "env LD_LIBRARY_PATH=$PWD/own ./bundled x", "bundled on loam with [x]\n");
    expect_only("ln -s bundled alias &&" RUN "./alias x", "alias on loam with [x]\n");
    expect_only("echo \"#!$PWD/bundled\" >script && chmod +x script &&" RUN "./script",
                "script on loam with [./script]\n");
    const json_t *all = json_from("\"$LOAM\" compare -n 1 --json ./bundled x 2>said");
    assert_true(json_is_true(field(all, "results.1.output_differs")));
}

static void nothing_runs_twice_and_children_inherit_nothing_more(void **state) {
    (void)state;
    bundle();
    expect(
        "echo '__attribute__((constructor)) static void f(void) { write(1, \"once \", 5); }' |" CC
        "-w -shared -fPIC -xc - -o own/libnoisy.so &&" CC SOURCE OWN_PATH
        "-Wl,--no-as-needed -Lown -lnoisy -lgc -o noisy",
        0, "");
    expect_only(RUN "./noisy x", "once noisy on loam with [x]\n");
    expect_only(RUN "sh -c 'env >wanted; ./bundled x env | tail -n +2 | cmp - wanted'", "");
    expect(RUN "./bundled x grep -c libgc.so /proc/self/maps", 1, "\n0\n");
}

static void a_folder_with_a_space_can_hold_the_drop_in(void **state) {
    (void)state;
    bundle();
    expect_only("mkdir -p 'a b/bin' 'a b/lib' && cp \"$LOAM\" 'a b/bin' &&"
                "cp -r '" LOAM_BUILD_DIR "/lib/loam' 'a b/lib' && ls /proc/self/fd >wanted &&"
                "'a b/bin/loam' run ./bundled x sh -c 'ls /proc/self/fd >got' && cmp got wanted",
                "bundled on loam with [x]\n");
}

/* The host finds its plugins by its own path, which shows that dlopen() still knows its caller. */
static void make_host(void) {
    expect("echo '#include <dlfcn.h>\n int main(int count, char **words) {"
           " void *plugin = dlopen(words[1], RTLD_NOW); if (!plugin) return 9;"
           " if (count > 2) plugin = dlopen(words[2], RTLD_NOW);"
           " return ((int (*)(int, char **))dlsym(plugin, \"main\"))(2, words); }' |" CC
           "-xc - -Wl,--enable-new-dtags,-rpath,'$ORIGIN' -o host",
           0, "");
}

static void a_plugin_with_its_own_library_path_is_reached(void **state) {
    (void)state;
    bundle();
    make_host();
    expect(CC SOURCE OWN_PATH "-shared -fPIC -lgc -o plugin.so && ./host plugin.so", 0, "on libgc");
    expect_only(RUN "./host plugin.so", "host on loam with [plugin.so]\n");
    expect_only(RUN "./host own/libgc.so.1 plugin.so", "host on loam with [own/libgc.so.1]\n");
}

static void a_child_keeps_functions_of_its_own_that_have_libgcs_names(void **state) {
    (void)state;
    bundle();
    make_host();
    expect("echo 'int GC_init(void) { return 42; }' |" CC "-shared -fPIC -xc - -o own/libmine.so &&"
           "echo 'int GC_init(void); int main(void) { return GC_init(); }' >main.c &&" CC
           "main.c " OWN_PATH "-Lown -lmine -o mine &&" CC "main.c " OWN_PATH
           "-shared -fPIC -Lown -lmine -o mine.so",
           0, "");
    expect(RUN "./bundled x ./mine", 42, "");
    expect(RUN "./host mine.so", 42, "'./host' never loaded libgc.so.1");
}

static void a_child_with_a_sanitizer_or_much_static_tls_still_starts(void **state) {
    (void)state;
    bundle();
    expect(
        "echo 'int main(void) { return 42; }' >main.c && gcc -fsanitize=address main.c -o asan &&"
        "echo '__thread char big[100000]; char *f(void) { return big; }' |" CC
        "-shared -fPIC -ftls-model=initial-exec -xc - -o own/libbig.so &&" CC "main.c " OWN_PATH
        "-Wl,--no-as-needed -Lown -lbig -o big",
        0, "");
    expect(RUN "./bundled x ./asan", 42, "");
    expect(RUN "./bundled x env ASAN_OPTIONS=detect_leaks=0 ./asan", 42, "");
    expect(RUN "./bundled x ./big", 42, "");
    expect("readelf -dV '" LOAM_BUILD_DIR "/lib/loam/libloam-run.so' | grep -E 'NEEDED|GLIBC'", 1,
           "");
}

static void a_static_program_is_told_to_link_again(void **state) {
    (void)state;
    bundle();
    expect(CC SOURCE "-s -static -lgc -o static 2>said &&" RUN "./static", 0,
           "'./static' has libgc linked into it statically");
    expect("PATH=$PWD:$PATH \"$LOAM\" compare static", 1, "'static' has libgc linked into it");
    expect("echo \"#! $PWD/static\" >script && chmod +x script &&" RUN "./script", 0,
           "/static' has libgc linked into it");
    expect(CC SOURCE "-rdynamic -l:libgc.a -o partly &&" RUN "./bundled x ./partly", 0,
           "'./partly' has libgc linked into it");
}

/* Runs the program as the message advises. */
#define FOLLOWING(program)                                                                         \
    "env \"$(" RUN program " 2>&1 | grep -o 'LD_PRELOAD=[^ ]*')\" " program " x"

static void another_name_for_libgc_gets_advice_that_works(void **state) {
    (void)state;
    bundle();
    expect("LC_ALL=C sed 's/libgc[.]so[.]1/libgc.so.7/' own/libgc.so.1 >own/libgc.so.7 &&" CC SOURCE
               OWN_PATH "own/libgc.so.7 -o renamed",
           0, "");
    expect(RUN "sh -c './bundled; ./renamed; ./renamed' 2>&1 |"
               "grep -c \"'./renamed' stayed on .*/own/libgc.so.7\"",
           0, "1\n");
    expect(FOLLOWING("./renamed"), 0, "renamed on loam");
}

static void a_program_that_cannot_start_again_gets_advice_that_works(void **state) {
    (void)state;
    bundle();
    expect("ln -s \"$(ldd bundled | grep -o '/[^ ]*/ld-linux[^ ]*')\" ld &&" RUN "./ld ./bundled x",
           0, "on libgc with [x]\nloam: './bundled' stayed on");
    expect(FOLLOWING("./ld ./bundled"), 0, "on loam");
}

static void a_privileged_program_gets_advice_that_works(void **state) {
    (void)state;
    bundle();
    if (geteuid() != 0) skip(); /* only root can give a file to any group */
    expect(CC SOURCE "-lgc -o raised && chgrp 12345 raised && chmod g+s raised &&" RUN "./raised x",
           0, "raised on ");
    if (strstr(script_output, "on loam")) skip(); /* the file system ignores the bit */
    assert_non_null(strstr(script_output, "'./raised' is set-group-ID"));
    expect_only("cp raised plain &&" RUN "./plain x", "plain on loam with [x]\n");
    expect("chown 12345:0 raised && chmod u+s raised &&" RUN "./raised", 0, "is set-user-ID");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_program_with_its_own_library_path_is_reached),
        TEST(nothing_runs_twice_and_children_inherit_nothing_more),
        TEST(a_folder_with_a_space_can_hold_the_drop_in),
        TEST(a_plugin_with_its_own_library_path_is_reached),
        TEST(a_child_keeps_functions_of_its_own_that_have_libgcs_names),
        TEST(a_child_with_a_sanitizer_or_much_static_tls_still_starts),
        TEST(a_static_program_is_told_to_link_again),
        TEST(another_name_for_libgc_gets_advice_that_works),
        TEST(a_program_that_cannot_start_again_gets_advice_that_works),
        TEST(a_privileged_program_gets_advice_that_works),
    };
    return cmocka_run_group_tests(tests, shell_set_up, shell_tear_down);
}
