// libgccpp and the C++ headers on top of the drop-in: once with Debian's, and once with Loam's.
#include <gc/gc_allocator.h>
#include <gc/gc_cpp.h>

#include <cstdio>
#include <list>
#include <map>
#include <vector>

extern "C" int GC_get_kind_and_size(const void *object, size_t *size);

namespace {

constexpr int count = 1000;
int destroyed, cleaned;
bool right = true;

enum kind { atomic, normal, uncollectable };

// Its gc_cleanup is not at its start.
struct first_base {
    virtual ~first_base() = default;
    long filler = 0;
};

struct node : first_base, gc_cleanup {
    explicit node(int number) : id(number) {}
    ~node() override {
        destroyed++;
    }
    int id;
};

struct plain : gc {
    long value;
};

void check(bool holds, const char *what) {
    if (!holds) std::printf("wrong: %s\n", what);
    right &= holds;
}

bool has_kind(const void *object, kind wanted) {
    return GC_get_kind_and_size(GC_base(const_cast<void *>(object)), nullptr) == wanted;
}

void check_destructors() {
    // libgccpp's plain `new` makes an uncollectable object, which is a root.
    auto *kept = new std::vector<node *, gc_allocator<node *>>;
    for (int i = 0; i < 2 * count; i++) {
        node *made = new node(i);
        if (i % 2) kept->push_back(made);
    }
    GC_gcollect();
    check(has_kind(kept, uncollectable), "new does not use the heap");
    check(destroyed > count * 9 / 10 && destroyed <= count, "the dead were not destroyed");
    for (int i = 0; i < count; i++) check(kept->at(i)->id == 2 * i + 1, "a node was lost");
    for (node *each : *kept) delete each;
    delete kept;
    GC_gcollect();
    check(destroyed <= 2 * count, "a deleted node was destroyed again");
}

void clean(void *, void *total) {
    ++*static_cast<int *>(total);
}

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): they are collected
void check_placements() {
    check(has_kind(new plain, normal) && has_kind(new plain[3], normal), "a gc");
    check(has_kind(new (NoGC) plain, uncollectable), "a gc with NoGC");
    check(has_kind(new (PointerFreeGC) plain[3], atomic), "a gc with PointerFreeGC");
    check(has_kind(new (UseGC) long, normal) && has_kind(new (GC) long[3], normal), "UseGC");
    check(has_kind(new (PointerFreeGC) long, atomic), "PointerFreeGC");
    check(has_kind(new (NoGC) long, uncollectable), "NoGC");
    for (int i = 0; i < count; i++) new (UseGC, clean, &cleaned) long;
    GC_gcollect();
    check(cleaned > count * 9 / 10, "the clean-up function");
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

void check_allocators() {
    std::vector<double, gc_allocator<double>> numbers(9);
    std::vector<void *, gc_allocator_ignore_off_page<void *>> pointers(9);
    std::list<int, traceable_allocator<int>> list(9);
    std::map<int, int, std::less<>, gc_allocator<std::pair<const int, int>>> map{{1, 2}};
    check(has_kind(numbers.data(), atomic), "numbers are scanned");
    check(has_kind(pointers.data(), normal), "pointers are not scanned");
    check(has_kind(&list.front(), uncollectable), "a traceable list is no root");
    check(has_kind(&map[1], normal), "a map's nodes are not scanned");
    check(gc_allocator<int>() == gc_allocator<long>(), "allocators differ");
}

template <class Make> void check_throws(Make make, const char *what) {
    try {
        // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it throws, or the test fails
        check(!make(size_t{1} << 60), what);
        check(false, what);
    } catch (const std::bad_alloc &) {
    }
}

} // namespace

int main() { // NOLINT(bugprone-exception-escape): an exception fails the test
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    check_destructors();
    check_placements();
    check_allocators();
    check_throws([](size_t size) { return operator new(size); }, "new without memory");
    check_throws([](size_t size) { return operator new(size, UseGC); }, "UseGC without memory");
    check_throws([](size_t size) { return gc_allocator<char>().allocate(size); }, "an allocator");
    return right ? 0 : 1;
}
