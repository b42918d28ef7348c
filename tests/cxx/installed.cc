// A user's program with the C++ header, for scripts/check-install.
#include <loam/loam.hpp>

struct Link {
    int number;
    loam::member<Link> next;
    using loam_fields = loam::movable_fields<Link, &Link::next>;
};

int main() { // NOLINT(bugprone-exception-escape): it is also built without them
    loam::heap heap;
    Link *list = loam::make<Link>(1, loam::make<Link>(2));
    loam::collect();
    return list->number + list->next->number == 3 ? 0 : 1;
}
