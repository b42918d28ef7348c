// Loam for C++17, over the calls of loam.h. docs/cxx.md is the guide.
//
// Everything here acts on the heap that the calling thread attached to last. A reference is a plain
// pointer, so the heap must have no `tags=` or `boxes=` that refuse those.
#ifndef LOAM_LOAM_HPP
#define LOAM_LOAM_HPP

#include <loam/loam.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace loam {

class heap;

// Thrown with the text of loam_error(). An allocation throws std::bad_alloc instead.
struct error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

namespace detail {

template <class Exception, class... Args> [[noreturn]] void raise([[maybe_unused]] Args... args) {
#ifdef __cpp_exceptions
    throw Exception(args...);
#else
    std::abort();
#endif
}

template <class Result> Result checked(Result result) {
    if (!result) raise<error>(loam_error());
    return result;
}

// A thread keeps each type's kind in a variable of its own, so that finding it is one load.
struct cached_kind {
    loam_kind kind;
    cached_kind *next;
};

struct context {
    loam_thread *self;
    heap *owner;
    const context *outer;
};

// Stands in for a thread that is not attached. It has no runs, and its stores need no barrier.
inline loam_fast_ unattached;

inline thread_local context current;
inline thread_local loam_fast_ *fast_paths = &unattached;
inline thread_local cached_kind *cached_kinds;
template <class T> inline thread_local cached_kind kind_of;

inline void switch_to(context next) noexcept {
    for (; cached_kinds; cached_kinds = cached_kinds->next) cached_kinds->kind = 0;
    current = next;
    fast_paths = next.self ? loam_fast_of_(next.self) : &unattached;
}

template <class T> loam_kind find_kind();

} // namespace detail

// ---- Heaps and threads ----

// The calling thread's handle, for the calls of loam.h.
inline loam_thread *self() noexcept {
    return detail::current.self;
}

// Attaches the calling thread for a scope. These nest, for one heap or for several.
class attachment {
  public:
    explicit attachment(heap &to);
    attachment(const attachment &) = delete;
    attachment &operator=(const attachment &) = delete;
    ~attachment() {
        const detail::context *outer = &outer_;
        while (outer && outer->self != self()) outer = outer->outer;
        if (!outer) loam_detach(self());
        detail::switch_to(outer_);
    }

  private:
    detail::context outer_ = detail::current;
};

// A heap, to which the thread that makes it is attached. That thread has to destroy it, which runs
// the destructors of all its objects.
class heap {
  public:
    explicit heap(const char *options = nullptr)
        : handle_(detail::checked(loam_heap_create(options))), attached_(*this) {}
    ~heap() {
        while (loam_finalize_all(self())) continue;
    }

    loam_heap *get() const noexcept {
        return handle_.get();
    }

  private:
    template <class T> friend loam_kind detail::find_kind();
    struct destroyer {
        void operator()(loam_heap *handle) const noexcept {
            loam_heap_destroy(handle);
        }
    };

    std::unique_ptr<loam_heap, destroyer> handle_;
    std::mutex mutex_; // never held in a call of Loam's, which a collection could then wait for
    std::unordered_map<const void *, loam_kind> kinds_;
    attachment attached_;
};

inline attachment::attachment(heap &to) {
    detail::switch_to({detail::checked(loam_attach(to.get())), &to, &outer_});
}

namespace detail {
inline heap &current_heap() {
    if (!current.owner) raise<error>("loam: the thread has no loam::heap or loam::attachment");
    return *current.owner;
}
} // namespace detail

// Collects, and runs the destructors that are then due.
inline void collect(loam_collection what = LOAM_FULL) {
    detail::current_heap();
    loam_collect(self(), what);
    loam_run_finalizers(self());
}

// ---- Pointers ----

namespace detail {

// What every sort of pointer can do. It is never copied as such, since each has its own way.
template <class T> class pointer {
  public:
    T *get() const noexcept {
        return pointer_;
    }
    operator T *() const noexcept {
        return pointer_;
    }
    T *operator->() const noexcept {
        return pointer_;
    }

  protected:
    T *pointer_;
};

template <class Arg> struct field_value;
template <class T> inline constexpr bool is_field_value = false;
template <class Arg> inline constexpr bool is_field_value<field_value<Arg>> = true;

template <class From, class T>
using if_converts =
    std::enable_if_t<!is_field_value<From> && std::is_convertible_v<const From &, T *>>;

} // namespace detail

// A field that refers to an object, or into one. Writing it runs the barrier.
template <class T> class member : public detail::pointer<T> {
  public:
    member() noexcept {
        this->pointer_ = nullptr;
    }
    member(const member &other) noexcept : member(other.get()) {}
    template <class From, class = detail::if_converts<From, T>> member(const From &from) noexcept {
        *this = from;
    }

    member &operator=(const member &other) noexcept { // NOLINT(bugprone-unhandled-self-assignment)
        return *this = other.get();                   // NOLINT(misc-unconventional-assign-operator)
    }
    template <class From, class = detail::if_converts<From, T>>
    member &operator=(const From &from) noexcept {
        T *target = from;
        loam_store(reinterpret_cast<loam_thread *>(detail::fast_paths), &this->pointer_, target);
        return *this;
    }

  private:
    template <class Arg> friend struct detail::field_value;
    member(std::in_place_t /*unused*/, T *target) noexcept {
        loam_init_(reinterpret_cast<loam_thread *>(detail::fast_paths), &this->pointer_, target);
    }
};

// A pointer that does not keep its target. It is itself kept wherever a member would be.
template <class T> class weak {
  public:
    weak() = default;
    explicit weak(T *target) : cell_(target ? make_cell(target) : nullptr) {}

    // The target, or nullptr once that has died, which is before its destructor runs.
    T *get() const noexcept {
        return cell_ ? static_cast<T *>(loam_weak_get(self(), cell_, nullptr)) : nullptr;
    }

  private:
    static loam_weak *make_cell(T *target) {
        loam_weak *cell = loam_weak_new(self(), const_cast<std::remove_cv_t<T> *>(target));
        if (!cell) detail::raise<std::bad_alloc>();
        return cell;
    }

    member<loam_weak> cell_;
};

// An exact root on the stack, as cheap as LOAM_LOCAL. Only `stacks=off` needs these.
template <class T> class local : public detail::pointer<T> {
  public:
    local() noexcept : local(nullptr) {}
    template <class From, class = detail::if_converts<From, T>>
    local(const From &from) noexcept : link_{nullptr, &this->pointer_, self()} {
        this->pointer_ = from;
        loam_enter_(&link_);
    }
    local(const local &other) noexcept : local(other.get()) {}
    ~local() {
        loam_unwind(link_.thread, link_.outer);
    }
    static void *operator new(size_t) = delete; // NOLINT(misc-new-delete-overloads)

    template <class From, class = detail::if_converts<From, T>>
    local &operator=(const From &from) noexcept {
        this->pointer_ = from;
        return *this;
    }
    local &operator=(const local &other) noexcept { // NOLINT(bugprone-unhandled-self-assignment)
        return *this = other.get();                 // NOLINT(misc-unconventional-assign-operator)
    }

  private:
    loam_local_ link_;
};

// An exact root anywhere outside the heap, which it must not outlast. Making one takes a lock.
template <class T> class root : public detail::pointer<T> {
  public:
    root() : root(nullptr) {}
    template <class From, class = detail::if_converts<From, T>>
    root(const From &from) : root(detail::current_heap().get(), from) {}
    root(const root &other) : root(other.heap_, other.get()) {}
    ~root() {
        loam_remove_roots(loam_attach(heap_), &this->pointer_);
    }

    template <class From, class = detail::if_converts<From, T>>
    root &operator=(const From &from) noexcept {
        this->pointer_ = from;
        return *this;
    }
    root &operator=(const root &other) noexcept { // NOLINT(bugprone-unhandled-self-assignment)
        return *this = other.get();               // NOLINT(misc-unconventional-assign-operator)
    }

  private:
    // Until the slot is a root, only the thread's own frame keeps the target.
    root(loam_heap *in, T *target) : heap_(in) {
        this->pointer_ = nullptr;
        detail::checked(loam_add_roots(loam_attach(in), &this->pointer_, sizeof(void *), 0));
        this->pointer_ = target;
    }

    loam_heap *heap_;
};

// A root that also keeps its target in place, so that any code may be given the plain pointer.
template <class T> class pin : public detail::pointer<T> {
  public:
    pin() noexcept {
        this->pointer_ = nullptr;
    }
    explicit pin(T *target) : pin(detail::current_heap().get(), target) {}
    pin(const pin &other) : pin(other.heap_, other.get()) {}
    pin(pin &&other) noexcept : heap_(other.heap_) {
        this->pointer_ = std::exchange(other.pointer_, nullptr);
    }
    ~pin() {
        if (this->pointer_) loam_unpin(loam_attach(heap_), this->pointer_);
    }

    pin &operator=(pin other) noexcept {
        std::swap(this->pointer_, other.pointer_);
        std::swap(heap_, other.heap_);
        return *this;
    }

  private:
    pin(loam_heap *in, T *target) : heap_(in) {
        if (target) detail::checked(loam_pin(loam_attach(in), target));
        this->pointer_ = target;
    }

    loam_heap *heap_ = nullptr;
};

// ---- Where a class's references are ----

// After its fields, a class declares in public:
//
//     using loam_fields = loam::fields<Node, &Node::left, &Node::right, loam::base<Parent>>;
//
// Members, weak pointers, classes with such a declaration and arrays of these are traced exactly.
// Anything else that is listed, such as a container, is scanned conservatively, and so is the whole
// of a class that has no declaration of its own.
template <class Class, auto... Fields> struct fields {};

// The same for a class that may be moved with memcpy(): one that has no pointer into itself.
template <class Class, auto... Fields> struct movable_fields {};

template <class Base> inline constexpr Base *base = nullptr;

namespace detail {

template <class T, class = void> struct declaration { using type = void; };
template <class T> struct declaration<T, std::void_t<typename T::loam_fields>> {
    using type = typename T::loam_fields;
};

template <class T> inline constexpr bool is_member = false;
template <class T> inline constexpr bool is_member<member<T>> = true;
template <class T> inline constexpr bool is_weak = false;
template <class T> inline constexpr bool is_weak<weak<T>> = true;
template <class T> inline constexpr bool is_number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// Finds offsets in memory that holds no object, so it only ever takes addresses.
class surveyor {
  public:
    unsigned flags = LOAM_BARRIERED | LOAM_MOVABLE;
    std::vector<uint32_t> offsets;

    explicit surveyor(const void *start) : start_(reinterpret_cast<uintptr_t>(start)) {}

    template <class T> void add(const T *part) {
        if constexpr (is_member<T> || is_weak<T>)
            add_words(part, sizeof(T));
        else if constexpr (is_number<std::remove_all_extents_t<T>>)
            return;
        else if constexpr (std::is_array_v<T>)
            for (size_t i = 0; i < std::extent_v<T>; i++) add(*part + i);
        else
            add_class(part, static_cast<typename declaration<T>::type *>(nullptr));
    }

  private:
    void add_words(const void *part, size_t size) {
        size_t from = reinterpret_cast<uintptr_t>(part) - start_, word = sizeof(void *);
        for (size_t at = (from + word - 1) / word * word; at + word <= from + size; at += word)
            offsets.push_back(static_cast<uint32_t>(at));
    }

    template <class T> void add_class(const T *part, const void * /*undeclared*/) {
        flags = LOAM_CONSERVATIVE;
        add_words(part, sizeof(T));
    }
    template <class T, auto... Fields>
    void add_class([[maybe_unused]] const T *part, movable_fields<T, Fields...> * /*unused*/) {
        (add_field(part, Fields), ...);
    }
    template <class T, auto... Fields>
    void add_class([[maybe_unused]] const T *part, fields<T, Fields...> * /*unused*/) {
        flags &= ~static_cast<unsigned>(LOAM_MOVABLE);
        (add_field(part, Fields), ...);
    }

    // A virtual base has no fixed offset, and these conversions refuse one.
    template <class T, class Field, class Owner>
    __attribute__((no_sanitize("vptr"))) void add_field(const T *part, Field Owner::*field) {
        add(std::addressof(part->*static_cast<Field T::*>(field)));
    }
    template <class T, class Base> void add_field(const T *part, Base * /*unused*/) {
        static_cast<void>(static_cast<char T::*>(static_cast<char Base::*>(nullptr)));
        add(static_cast<const Base *>(part));
    }

    uintptr_t start_;
};

template <class T> const char *signature() {
    return __PRETTY_FUNCTION__;
}

template <class T> std::string name_of() {
    std::string text = signature<T>();
    size_t start = text.find("T = ");
    return start == std::string::npos ? text : text.substr(start + 4, text.rfind(']') - start - 4);
}

// The memory of a container that is a root.
struct rooted_words;

template <class T> loam_kind new_kind(loam_heap *in) {
    if constexpr (std::is_same_v<T, rooted_words>) {
        return checked(loam_kind_new(in, "loam::root_allocator",
                                     LOAM_CONSERVATIVE | LOAM_UNCOLLECTABLE, nullptr));
    } else {
        static_assert(sizeof(T) <= UINT32_MAX, "offsets have 32 bits");
        auto release = [](T *memory) { std::allocator<T>().deallocate(memory, 1); };
        std::unique_ptr<T, decltype(release)> memory(std::allocator<T>().allocate(1), release);
        surveyor survey(memory.get());
        survey.add(memory.get());
        loam_layout layout = {};
        layout.fields = survey.offsets.data();
        layout.field_count = static_cast<uint32_t>(survey.offsets.size());
        bool every_word =
            survey.flags == LOAM_CONSERVATIVE && layout.field_count == sizeof(T) / sizeof(void *);
        loam_kind kind = checked(
            loam_kind_new(in, name_of<T>().c_str(), survey.flags, every_word ? nullptr : &layout));
        if constexpr (!std::is_trivially_destructible_v<T>) {
            auto destroy = [](loam_thread *, void *object, void *) noexcept {
                static_cast<T *>(object)->T::~T();
            };
            checked(loam_set_destructor(in, kind, destroy, nullptr));
        }
        return kind;
    }
}

// Of threads that race to make a kind, all but one leave theirs unused.
template <class T> __attribute__((noinline, cold)) loam_kind find_kind() {
    static char key;
    heap &owner = current_heap();
    std::unique_lock<std::mutex> lock(owner.mutex_);
    auto known = owner.kinds_.find(&key);
    if (known == owner.kinds_.end()) {
        lock.unlock();
        loam_kind made = new_kind<T>(owner.get());
        lock.lock();
        known = owner.kinds_.emplace(&key, made).first;
    }
    kind_of<T> = {known->second, cached_kinds};
    cached_kinds = &kind_of<T>;
    return known->second;
}

template <class T> __attribute__((always_inline)) inline loam_kind kind_for() {
    return __builtin_expect(kind_of<T>.kind != 0, 1) ? kind_of<T>.kind : find_kind<T>();
}

template <size_t Alignment>
__attribute__((always_inline)) inline void *allocate(loam_kind kind, size_t size) {
    void *memory = Alignment <= LOAM_GRANULE_ ? loam_alloc(self(), kind, size)
                                              : loam_alloc_aligned(self(), kind, size, Alignment);
    if (!memory) raise<std::bad_alloc>();
    return memory;
}

// Kind 0 never has cells, so the common case need not ask whether the kind is known yet.
template <class T> __attribute__((always_inline)) inline void *allocate_for() {
    constexpr size_t granules = (sizeof(T) + LOAM_GRANULE_ - 1) / LOAM_GRANULE_;
    if constexpr (granules * LOAM_GRANULE_ <= LOAM_INLINE_MAX_ && alignof(T) <= LOAM_GRANULE_) {
        const loam_fast_ *fast = fast_paths;
        size_t index = size_t{kind_of<T>.kind} * LOAM_RUNS_PER_KIND_ + granules;
        if (__builtin_expect(
                index < fast->run_count && fast->runs[index].next != fast->runs[index].end, 1))
            return loam_bump_(&fast->runs[index], granules * LOAM_GRANULE_);
    }
    return allocate<alignof(T)>(kind_for<T>(), sizeof(T));
}

// ---- Constructing ----

// Initialises only a number, a pointer or a member, none of which allocates. So an aggregate that
// is made from these is still the thread's newest object, and needs no barrier.
template <class Arg> struct field_value {
    const Arg &value;

    explicit field_value(const Arg &from) noexcept : value(from) {}
    field_value(const field_value &) = delete;

    template <
        class To,
        std::enable_if_t<std::is_scalar_v<To> && std::is_convertible_v<const Arg &, To>, int> = 0>
    operator To() const noexcept {
        return value;
    }
    template <class To, std::enable_if_t<std::is_convertible_v<const Arg &, To *>, int> = 0>
    operator member<To>() const noexcept {
        return member<To>(std::in_place, value);
    }
};

template <class T> inline constexpr bool is_pointer = std::is_scalar_v<T>;
template <class T> inline constexpr bool is_pointer<member<T>> = true;
template <class T> inline constexpr bool is_pointer<local<T>> = true;
template <class T> inline constexpr bool is_pointer<root<T>> = true;
template <class T> inline constexpr bool is_pointer<pin<T>> = true;

// An aggregate may be given fewer values than it has fields, and arrays' elements one by one.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

template <class Void, class T, class... Args> struct takes_field_values : std::false_type {};
template <class T, class... Args>
struct takes_field_values<
    std::enable_if_t<noexcept(T{field_value<Args>(std::declval<const Args &>())...})>, T, Args...>
    : std::true_type {};

template <class T, class... Args> constexpr bool is_plain_aggregate() {
    if constexpr (std::is_aggregate_v<T> && std::is_trivially_destructible_v<T> &&
                  (is_pointer<Args> && ...))
        return takes_field_values<void, T, Args...>::value;
    else
        return false;
}

// Keeps an object while its constructor runs, and frees it, with no destructor, if that throws.
struct construction {
    local<void> memory;
    ~construction() {
        if (memory) loam_free(self(), memory);
    }
};

} // namespace detail

// Makes an object. If its class has a destructor, that runs after the object has died, inside
// collect(), loam_run_finalizers() or the heap's own destructor.
template <class T, class... Args> __attribute__((always_inline)) inline T *make(Args &&...args) {
    void *memory = detail::allocate_for<std::remove_cv_t<T>>();
    if constexpr (detail::is_plain_aggregate<T, std::decay_t<Args>...>()) {
        return ::new (memory) T{detail::field_value<std::decay_t<Args>>(args)...};
    } else {
        detail::construction building{memory};
        if constexpr (std::is_constructible_v<T, Args...>)
            ::new (memory) T(std::forward<Args>(args)...);
        else
            ::new (memory) T{std::forward<Args>(args)...};
        T *made = std::launder(static_cast<T *>(building.memory.get()));
        building.memory = nullptr;
        return made;
    }
}

#pragma GCC diagnostic pop

// ---- Standard containers ----

// Keeps a container's elements in the heap, where they are scanned conservatively unless they are
// numbers. The container has to be on a scanned stack, in static data or in an object. With
// root_allocator it may be anywhere, but then it keeps its elements until it is destroyed.
template <class T, bool Rooted = false> struct allocator {
    using value_type = T;
    using is_always_equal = std::true_type;
    template <class Other> struct rebind { using other = allocator<Other, Rooted>; };

    allocator() = default;
    template <class Other> allocator(const allocator<Other, Rooted> & /*unused*/) noexcept {}

    // One byte more, so that a pointer just past the end keeps the memory.
    T *allocate(size_t count) {
        if (count >= SIZE_MAX / sizeof(T)) detail::raise<std::bad_array_new_length>();
        if (!self()) detail::current_heap();
        loam_kind kind = Rooted ? detail::kind_for<detail::rooted_words>()
                                : loam_kind{detail::is_number<T> ? LOAM_BYTES : LOAM_WORDS};
        return static_cast<T *>(detail::allocate<alignof(T)>(kind, count * sizeof(T) + 1));
    }

    // A thread that is not attached to its heap leaves the memory to the collector.
    void deallocate(T *memory, size_t /*count*/) noexcept {
        if (self() && loam_base(detail::current.owner->get(), memory)) loam_free(self(), memory);
    }

    template <class Other>
    bool operator==(const allocator<Other, Rooted> & /*unused*/) const noexcept {
        return true;
    }
    template <class Other>
    bool operator!=(const allocator<Other, Rooted> & /*unused*/) const noexcept {
        return false;
    }
};

template <class T> using root_allocator = allocator<T, true>;

} // namespace loam

#endif
