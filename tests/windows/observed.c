/* A program on the DLL that leaks, and exits with its heap alive and a thread waiting in it. */
#include <windows.h>

#include <loam/loam.h>

typedef struct order {
    struct order *next;
    void *note;
} order;

order *orders;
static HANDLE attached;

__attribute__((noinline)) static bool take_order(loam_thread *self, loam_kind kind) {
    order *taken = loam_alloc(self, kind, sizeof *taken);
    if (!taken) return false;
    taken->next = orders;
    orders = taken;
    taken->note = loam_alloc(self, LOAM_BYTES, 64);
    return true;
}

static void *sleep_for_good(void *unused) {
    SetEvent(attached);
    Sleep(INFINITE);
    return unused;
}

static DWORD WINAPI linger(void *heap) {
    loam_blocking(loam_attach(heap), sleep_for_good, NULL);
    return 0;
}

int main(void) {
    loam_heap *heap = loam_heap_create("");
    loam_thread *self = heap ? loam_attach(heap) : NULL;
    attached = CreateEventW(NULL, FALSE, FALSE, NULL);
    if (!self || !CreateThread(NULL, 0, linger, heap, 0, NULL)) return 1;
    WaitForSingleObject(attached, INFINITE);
    loam_kind kind = LOAM_KIND(heap, 0, order, next, note);
    for (int i = 0; i < 10000; i++)
        if (!take_order(self, kind)) return 1;
    loam_collect(self, LOAM_FULL);
    return 0;
}
