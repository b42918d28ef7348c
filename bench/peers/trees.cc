// trees [THREADS] in C++: with new and delete behind unique_ptr, or under -DSHARED with shared_ptr.
#include "workloads/trees.h"

#include <memory>
#include <thread>
#include <vector>

namespace {

struct Node;
#ifdef SHARED
using Pointer = std::shared_ptr<Node>;
#define NEW_NODE std::make_shared<Node>
#else
using Pointer = std::unique_ptr<Node>;
#define NEW_NODE std::make_unique<Node>
#endif

struct Node {
    Pointer left, right;
    Node(Pointer l, Pointer r) : left(std::move(l)), right(std::move(r)) {}
};

Pointer make(int depth) {
    if (depth == 0) return NEW_NODE(nullptr, nullptr);
    Pointer left = make(depth - 1), right = make(depth - 1);
    return NEW_NODE(std::move(left), std::move(right));
}

uint64_t count(const Node &node) {
    return node.left ? 1 + count(*node.left) + count(*node.right) : 1;
}

void work(share *part) {
    for (int depth = MIN_DEPTH; depth <= DEPTH; depth += 2) {
        uint64_t nodes = 0;
        for (unsigned i = trees_to_make(part, depth); i > 0; i--) nodes += count(*make(depth));
        part->nodes[depth] = nodes;
    }
}

} // namespace

int main(int argc, char **argv) {
    unsigned threads = thread_count(argc, argv);
    uint64_t hash = mix(HASH_INIT, count(*make(DEPTH + 1)));
    Pointer kept = make(DEPTH);

    std::vector<share> shares(threads, share{threads, {}});
    std::vector<std::thread> helpers;
    for (unsigned t = 1; t < threads; t++) helpers.emplace_back(work, &shares[t]);
    work(&shares[0]);
    for (std::thread &helper : helpers) helper.join();

    print_checksum(mix(mix_shares(hash, shares.data(), threads), count(*kept)));
}
