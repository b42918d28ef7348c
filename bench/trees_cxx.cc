// `trees` with one thread, written with <loam/loam.hpp>, to compare with the C calls.
#include "workloads/trees.h"

#include <loam/loam.hpp>

namespace {

struct Node {
    loam::member<Node> left, right;
    using loam_fields = loam::movable_fields<Node, &Node::left, &Node::right>;
};

Node *make(int depth) {
    if (depth == 0) return loam::make<Node>();
    Node *left = make(depth - 1);
    Node *right = make(depth - 1);
    return loam::make<Node>(left, right);
}

uint64_t count(const Node *node) {
    return node->left ? 1 + count(node->left) + count(node->right) : 1;
}

NOINLINE uint64_t one_tree(int depth) {
    return count(make(depth));
}

} // namespace

int main() try {
    loam::heap heap;
    share part = {1, {}};
    uint64_t hash = mix(HASH_INIT, one_tree(DEPTH + 1));
    Node *kept = make(DEPTH);
    for (int depth = MIN_DEPTH; depth <= DEPTH; depth += 2)
        for (unsigned i = trees_to_make(&part, depth); i > 0; i--)
            part.nodes[depth] += one_tree(depth);
    print_checksum(mix(mix_shares(hash, &part, 1), count(kept)));
} catch (const std::exception &failure) {
    die(failure.what());
}
