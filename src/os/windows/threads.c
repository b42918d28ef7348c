/* The program's threads, Loam's own, and the console's signals. */
#include "os/windows/win32.h"

#include <errno.h>
#include <signal.h>
#include <sys/queue.h>
#include <tlhelp32.h>

enum { STACK_SIZE = 1 << 20, NAME_SIZE = 32 };

/* Long enough for a thread to begin, unless a DllMain() is waiting for the caller. */
#define MOST_TIME_TO_BEGIN (1000 * MILLISECOND)

OS_THREAD_LOCAL bool on_marking_thread;

/* Since Windows 10. */
static HRESULT(WINAPI *set_description)(HANDLE thread, const wchar_t *name);
static HRESULT(WINAPI *get_description)(HANDLE thread, wchar_t **name);

static DWORD first_thread;

/* A DLL that is loaded later cannot tell which thread was first, and takes the one that loads it.
 */
void threads_start(void) {
    HMODULE kernel = GetModuleHandleW(L"kernelbase.dll");
    set_description = (void *)GetProcAddress(kernel, "SetThreadDescription");
    get_description = (void *)GetProcAddress(kernel, "GetThreadDescription");
    first_thread = GetCurrentThreadId();
}

int os_process_id(void) {
    return (int)GetCurrentProcessId();
}

/* No process is forked. */
int os_parent_id(void) {
    return 0;
}

int os_thread_id(void) {
    return (int)GetCurrentThreadId();
}

int os_main_thread_id(void) {
    port_start();
    return (int)first_thread;
}

os_thread_ref os_current_thread(void) {
    return GetCurrentThreadId();
}

bool os_is_initial_thread(void) {
    return os_thread_id() == os_main_thread_id();
}

/* The name comes from the process's heap, whose lock a stopped thread may have. */
void os_thread_name(int thread_id, char *text, size_t size) {
    wchar_t *name;
    *text = '\0';
    if (!get_description || caller_is_suspending()) return;
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)thread_id);
    if (!thread) return;
    if (SUCCEEDED(get_description(thread, &name))) {
        int length = (int)min_size(wcslen(name), size - 1);
        while (length && !to_utf8(name, length, text, size)) length--;
        LocalFree(name);
    }
    CloseHandle(thread);
}

/* ---- What Windows does not have: fork, cancellation, and unwinding as a thread exits ---- */

bool os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
    return true;
}

void os_threads_after_fork(void) {}

void os_drop_descriptors(void) {}

bool os_is_exiting(os_thread_ref thread) {
    (void)thread;
    return false;
}

int os_defer_cancel(void) {
    return 0;
}

void os_restore_cancel(int previous) {
    (void)previous;
}

void *os_call_with_cleanup(void *(*fn)(void *), void *arg, void (*cleanup)(void *),
                           void *cleanup_arg) {
    (void)cleanup, (void)cleanup_arg;
    return fn(arg);
}

/* ---- Loam's own threads ----
 *
 * A thread needs the loader's lock to begin and to end, and a thread that has that lock may be the
 * joiner, or be waiting for it. So joining waits only for the function, and calls it if the thread
 * cannot. */

enum { NOT_BEGUN, BEGUN, RETURNED };

struct launch {
    struct os_thread *thread;
    uint32_t state; /* futex; publishes what the function did */
    uint32_t owners;
    LIST_ENTRY(launch) link;
};

static struct lock launches_lock;
static LIST_HEAD(, launch) launches;
static unsigned own_thread_count; /* only a hint */

static void disown(struct launch *launch) {
    /* Pairs with the other owner's. */
    if (__atomic_sub_fetch(&launch->owners, 1, __ATOMIC_ACQ_REL) == 0)
        HeapFree(GetProcessHeap(), 0, launch);
}

static void run_unless_begun(struct launch *launch) {
    if (!__atomic_compare_exchange_n(&launch->state, &(uint32_t){NOT_BEGUN}, BEGUN, false,
                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return;
    bool was_marking = on_marking_thread;
    launch->thread->fn(launch->thread->arg);
    on_marking_thread = was_marking;
    __atomic_store_n(&launch->state, RETURNED, __ATOMIC_RELEASE); /* pairs with os_join_thread() */
    os_wake(&launch->state, 1);
}

static DWORD WINAPI run_thread(void *launch) {
    errno = 0; /* its first use calls malloc(), which should not be in the middle of a stop */
    __atomic_fetch_add(&own_thread_count, 1, __ATOMIC_RELAXED);
    run_unless_begun(launch);
    __atomic_fetch_sub(&own_thread_count, 1, __ATOMIC_RELAXED);
    disown(launch);
    return 0;
}

bool is_own_thread(void) {
    enum { START_ADDRESS = 9 }; /* ThreadQuerySetWin32StartAddress */
    LPTHREAD_START_ROUTINE start = NULL;
    NtQueryInformationThread(GetCurrentThread(), (THREADINFOCLASS)START_ADDRESS, &start,
                             sizeof start, NULL);
    return start == run_thread;
}

bool os_start_thread(struct os_thread *thread, const char *name, void (*fn)(void *), void *arg) {
    wchar_t wide[NAME_SIZE];
    struct launch *launch = HeapAlloc(GetProcessHeap(), 0, sizeof *launch);
    if (!launch) return false;
    *thread = (struct os_thread){.fn = fn, .arg = arg};
    *launch = (struct launch){.thread = thread, .owners = 2};
    HANDLE handle = CreateThread(NULL, STACK_SIZE, run_thread, launch,
                                 STACK_SIZE_PARAM_IS_A_RESERVATION, &thread->handle);
    if (!handle) {
        HeapFree(GetProcessHeap(), 0, launch);
        return false;
    }
    thread->id = (int)thread->handle;
    if (set_description && MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, NAME_SIZE))
        set_description(handle, wide);
    CloseHandle(handle);
    lock_acquire(&launches_lock);
    LIST_INSERT_HEAD(&launches, launch, link);
    lock_release(&launches_lock);
    return true;
}

void os_join_thread(struct os_thread *thread) {
    struct launch *launch;
    lock_acquire(&launches_lock);
    LIST_FOREACH (launch, &launches, link)
        if (launch->thread == thread) break;
    if (launch) LIST_REMOVE(launch, link);
    lock_release(&launches_lock);
    if (!launch) return;
    uint64_t end = os_now() + MOST_TIME_TO_BEGIN;
    /* Pairs with run_unless_begun(). */
    for (uint32_t state; (state = __atomic_load_n(&launch->state, __ATOMIC_ACQUIRE)) != RETURNED;) {
        if (state == NOT_BEGUN && (loader_is_calling() || os_now() > end))
            run_unless_begun(launch);
        else
            os_wait(&launch->state, state, state == NOT_BEGUN ? MILLISECOND : NEVER);
    }
    disown(launch);
}

bool os_program_has_ended(void) {
    unsigned own = PEEK(own_thread_count), all = 0;
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (list == INVALID_HANDLE_VALUE) return false;
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL more = Thread32First(list, &entry); more; more = Thread32Next(list, &entry))
        all += entry.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(list);
    return all == own && own == PEEK(own_thread_count);
}

/* ---- Signals: Ctrl+C and Ctrl+Break, which the system delivers on a new thread ---- */

const char *const os_signal_names[] = {"int", "break", NULL};
const unsigned os_signal_numbers[] = {SIGINT, SIGBREAK};

static void (*handlers[OS_SIGNAL_LIMIT])(int number); /* each is stored alone, and only called */

bool os_is_spare_signal(uint64_t number) {
    (void)number;
    return false;
}

static BOOL WINAPI on_console_event(DWORD event) {
    int number = event == CTRL_C_EVENT ? SIGINT : event == CTRL_BREAK_EVENT ? SIGBREAK : 0;
    void (*handler)(int) = PEEK(handlers[number]);
    if (handler) handler(number);
    return handler != NULL;
}

static void listen_to_console(void) {
    SetConsoleCtrlHandler(on_console_event, TRUE);
}

void os_on_signal(int number, void (*handler)(int number)) {
    static os_once_flag once;
    POKE(handlers[number], handler);
    os_once(&once, listen_to_console);
}

void os_allow_signal(int number) {
    (void)number;
}
