// The C++ interface, under every collector.
#include <loam/loam.hpp>

#include <array>
#include <map>
#include <thread>

extern "C" {
#include "support/harness.h"
}

namespace {

std::string options(const fixture *f, const char *more) {
    return std::string("collector=") + f->collector + (THREAD_SANITIZER ? ",signals=off," : ",") +
           more;
}

std::string exact(const fixture *f, const char *more = "") {
    return options(f, "stacks=off,statics=off,verify,") + more;
}

loam_stats stats_of(const loam::heap &heap) {
    loam_stats stats;
    loam_get_stats(heap.get(), &stats, sizeof stats);
    return stats;
}

uint64_t survivors(const loam::heap &heap) {
    loam::collect();
    loam::collect();
    return stats_of(heap).live_objects;
}

void collect_every_way() {
    for (loam_collection what : {LOAM_MINOR, LOAM_MINOR, LOAM_FULL, LOAM_RELEASE})
        loam::collect(what);
}

struct Node {
    long value;
    loam::member<Node> left, right;
    using loam_fields = loam::movable_fields<Node, &Node::left, &Node::right>;
};

static_assert(sizeof(Node) == 3 * sizeof(void *));
static_assert(loam::detail::is_plain_aggregate<Node, int, Node *, loam::local<Node>>());

Node *tree(int depth) {
    if (!depth) return loam::make<Node>(1);
    loam::local<Node> left = tree(depth - 1), right = tree(depth - 1);
    return loam::make<Node>(1, left, right);
}

long sum(const Node *node) {
    return node ? node->value + sum(node->left) + sum(node->right) : 0;
}

void objects_move_and_members_follow(fixture *f) {
    loam::heap heap(exact(f, "stress=5").c_str());
    loam::local<Node> kept = tree(6);
    assert_int_equal(sum(kept), 127);
    assert_true(stats_of(heap).moved_bytes > 0);
}

// `verify` reports a store that skipped the barrier.
void each_way_to_write_a_member_runs_the_barrier(fixture *f) {
    loam::heap heap(exact(f, "pause=1ms").c_str());
    loam::local<Node> old = tree(2);
    collect_every_way();
    old->left->left = tree(1);
    loam::local<Node> young = tree(2);
    old->left->right = young;
    old->right->left = young->left;
    young = tree(1);
    *old->right->right = *young;
    young = nullptr;
    collect_every_way();
    assert_int_equal(sum(old), 3 + 3 + 7 + 3 + 3);
    old->left = nullptr;
    assert_int_equal(survivors(heap), 2 + 3 + 3);
}

// Its first member is old by the time that the second is made.
struct Pair {
    loam::member<Node> first, second;
    using loam_fields = loam::fields<Pair, &Pair::first, &Pair::second>;
    Pair() : first(tree(2)), second((collect_every_way(), tree(3))) {
        loam::collect(LOAM_MINOR);
    }
};

void a_constructor_may_allocate_and_collect(fixture *f) {
    loam::heap heap(exact(f, "pause=1ms").c_str());
    loam::local<Pair> pair = loam::make<Pair>();
    assert_int_equal(survivors(heap), 1 + 7 + 15);
    assert_int_equal(sum(pair->first) + sum(pair->second), 7 + 15);
}

// ---- Describing classes ----

struct Shape {
    loam::member<Node> outline;
    using loam_fields = loam::fields<Shape, &Shape::outline>;
    virtual long area() const {
        return 0;
    }
};

struct Label {
    uintptr_t number = 0;
    loam::member<Node> text;
    using loam_fields = loam::movable_fields<Label, &Label::text>;
};

class alignas(128) Widget : public Shape, public Label {
    loam::member<Node> corners_[2][2];
    Label tip_;

  public:
    using loam_fields = loam::fields<Widget, loam::base<Shape>, loam::base<Label>,
                                     &Widget::corners_, &Widget::tip_>;
    Widget() {
        outline = tree(0);
        text = tree(0);
        corners_[1][1] = tree(0);
        tip_.text = tree(0);
        number = reinterpret_cast<uintptr_t>(tree(0));
    }
    long area() const override {
        return sum(outline) + sum(text) + sum(corners_[1][1]) + sum(tip_.text);
    }
};

void bases_arrays_and_parts_are_exact(fixture *f) {
    loam::heap heap(exact(f).c_str());
    loam::local<Label> label = loam::make<Widget>(); // which points into it
    assert_int_equal(survivors(heap), 5);
    collect_every_way();
    auto *widget = static_cast<Widget *>(label.get());
    assert_int_equal(reinterpret_cast<uintptr_t>(widget) % alignof(Widget), 0);
    assert_int_equal(widget->area(), 4);
    loam::pin<Widget> pinned(widget);
    char *path = loam_why_alive(loam::self(), widget->outline);
    assert_mentions(path, "Widget");
    free(path);
}

// It has only its base's declaration, which does not name the new member.
struct Forgetful : Label {
    loam::member<Node> extra;
    Node *plain = nullptr;
};

void a_class_with_no_declaration_of_its_own_loses_nothing(fixture *f) {
    loam::heap heap(exact(f, "pause=1ms").c_str());
    loam::local<Forgetful> object = loam::make<Forgetful>();
    collect_every_way();
    object->extra = tree(1);
    object->plain = tree(1);
    collect_every_way();
    assert_int_equal(survivors(heap), 7);
    assert_int_equal(sum(object->extra) + sum(object->plain), 6);
}

// ---- Destructors and weak pointers ----

struct Resource {
    static inline int open;
    loam::member<Node> data;
    using loam_fields = loam::fields<Resource, &Resource::data>;

    explicit Resource(bool fails) : data(tree(1)) {
        if (fails) throw std::invalid_argument("as asked");
        open++;
    }
    ~Resource() {
        open -= static_cast<int>(sum(data) / 3);
    }
};

void a_destructor_runs_once_for_each_object_that_was_made(fixture *f) {
    {
        loam::heap heap(exact(f).c_str());
        loam::local<Resource> kept = loam::make<Resource>(false);
        int thrown = 0;
        for (int i = 0; i < 20; i++) {
            try {
                loam::make<Resource>(i % 2 != 0);
            } catch (const std::invalid_argument &) {
                thrown++;
            }
        }
        assert_true(thrown == 10 && Resource::open == 11);
        assert_int_equal(survivors(heap), 4);
        assert_int_equal(Resource::open, 1);
        assert_true(loam_pin(loam::self(), kept));
    }
    assert_int_equal(Resource::open, 0);
}

struct Cache {
    loam::weak<const Node> entries[2];
    using loam_fields = loam::movable_fields<Cache, &Cache::entries>;
};

void a_weak_pointer_follows_its_target_and_does_not_keep_it(fixture *f) {
    loam::heap heap(exact(f).c_str());
    loam::local<Cache> cache = loam::make<Cache>();
    loam::local<Node> kept = tree(1);
    assert_null(cache->entries[0].get());
    cache->entries[0] = loam::weak<const Node>(kept);
    cache->entries[1] = loam::weak<const Node>(tree(1));
    collect_every_way();
    assert_ptr_equal(cache->entries[0].get(), kept.get());
    assert_null(cache->entries[1].get());
}

// ---- Roots ----

void roots_and_pins_last_as_long_as_their_copies(fixture *f) {
    loam::heap heap(exact(f).c_str());
    std::vector<loam::root<Node>> roots;
    std::vector<loam::pin<Node>> pins;
    std::vector<Node *> places;
    for (int i = 0; i < 20; i++) {
        roots.emplace_back(tree(1));
        pins.emplace_back(tree(0));
        places.push_back(pins.back());
    }
    collect_every_way();
    for (size_t i = 0; i < roots.size(); i++) assert_int_equal(sum(roots[i]) + sum(places[i]), 4);
    assert_int_equal(survivors(heap), 80);
    roots[0] = roots[19];
    pins[0] = pins[19];
    roots.resize(1);
    pins.resize(1);
    assert_int_equal(survivors(heap), 4);
    assert_ptr_equal(loam_base(heap.get(), places[19]), pins[0].get());
    roots.clear();
    pins.clear();
    assert_int_equal(survivors(heap), 0);
}

// ---- Containers ----

using Text = std::basic_string<char, std::char_traits<char>, loam::allocator<char>>;

struct Library {
    std::vector<Node *, loam::allocator<Node *>> shelf;
    std::map<Text, Library *, std::less<>, loam::allocator<std::pair<const Text, Library *>>> index;
    using loam_fields = loam::fields<Library, &Library::shelf, &Library::index>;
};

NOINLINE void stock(Library *library) {
    for (int i = 0; i < 200; i++) {
        library->shelf.push_back(tree(1));
        library->index.emplace(Text(static_cast<size_t>(i), 'x'), library);
    }
}

void a_container_in_an_object_keeps_its_elements(fixture *f) {
    loam::heap heap(options(f, "statics=off,verify,stress=400").c_str());
    loam::root<Library> library = loam::make<Library>();
    stock(library);
    collect_every_way();
    size_t length = 0;
    for (const Node *book : library->shelf) assert_int_equal(sum(book), 3);
    for (const auto &entry : library->index) assert_true(entry.first == Text(length++, 'x'));
    assert_int_equal(length, 200);
}

void a_cycle_through_a_container_is_collected(fixture *f) {
    loam::heap heap(exact(f).c_str());
    loam::local<Library> library = loam::make<Library>();
    assert_true(loam_disable(loam::self())); // a container's own variables are no exact roots
    stock(library);
    assert_true(loam_enable(loam::self()));
    assert_true(survivors(heap) > 800);
    library = nullptr;
    assert_int_equal(survivors(heap), 0);
}

void a_container_with_a_root_allocator_may_be_anywhere(fixture *f) {
    loam::heap heap(exact(f).c_str());
    auto nodes = std::make_unique<std::vector<Node *, loam::root_allocator<Node *>>>(50);
    for (Node *&node : *nodes) node = tree(1);
    collect_every_way();
    for (const Node *node : *nodes) assert_int_equal(sum(node), 3);
    assert_int_equal(survivors(heap), 1 + 150);
    nodes.reset();
    assert_int_equal(survivors(heap), 0);
}

// ---- Heaps, threads and failure ----

void threads_and_heaps_have_their_own_handles_and_kinds(fixture *f) {
    loam::heap outer(exact(f, "nursery=256k").c_str());
    loam::make<Cache>(); // so that Node's kind differs in the two
    loam::root<Node> first = tree(3);
    {
        loam::heap inner(exact(f).c_str());
        loam::local<Node> second = tree(2);
        {
            loam::attachment back(outer);
            assert_non_null(loam_base(outer.get(), tree(0)));
        }
        second->left = tree(2);
        assert_int_equal(survivors(inner), 1 + 3 + 7);
    }
    std::array<long, 2> sums{};
    std::vector<std::thread> threads;
    threads.reserve(sums.size());
    for (long &result : sums)
        threads.emplace_back([&] {
            loam::attachment attached(outer);
            for (int i = 0; i < 20; i++) result += sum(tree(8));
        });
    loam_blocking(
        loam::self(),
        [](void *all) -> void * {
            for (std::thread &thread : *static_cast<std::vector<std::thread> *>(all)) thread.join();
            return nullptr;
        },
        &threads);
    assert_true(sums[0] == 20 * 511 && sums[1] == sums[0]);
    assert_int_equal(survivors(outer), 15);
}

template <class Exception, class Action> std::string thrown_by(Action action) {
    try {
        action();
    } catch (const Exception &exception) {
        return exception.what();
    }
    return "";
}

void failures_are_exceptions(fixture *f) {
    Node outside{1, nullptr, &outside}; // a member needs no heap
    assert_ptr_equal(outside.right.get(), &outside);
    assert_mentions(thrown_by<loam::error>([] { loam::make<Node>(); }).c_str(), "attachment");
    assert_mentions(thrown_by<loam::error>([] { loam::heap bad("nonsense"); }).c_str(), "nonsense");
    loam::heap heap(options(f, "stacks=off,statics=off,max-heap=1m").c_str());
    assert_mentions(thrown_by<std::bad_alloc>([] { tree(20); }).c_str(), "bad_alloc");
    assert_mentions(thrown_by<loam::error>([f] { loam::pin<fixture> pinned(f); }).c_str(),
                    "loam_pin");
    assert_int_equal(survivors(heap), 0);
}

bool throw_when_exhausted(loam_thread *, size_t, void *) {
    throw std::length_error("from the hook");
}

// The buffer keeps what the frames of an earlier call left there.
template <size_t Bytes> NOINLINE void exhaust_below(loam_thread *self) {
    char buffer[Bytes];
    loam_alloc(self, LOAM_BYTES, 64 * MIB);
    loam_keep_alive(buffer);
}

template <size_t Bytes> bool hook_throws_below(loam_thread *self) {
    try {
        exhaust_below<Bytes>(self);
    } catch (const std::length_error &) {
        return true;
    }
    return false;
}

void the_exhaustion_hook_may_throw_at_any_depth(fixture *f) {
    open_exact(f, "max-heap=4m");
    loam_on_exhaustion(f->heap, throw_when_exhausted, nullptr);
    assert_true(hook_throws_below<8 * KIB>(f->self) && hook_throws_below<32 * KIB>(f->self));
}

} // namespace

int main() {
    static const test tests[] = {
        TEST(objects_move_and_members_follow, MOVES),
        TEST(each_way_to_write_a_member_runs_the_barrier, ANY),
        TEST(a_constructor_may_allocate_and_collect, ANY),
        TEST(bases_arrays_and_parts_are_exact, ANY),
        TEST(a_class_with_no_declaration_of_its_own_loses_nothing, ANY),
        TEST(a_destructor_runs_once_for_each_object_that_was_made, ANY),
        TEST(a_weak_pointer_follows_its_target_and_does_not_keep_it, ANY),
        TEST(roots_and_pins_last_as_long_as_their_copies, ANY),
        TEST(a_container_in_an_object_keeps_its_elements, ANY),
        TEST(a_cycle_through_a_container_is_collected, ANY),
        TEST(a_container_with_a_root_allocator_may_be_anywhere, ANY),
        TEST(threads_and_heaps_have_their_own_handles_and_kinds, ANY),
        TEST(failures_are_exceptions, DEFAULT),
        TEST(the_exhaustion_hook_may_throw_at_any_depth, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
