/* All that Loam needs of an operating system. A port implements this header and nothing else.
 *
 *   os/fallback/ headers that only some C libraries have
 *   os/posix/    what any Unix can share
 *   os/linux/    the rest for Linux, with glibc/ and musl/ for what differs between its C libraries
 *   os/windows/  all of it for Windows
 *
 * Where a function may fail or do nothing, its comment says so, and a port may always take that way
 * out. When in doubt, a port reports more memory as roots, never less.
 *
 * While the world is stopped, a thread may be held at any instruction, even inside malloc(). So
 * a function here takes no lock and uses neither malloc nor stdio, unless its comment or its
 * section's says otherwise. Each has to fit, with its caller, in 8 KiB of stack. */
#pragma once

#include "base/common.h"
#include "base/lock.h"
#include "base/vec.h"

#include <stdio.h>

/* That header defines os_thread_ref, os_key, os_once_flag, struct write_record, struct
 * os_suspension, OS_SUSPENDS, OS_THREAD_LOCAL, OS_KEY_ROUNDS, OS_SIGNAL_LIMIT and
 * OS_RESTART_SIGNAL. They are described below, where they are used. It also has
 * os_thread_pointer(), which quickly gives an address that is the caller's own. */
#if defined(__linux__)
#include "os/linux/types.h"
#elif defined(_WIN64)
#include "os/windows/types.h"
#else
#error "Loam has no port to this system; see docs/porting.md"
#endif

/* ---- Pages: all memory that Loam may need during a stop ---- */

#define HUGE_PAGE (2 * MIB)

/* No page is smaller, so an aligned piece of this size is readable either all or not at all. */
enum { SMALLEST_PAGE = 4096 };

size_t os_page_size(void);

/* Zeroed memory that costs nothing until it is touched, or NULL. */
void *os_map(size_t size);
void *os_remap(void *start, size_t old_size, size_t new_size);
void os_unmap(void *start, size_t size);

/* Gives back the whole pages within a range, which then read as zero. False if the kernel refuses,
 * as it does for locked memory. */
bool os_release(void *start, size_t size);

/* Only a hint. */
void os_set_huge_pages(void *start, size_t size, bool wanted);

/* How much of a range has been touched; 0 if the system will not say. */
size_t os_touched_bytes(const void *start, size_t size);

/* Copies whole, aligned words from memory that may be freed or unmapped. False if some of them
 * cannot be read. It costs system calls. */
bool os_peek(void *to, const void *from, size_t size);

/* The same, but also false where the system has no way that is safe while the program runs. */
bool os_peek_strictly(void *to, const void *from, size_t size);

/* ---- Arenas: long ranges of addresses in which arrays grow in place ----
 *
 * Even an inaccessible mapping counts against a limit on address space that is set later. So an
 * arena is, where possible, just a place that the system is unlikely to give to anybody else.
 * Somebody may still map memory there, so only committed parts may be touched or advised. */

struct arena {
    char *start; /* aligned to a huge page; NULL if there is none */
    size_t size;
    bool reserved; /* all of it is mapped, if inaccessible */
};

/* Maps one page, which tells other arenas that the place is taken, even those of another copy of
 * Loam. All must ask for the same size. Fails where the system does not map where it is asked to,
 * as under ThreadSanitizer and Valgrind, or with short addresses. */
bool arena_claim(struct arena *arena, size_t size);

/* The second best: maps all of it. */
bool arena_reserve(struct arena *arena, size_t size);

/* Makes whole pages usable, and zero. Fails if the system refuses, or something is in the way. */
bool arena_commit(const struct arena *arena, char *start, size_t size, bool executable);
void arena_decommit(const struct arena *arena, char *start, size_t size);

/* Nothing is committed any more. */
void arena_close(struct arena *arena);

/* ---- The record of written pages ----
 *
 * A page counts as written unless it was protected and has not been written since; one that is
 * untouched or released, and so zero, may count either way. Writes by the kernel count. Every
 * failure errs towards "written". The contents of struct write_record are the port's own. */

/* Starts a record, which is zeroed or closed, for a mapped range. Returns false where the kernel
 * refuses. */
bool os_record_open(struct write_record *record, char *start, size_t size);
void os_record_close(struct write_record *record);

/* In a forked child, drops the descriptors that name the parent. */
void os_record_after_fork(struct write_record *record);

/* Reports the written parts of the first `size` bytes, perhaps more than once. The range may have
 * grown since the last call. If the program has closed the descriptors, or after a fork, it opens
 * new ones and reports everything. It returns false if it could not.
 *
 * The kernel and devices write to pinned pages, such as io_uring's fixed buffers, and leave no
 * record. So everything is reported while the process may have any, and once more after that. */
bool os_each_written(struct write_record *record, size_t size,
                     void (*report)(void *arg, char *start, char *end), void *arg);

/* Forgets the writes so far to whole pages. The world is stopped. */
void os_protect(struct write_record *record, char *start, char *end);

/* A record that is zeroed may instead be given memory of the program's, in whole pages. That may be
 * unmapped or replaced at any time, and a system may always refuse.
 *
 * This comes before the next two in each stop. It returns false if a write since the last call may
 * have left no record. */
bool os_record_is_reliable(struct write_record *record);

/* Refuses memory that is shared, or is in any other record. A file can change under its mapping, so
 * that is refused too, unless it is the code's own. */
bool os_record_add(struct write_record *record, struct extent pages, bool is_static);

/* Protects the written pages, and then reports them. It returns false if they may not be all,
 * and then the range has to be added again. */
bool os_take_written(struct write_record *record, struct extent pages, range_fn *report, void *arg);

/* ---- Limits. Each may change while the process runs. One that is unknown is no limit. ---- */

/* In bytes, or SIZE_MAX. */
struct memory_limits {
    size_t soft; /* beyond this the process is throttled, or swapped out */
    size_t hard; /* beyond this it is killed */
};

/* Physical memory plus swap. */
size_t os_machine_memory(void);

/* What the process has resident, or 0. */
size_t os_process_memory(void);

/* The tightest limits of the process's cgroup (v1 or v2) and its ancestors, by the /proc and /sys
 * that lie under the directory `root`. False if there is no memory or descriptor to find out with.
 */
bool os_cgroup_memory(const char *root, struct memory_limits *limits);

/* The most that the process can use without being killed. */
static inline size_t os_memory_allowed(void) {
    struct memory_limits cgroup = {SIZE_MAX, SIZE_MAX};
    size_t machine = os_machine_memory();
    return os_cgroup_memory("", &cgroup) && cgroup.hard < machine ? cgroup.hard : machine;
}

/* What RLIMIT_AS still lets the process map, or SIZE_MAX. */
size_t os_address_space_left(void);

/* The same for RLIMIT_DATA, which counts writable mappings even if they are never touched. */
size_t os_data_left(void);

/* How many threads can run at once, by affinity and by the cgroup's CPU quota. At least 1. */
unsigned os_processor_count(void);

/* How many files the process may have open, and whether more than `count` seem to be. The second is
 * one quick system call. */
size_t os_file_limit(void);
bool os_open_files_exceed(size_t count);

/* ---- Time and waiting. All are signal-safe, and keep errno. ---- */

/* Nanoseconds on a clock that never goes back. */
uint64_t os_now(void);

/* The processor time that the calling thread has had. It costs a system call. */
uint64_t os_thread_time(void);

/* Sleeps while *word is `expected`, for at most `timeout` nanoseconds or NEVER. May return early.
 */
void os_wait(uint32_t *word, uint32_t expected, uint64_t timeout);
void os_wake(uint32_t *word, int threads);

/* Offers the processor to another thread. */
void os_yield(void);

/* ---- The program's threads ---- */

/* The numbers that the system's tools show. A thread's is never 0. */
int os_process_id(void);
int os_thread_id(void);
int os_main_thread_id(void); /* or 0 if that is not known */

/* The process that forked this one, until that ends; 0 if it is not known. */
int os_parent_id(void);

/* The calling thread as the program and libgc's interface name it. Compare these with ==. */
os_thread_ref os_current_thread(void);

/* Whether the program started on the calling thread. A fork does not change the answer. The first
 * call is like that of os_tls_self(). */
bool os_is_initial_thread(void);

/* Whether a stopped thread is leaving frames without returning from them, as it exits or is
 * cancelled. Always false where those frames stay intact until its keys' destructors have run. */
bool os_is_exiting(os_thread_ref thread);

/* Has fork() call these, if there is such a thing. False for want of memory. */
bool os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Has `fn` called if the system kills all other threads, wherever they are, before it runs Loam's
 * exit handlers. */
void os_on_others_killed(void (*fn)(void));

/* Runs `fn` in the first call with a zeroed flag. Other calls wait until it has returned. */
void os_once(os_once_flag *flag, void (*fn)(void));

/* A key has a value for each thread, at first NULL. When a thread exits, `destroy` gets any other
 * value. If it sets one again it is called again, for up to OS_KEY_ROUNDS rounds, of which there
 * are at least two. Setting may use malloc. A variable that is declared OS_THREAD_LOCAL is quicker,
 * and can be used in os_interrupt()'s `answer`, but there is room for only a few words of those. */
bool os_make_key(os_key *key, void (*destroy)(void *));
void *os_key_value(os_key key);
bool os_set_key(os_key key, const void *value);

/* Between these, which nest, the calling thread is not cancelled. */
int os_defer_cancel(void);
void os_restore_cancel(int previous);

/* Returns fn(arg). If the thread exits or is cancelled in it, runs cleanup(cleanup_arg) before any
 * cleanup that the program set up earlier. */
void *os_call_with_cleanup(void *(*fn)(void *), void *arg, void (*cleanup)(void *),
                           void *cleanup_arg);

/* ---- Loam's own threads ---- */

/* Set by the threads that mark, where a program's callbacks may run with no heap lock held. */
extern OS_THREAD_LOCAL __attribute__((visibility("hidden"))) bool on_marking_thread;

struct os_thread {
    os_thread_ref handle;
    int id;
    void (*fn)(void *);
    void *arg;
    bool declined; /* it was not started, but a later try may succeed */
};

/* Starts a thread that receives no signals. `thread` must last until it is joined. Uses malloc. It
 * declines rather than wait for a callback of the loader, which may be waiting for the caller. */
bool os_start_thread(struct os_thread *thread, const char *name, void (*fn)(void *), void *arg);

/* Returns once the system no longer counts the thread as part of the process. */
void os_join_thread(struct os_thread *thread);

/* In a forked child, where none of those threads exists. */
void os_threads_after_fork(void);

/* Whether every thread has ended but those that os_start_thread() made. False if it cannot tell. */
bool os_program_has_ended(void);

/* For such a thread that needs no files. While a process's descriptor table is shared, each of its
 * system calls on a file takes extra locks. */
void os_drop_descriptors(void);

/* ---- Interrupting a thread that does not stop by itself ---- */

/* The signal that is used for this. It may be changed until the first thread attaches. None is used
 * to restart a thread, but libgc's interface reports OS_RESTART_SIGNAL. */
extern __attribute__((visibility("hidden"))) int stop_signal;

/* Runs on an interrupted thread, with the program's handlers and cancellation held off, and returns
 * whether a stop has asked for that thread. `context` has its registers. */
typedef bool os_answer_fn(const void *context);

/* Lets the calling thread be interrupted. Every call passes the same `answer`. Takes a lock. */
void os_accept_interrupts(os_answer_fn *answer);

/* Asks a thread to answer, and does not wait. It is asked again until it has stopped, so a request
 * may be lost. */
enum interrupt_outcome { INTERRUPT_SENT, INTERRUPT_REFUSED, THREAD_IS_GONE };
enum interrupt_outcome os_interrupt(int thread_id);

/* Where OS_SUSPENDS is 1 nothing can make a thread answer, and it is suspended from outside
 * instead. With INTERRUPT_SENT it has stopped, and `suspension` is a context like that of `answer`.
 * Only one thread at a time may suspend others, or two could suspend each other: the turn is taken
 * and given up with the last two calls, which nest. A thread may stay suspended after the turn. */
enum interrupt_outcome os_suspend(int thread_id, struct os_suspension *suspension);
void os_resume(struct os_suspension *suspension);
void os_begin_suspending(void);
void os_end_suspending(void);

/* Keeps interrupts from the calling thread, and returns whether it took them before; and ends that.
 */
bool os_hold_interrupts(void);
void os_allow_interrupts(void);

/* Whether one has come that is being kept from the calling thread. */
bool os_interrupt_is_pending(void);

/* Calls `fn` with the program's signal handlers held off, but for those of faults and of the
 * signals that end a process. */
void os_call_quietly(void *(*fn)(void *), void *arg);

/* Each writes a string for a message: a thread's name, or "", and why it has not answered. */
void os_thread_name(int thread_id, char *text, size_t size);
void os_explain_silence(int thread_id, char *text, size_t size);

/* Given `answer`'s context: the lowest address that the interrupted code may be using, or NULL
 * unless its registers and its stack are known to be all that it needs. With NULL, the registers
 * are on the stack above `answer`'s frame. An address is below the stack pointer, so that it lies
 * inside a stack that is still empty. */
char *os_interrupted_stack(const void *context);

/* Reports the registers in such a context. The gaps between them hold whatever was there before. */
void os_each_register_range(const void *context, range_fn *report, void *arg);

/* ---- Signals that ask for a snapshot. Their numbers are below OS_SIGNAL_LIMIT. ---- */

/* Those that have names, in lower case and ending with NULL; and whether any other will do. */
extern const char *const os_signal_names[];
extern const unsigned os_signal_numbers[];
bool os_is_spare_signal(uint64_t number);

/* `handler` may run on any thread, and does only what is signal-safe. */
void os_on_signal(int number, void (*handler)(int number));

/* Lets the calling thread take the signal. */
void os_allow_signal(int number);

/* ---- Stacks. They grow downwards. ---- */

/* The stack that the system gave the calling thread, whichever it runs on now. For the main thread
 * `low` is as far as it may grow, and no file is read. May use malloc, and calls os_tls_self(). */
bool os_own_stack(struct extent *stack);

/* The lowest address of a thread's own stack that may hold data; all from there to `high` is
 * readable. It is below `low` if the main thread has raised its limit and used it. Takes no lock.
 */
char *os_stack_low_water(struct extent stack);

/* The calling thread's signal stack if it is running on it, or an empty extent. Signal-safe. */
struct extent os_active_signal_stack(void);

/* For a stack that nobody declared, whose top may be `guess`: reports all that may be frames, from
 * `in_use` up. That leaves out blank pages, and ends at one that cannot be read or is Loam's. Takes
 * no lock. */
void os_each_used_range(char *in_use, char *guess, range_fn *report, void *arg);

/* A place where a stack begins inside the memory that was searched. */
struct stack_base {
    char *at;          /* NULL if there is none */
    char *interrupted; /* for a signal stack, the lowest address in use on the stack before it */
};

/* Prepares the functions below. It is not for a stop or a signal handler. */
void os_learn_frames(void);

/* The first base in `range` of any makecontext() coroutine, or of a signal stack that holds
 * `in_use` and starts no lower than `floor`. It may be left over from one that has ended. */
struct stack_base os_find_stack_base(struct extent range, const char *floor, const char *in_use);

/* Whether a call leaves its return address in a register. A coroutine's base is then found where
 * its first function puts that: perhaps below its variables, and perhaps in the register still.
 * Otherwise makecontext() puts it no further below the top than a word, a link and their padding.
 */
#ifdef __x86_64__
enum { OS_HAS_LINK_REGISTER = false, OS_BASE_BELOW_TOP = 3 * sizeof(void *) };
#else
enum { OS_HAS_LINK_REGISTER = true, OS_BASE_BELOW_TOP = 0 };
#endif

/* Whether the caller is known to be inside no call that has `variable`, which lies above it, in its
 * frame, and returns to `return_address`. False if a frame on the way there cannot be unwound. It
 * may take the loader's lock. */
bool os_frame_is_gone(const volatile void *variable, const void *return_address);

/* ---- Clearing the stack below the caller, before Loam's frames are laid there ----
 *
 * A frame has slots that nothing writes, and they keep the words of whatever frame was there
 * before. So every call that can end in the thread's stack being scanned begins with one of these.
 * Made as a function's last act, it replaces that function's frame too. */

/* Calls `fn` with up to four pointers or integers, each at least as wide as its parameter, and
 * returns what it does as a word. The first clears enough for the way into a collection, and the
 * second for a frame or two. */
#ifndef CALL_WIPED /* a port may have its own */
#define CALL_WIPED(fn, ...) os_call_wiped((void (*)(void))(fn), __VA_ARGS__)
#define CALL_LIGHTLY_WIPED(fn, ...) os_call_lightly_wiped((void (*)(void))(fn), __VA_ARGS__)

#pragma GCC visibility push(hidden)
uintptr_t os_call_wiped(void (*fn)(void), ...);
uintptr_t os_call_lightly_wiped(void (*fn)(void), ...);
#pragma GCC visibility pop
#endif

/* For after the program's own code has run, inside such a call. */
void os_wipe_stack(void);

/* ---- Static and thread-local data ---- */

struct segment {
    char *start, *end;
    const char *object; /* the file that it was loaded from; "" for the program */
    bool of_library;    /* which may be unloaded, and its name with it */
    bool ignored;       /* for the caller to set */
};

struct tls_module {
    size_t id, size;
    ptrdiff_t offset; /* from os_tls_self() to the block, in the thread that listed it; or 0 */
};

/* What is loaded now. Start it zeroed, and reuse it. */
struct segments {
    struct vec data; /* struct segment: writable, less what is read-only after relocation */
    struct vec tls;  /* struct tls_module */
    unsigned long long loads, unloads; /* the loader's counts when the lists were made */
    size_t objects;                    /* how many they cover */
    size_t isolated;                   /* how many objects were in dlmopen() namespaces */
};

/* Makes room for the lists of most programs, so that a collection needs no memory to begin. */
bool os_reserve_segments(struct segments *segments);

/* Brings `segments` up to date, then runs `fn` while nothing that they list can be unmapped. This
 * takes the loader's lock, so it is called before the world stops. It does not wait for an owner
 * that has set `*lent`, and so is waiting for the caller. Returns false, without running `fn`, if
 * there is no memory for the lists. */
bool os_hold_segments(struct segments *segments, const bool *lent, void (*fn)(void *), void *arg);

/* In that `fn`, once the world has stopped: whether a library has been loaded since the lists were
 * made. Always false where the loader's lock is held throughout. */
bool os_segments_are_stale(const struct segments *segments);

void os_free_segments(struct segments *segments);

/* Whether the caller has the lock that os_hold_segments() takes, as in a callback of the loader. */
bool os_caller_holds_loader(void);

/* Names the calling thread's storage. The first call in a process may use malloc, and wait for a
 * library that is being loaded. */
void *os_tls_self(void);

/* Reports every range of per-thread data of `thread`: static TLS, the TLS of libraries loaded
 * later, and the values of keys. A range may be a copy that lasts only for the call. The thread is
 * the caller, or running in a blocking region, or stopped at any instruction with its registers and
 * latest frames in `frames`. Takes no lock. */
void os_each_tls_range(void *thread, struct extent frames, const struct segments *segments,
                       range_fn *report, void *arg);

/* ---- Names for addresses, even those that are not exported. None of this is for a stop. ---- */

struct symbols {
    struct vec modules;
    bool has_mapped_files;
    uintptr_t gap_low, gap_high; /* the last range that was found to be in no module */
};

struct place {
    const char *module; /* the last part of its file's name; NULL if the address is in none */
    const char *symbol; /* NULL if the file names nothing there */
    size_t offset;      /* within the symbol, or else as addr2line takes it */
};

/* Notes what is loaded, in a zeroed `symbols`. Takes the loader's lock. */
void os_list_modules(struct symbols *symbols);

/* The names last until os_free_symbols(). */
struct place os_place_of(struct symbols *symbols, const void *address);

void os_free_symbols(struct symbols *symbols);

/* The return addresses of the calling thread, innermost first, and how many. A few at the start are
 * in Loam. It may find none. */
int os_backtrace(void **frames, int most);

/* Whether an address is in the code of the file that Loam is linked into. */
bool os_is_own_code(const void *address);

/* ---- Files ----
 *
 * Names are as the user typed them. A failure is -1 or false, with errno. These may be cancellation
 * points. */

enum file_mode {
    FILE_KEPT,     /* made if need be, and otherwise left as it is */
    FILE_NEW,      /* EEXIST if there is one */
    FILE_EMPTIED,  /* made if need be; the only mode that does not append */
    FILE_LOG,      /* like the first, but it need not be readable */
    FILE_AGAIN,    /* one that was open before; never waits for whatever has its name now */
    FILE_EXISTING, /* and not through a symbolic link */
};

/* A descriptor for writing, which other programs do not inherit. */
int os_open_output(const char *name, enum file_mode mode);
bool os_write(int file, const void *bytes, size_t count);
bool os_close_output(int file);

/* Two descriptors with the same identity name the same file. */
struct file_identity {
    uint64_t device, number;
};

bool os_identify_file(int file, struct file_identity *identity);

/* What `print` writes, as a string for free(); or NULL. */
char *os_printed_text(void (*print)(FILE *out, void *arg), void *arg);

/* Locks a file and empties it. Returns 0, ESPIPE unless it is a regular file, or another errno.
 * EEXIST means that it is locked already, or has contents that are to be kept: those written since
 * this process began, or with `keep_old` any. */
int os_claim_file(int file, bool keep_old);

/* Keeps that lock until the process ends, whatever happens to the descriptor. */
void os_keep_claim(int file);

/* Claims the name of a file that need not exist, until the process ends. `hash` is of its last
 * part. False only if it is known to be another's. `path` is absolute, and is left as it was. */
bool os_claim_name(char *path, uint64_t hash);

/* Removes a regular file, but not a symbolic link to it. Keeps errno. Uses malloc. */
void os_remove_file(const char *name);

/* Gives a descriptor a number out of the way of those that programs choose. */
int os_move_aside(int file);

/* Puts the working directory before a relative name. */
bool os_absolute_path(const char *name, char *path, size_t size);
bool os_can_write_here(void);

/* What follows the last separator. */
const char *os_base_name(const char *path);

/* The last part of the name that the program was started by. */
const char *os_program_name(void);

/* Writes up to seven strings and a line end to standard error, in one piece. */
__attribute__((sentinel)) void os_print_line(const char *first, ...);

/* Describes an errno, in English. */
const char *os_error_text(int error);

/* A variable of the environment; NULL in a process that has more rights than its user. */
const char *os_environment(const char *name);

/* Gives `visit` each line of a file, less its line end, until it returns false. A line is cut
 * short at SMALLEST_PAGE - 1 bytes, or at 511 for want of memory. A file that cannot be read has
 * none. It is no cancellation point. */
void os_each_line(const char *path, bool (*visit)(void *arg, char *line), void *arg);

/* ---- AddressSanitizer, LeakSanitizer and Valgrind's Memcheck ----
 *
 * Without the tool, each call does nothing. Hot paths test a copy of os_checker() first. */

enum checker { NO_CHECKER, ADDRESS_SANITIZER, MEMCHECK };

/* Which tool watches this process's use of memory. */
enum checker os_checker(void);

/* Whether a sanitizer's own code lies in a range. */
bool os_is_sanitizer(uintptr_t start, size_t size);

/* Have any use of a range reported, and allow it again. Both ends are multiples of a word. */
void os_forbid(const void *start, size_t size);
void os_allow(const void *start, size_t size);

/* The same word, which Memcheck takes for initialised whatever it was read from. */
__attribute__((cold)) uintptr_t os_initialised(uintptr_t word);

/* Between these, which nest, Memcheck reports nothing of the calling thread. */
void os_mute_checker(void);
void os_unmute_checker(void);

/* Whatever a range of Loam's own memory refers to is no leak. These take LeakSanitizer's lock, so
 * they are not for a stop. */
void os_add_leak_roots(const void *start, size_t size);
void os_remove_leak_roots(const void *start, size_t size);

/* The same for one allocation, or any other pointer, that only Loam's tables may hold. */
void os_excuse_leak(const void *memory);

/* Where AddressSanitizer keeps the running code's variables instead of on its stack; or NULL. */
void *os_fake_stack(void);

/* If `address` is in a live frame of the fake stack, gives that frame and returns where the real
 * stack ended when it was made. Otherwise returns NULL. */
char *os_fake_frame(void *fake_stack, const void *address, struct extent *frame);
