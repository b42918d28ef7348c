// Debian's libgccpp and libgc's C++ headers, on top of the drop-in.
#include <gc/gc_allocator.h>
#include <gc/gc_cpp.h>

#include <cstdio>
#include <vector>

namespace {

constexpr int count = 1000;
int destroyed;

struct node : gc_cleanup {
    explicit node(int number) : id(number) {}
    ~node() override {
        destroyed++;
    }
    int id;
};

bool check(bool holds, const char *what) {
    if (!holds) std::printf("wrong: %s\n", what);
    return holds;
}

} // namespace

int main() { // NOLINT(bugprone-exception-escape): an exception fails the test
    GC_INIT();
    // libgccpp's plain `new` makes an uncollectable object, which is a root.
    auto *kept = new std::vector<node *, gc_allocator<node *>>;
    for (int i = 0; i < 2 * count; i++) {
        node *made = new node(i);
        if (i % 2) kept->push_back(made);
    }
    GC_gcollect();
    bool right = check(GC_base(kept) == kept, "new does not use the heap");
    right &= check(destroyed > count * 9 / 10 && destroyed <= count, "the dead were not destroyed");
    for (int i = 0; i < count; i++) right &= check(kept->at(i)->id == 2 * i + 1, "a node was lost");
    delete kept;
    return right ? 0 : 1;
}
