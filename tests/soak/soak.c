/* The soak: runs cases of the random mutator, each in a child process, for as long as asked.
 * The child is soak_case, which may be another platform's.
 *
 * Time is added up between wake-ups, which come at least once a tick. A longer gap means that the
 * soak was suspended, and counts neither as soaking nor towards a case's hang limit. */
#include "cases.h"

#include "api/option_values.h"
#include "support/harness.h"

#include <argp.h>
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_JOBS = 256, MAX_WORDS = 16, TICK_SECONDS = 1, REPORT_SECONDS = 60, USAGE_STATUS = 2 };
enum { NOT_STARTED_STATUS = 127 };

/* What soak_case prints, in its order. */
enum { OPERATIONS, IN_BURSTS, LOADS, COMPARED, COLLECTIONS, FIGURES };

struct job {
    pid_t child; /* 0 while idle */
    int output;
    struct mutator_plan plan;
    double seconds;
    bool suspended, hung;
};

struct soak {
    double wanted_seconds, wanted_operations, hang_seconds, seconds, processor_seconds;
    uint64_t first_seed, next_seed, job_count;
    uint64_t cases, failures, figures[FIGURES];
    char *command[MAX_WORDS + 2]; /* and the seed, and NULL */
    size_t words;
    bool verbose;
    struct job jobs[MAX_JOBS];
};

static double parse_seconds(const char *text, struct argp_state *state) {
    static const struct {
        double seconds;
        const char *names[5];
    } units[] = {{1, {"", "s", "sec", "second", "seconds"}},
                 {60, {"m", "min", "mins", "minute", "minutes"}},
                 {3600, {"h", "hr", "hrs", "hour", "hours"}}};
    char *end = NULL;
    double number = strtod(text, &end);
    const char *unit = end + strspn(end, " ");
    for (size_t i = 0; i < COUNT(units) && end != text && number >= 0; i++)
        for (size_t j = 0; j < COUNT(units[i].names); j++)
            if (spells((struct span){unit, strlen(unit)}, units[i].names[j]))
                return number * units[i].seconds;
    argp_error(state, "'%s' is not a time such as 90s, 10m or 1.5h", text);
    return 0;
}

static uint64_t parse_number(const char *text, uint64_t least, uint64_t most,
                             struct argp_state *state) {
    char *end = NULL;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (end == text || *end || errno || strchr(text, '-') || number < least || number > most)
        argp_error(state, "'%s' is not a whole number from %lu to %lu", text, least, most);
    return number;
}

static double parse_operations(const char *text, struct argp_state *state) {
    char *end = NULL;
    double count = strtod(text, &end);
    if (end == text || *end || !(count >= 1))
        argp_error(state, "'%s' is not a count such as 5000 or 1e8", text);
    return count;
}

static error_t parse(int key, char *arg, struct argp_state *state) {
    struct soak *soak = state->input;
    switch (key) {
    case 't':
        soak->wanted_seconds = parse_seconds(arg, state);
        return 0;
    case 'o':
        soak->wanted_operations = parse_operations(arg, state);
        return 0;
    case 'h':
        soak->hang_seconds = parse_seconds(arg, state);
        return 0;
    case 's':
        soak->first_seed = parse_number(arg, 0, UINT64_MAX, state);
        return 0;
    case 'j':
        soak->job_count = parse_number(arg, 1, MAX_JOBS, state);
        return 0;
    case 'v':
        soak->verbose = true;
        return 0;
    case ARGP_KEY_ARG:
        if (soak->words == MAX_WORDS) argp_error(state, "the command has too many words");
        soak->command[soak->words++] = arg;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void start_case(struct soak *soak, struct job *job) {
    *job = (struct job){.plan = case_of_seed(soak->next_seed++)};
    if (!mutator_read_environment(&job->plan)) exit(USAGE_STATUS);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || (job->child = fork()) < 0)
        error(EXIT_FAILURE, errno, "cannot start a case");
    if (job->child > 0) {
        job->output = ends[0];
        fcntl(job->output, F_SETFL, O_NONBLOCK); /* a grandchild may keep the pipe open */
        close(ends[1]);
        return;
    }
    char seed[24];
    (void)snprintf(seed, sizeof seed, "%lu", job->plan.seed);
    soak->command[soak->words] = seed;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    execvp(soak->command[0], soak->command);
    error(NOT_STARTED_STATUS, errno, "cannot run %s", soak->command[0]);
}

/* Returns the case's operations. */
static uint64_t add_figures(struct soak *soak, const struct job *job) {
    char text[128] = "", *next = text;
    if (read(job->output, text, sizeof text - 1) <= 0) return 0;
    for (size_t i = 0; i < FIGURES; i++) soak->figures[i] += strtoull(next, &next, 10);
    return strtoull(text, NULL, 10);
}

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void end_case(struct soak *soak, struct job *job, int status, const struct rusage *usage) {
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_STARTED_STATUS) exit(USAGE_STATUS);
    double spent = seconds_of(usage->ru_utime) + seconds_of(usage->ru_stime);
    uint64_t operations = status == 0 ? add_figures(soak, job) : 0;
    close(job->output);
    job->child = 0;
    soak->cases++;
    soak->processor_seconds += spent;
    if (status == 0 && !soak->verbose) return;
    (void)fprintf(stderr, "%s after %.1f s (%.2f core-seconds, %lu operations), ",
                  status ? "FAILED" : "Passed", job->seconds, spent, operations);
    case_print(&job->plan);
    (void)fprintf(stderr, "\n");
    if (status == 0) return;
    soak->failures++;
    const char *cause = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "Exited with an error";
    (void)fprintf(stderr, "  %s. Replay: make soak TIME=0 SEED=%lu\n", job->hung ? "Hung" : cause,
                  job->plan.seed);
}

/* Returns whether the job is still under way. */
static bool watch(struct soak *soak, struct job *job, double passed) {
    if (!job->child) return false;
    if (!job->suspended) job->seconds += passed;
    int status = 0;
    struct rusage usage;
    if (wait4(job->child, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage) == job->child) {
        job->suspended = WIFSTOPPED(status);
        if (WIFEXITED(status) || WIFSIGNALED(status)) end_case(soak, job, status, &usage);
    } else if (job->seconds > soak->hang_seconds) {
        job->hung = true;
        kill(job->child, SIGKILL);
    }
    return job->child != 0;
}

static void report(const struct soak *soak) {
    (void)fprintf(
        stderr,
        "%.0f s: %lu cases, %lu operations, %lu failures; %lu in bursts, %lu loads, %lu objects "
        "compared, %lu collections, %.0f core-seconds\n",
        soak->seconds, soak->cases, soak->figures[OPERATIONS], soak->failures,
        soak->figures[IN_BURSTS], soak->figures[LOADS], soak->figures[COMPARED],
        soak->figures[COLLECTIONS], soak->processor_seconds);
}

static bool wants_more(const struct soak *soak) {
    return soak->next_seed == soak->first_seed ||
           (soak->seconds < soak->wanted_seconds &&
            (double)soak->figures[OPERATIONS] < soak->wanted_operations);
}

static void run(struct soak *soak) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    double last = now(), next_report = REPORT_SECONDS;
    for (;;) {
        double woken = now(), passed = woken - last > 2 * TICK_SECONDS ? 0 : woken - last;
        last = woken;
        soak->seconds += passed;
        bool working = false;
        for (struct job *job = soak->jobs; job < soak->jobs + soak->job_count; job++) {
            if (!watch(soak, job, passed) && wants_more(soak)) start_case(soak, job);
            working |= job->child != 0;
        }
        if (!working) return;
        if (soak->seconds >= next_report) {
            report(soak);
            next_report += REPORT_SECONDS;
        }
        sigtimedwait(&children, NULL, &(struct timespec){.tv_sec = TICK_SECONDS});
    }
}

int main(int argc, char **argv) {
    static const struct argp_option options[] = {
        {"time", 't', "TIME", 0, "Start cases for this long, such as 90s or 1h; 0 runs one (1m)",
         0},
        {"operations", 'o', "COUNT", 0, "Start cases until this many, such as 1e8, are done", 0},
        {"seed", 's', "NUMBER", 0, "The first case; the others count up from it (the clock)", 0},
        {"jobs", 'j', "NUMBER", 0, "How many cases run at once (1)", 0},
        {"hang", 'h', "TIME", 0, "A case that runs this long has failed (10m)", 0},
        {"verbose", 'v', NULL, 0, "Also print each case that passes", 0},
        {0}};
    static const struct argp parser = {
        options, parse, "[-- COMMAND...]",
        .doc = "Runs the random mutator across collectors, threads and options. COMMAND runs one "
               "case, given its seed; by default it is this build's soak_case."};
    static struct soak soak = {
        .wanted_seconds = -1, .wanted_operations = INFINITY, .hang_seconds = 600, .job_count = 1};
    soak.first_seed = (uint64_t)time(NULL) * 1000;
    argp_err_exit_status = USAGE_STATUS;
    argp_parse(&parser, argc, argv, 0, NULL, &soak);
    static char own_case[] = LOAM_BUILD_DIR "/tests/soak/soak_case";
    if (soak.words == 0) soak.command[soak.words++] = own_case;
    if (soak.wanted_seconds < 0)
        soak.wanted_seconds = isinf(soak.wanted_operations) ? 60 : INFINITY;
    unsetenv("LOAM_OPTIONS");   /* it would override what each case asks for */
    unsetenv("LOAM_TEST_SEED"); /* every case would be the same */
    soak.next_seed = soak.first_seed;
    (void)fprintf(stderr, "Soaking from seed %lu\n", soak.first_seed);
    run(&soak);
    report(&soak);
    return soak.failures != 0;
}
