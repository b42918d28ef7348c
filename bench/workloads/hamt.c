/* hamt: a persistent hash map: each update copies a path, and a few old versions are kept. A slot
 * holds an odd integer, a boxed integer or a child. Versions share nodes, so it cannot free by
 * hand. */
#define MEM_OPTIONS "tags=0"

#include "mem.h"

enum { BITS = 5, VERSIONS = 16 };

typedef uintptr_t value;
/* Entries (a key and a value) come first, then children, each in the order of their bits. */
typedef struct node {
    uint32_t entries, children;
    value slots[];
} node;
typedef struct history {
    size_t count;
    node *versions[];
} history;

static mem_kind nodes, histories;

static inline unsigned count(uint32_t bits) {
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

static inline uint32_t bit_of(value key, unsigned shift) {
    return 1u << (scramble(key) >> shift & 31);
}
static inline unsigned length(const node *n) {
    return 2 * count(n->entries) + count(n->children);
}
static inline unsigned entry_at(const node *n, uint32_t bit) {
    return 2 * count(n->entries & (bit - 1));
}
static inline unsigned child_at(const node *n, uint32_t bit) {
    return 2 * count(n->entries) + count(n->children & (bit - 1));
}

static inline node *new_node(mem *m, uint32_t entries, uint32_t children) {
    node *n = mem_new(m, nodes, sizeof *n + (2 * count(entries) + count(children)) * sizeof(value));
    n->entries = entries, n->children = children;
    return n;
}

static inline void fill(mem *m, node *n, unsigned at, const value *from, unsigned slots) {
    mem_copy(m, n->slots + at, from, slots * sizeof *from);
}

static node *replace(mem *m, const node *old, unsigned at, value v) {
    node *n = new_node(m, old->entries, old->children);
    fill(m, n, 0, old->slots, length(old));
    MEM_INIT(m, n, slots[at], v);
    return n;
}

static node *put(mem *m, const node *old, unsigned shift, value key, value v) {
    static const node empty;
    uint32_t bit = bit_of(key, shift);
    unsigned at = entry_at(old, bit), end = length(old);
    if (old->children & bit) {
        at = child_at(old, bit);
        return replace(m, old, at, (value)put(m, (node *)old->slots[at], shift + BITS, key, v));
    }
    if (!(old->entries & bit)) {
        node *n = new_node(m, old->entries | bit, old->children);
        fill(m, n, 0, old->slots, at);
        MEM_INIT(m, n, slots[at], key);
        MEM_INIT(m, n, slots[at + 1], v);
        fill(m, n, at + 2, old->slots + at, end - at);
        return n;
    }
    if (old->slots[at] == key) return replace(m, old, at + 1, v);

    node *child = put(m, &empty, shift + BITS, old->slots[at], old->slots[at + 1]);
    child = put(m, child, shift + BITS, key, v);
    node *n = new_node(m, old->entries & ~bit, old->children | bit);
    unsigned to = child_at(n, bit);
    fill(m, n, 0, old->slots, at);
    fill(m, n, at, old->slots + at + 2, to - at);
    MEM_INIT(m, n, slots[to], (value)child);
    fill(m, n, to + 1, old->slots + to + 2, end - to - 2);
    return n;
}

static uint64_t get(const node *n, value key) {
    for (unsigned shift = 0;; shift += BITS) {
        uint32_t bit = bit_of(key, shift);
        if (!(n->children & bit)) {
            const value *entry = n->slots + entry_at(n, bit);
            if (!(n->entries & bit) || entry[0] != key) return 0;
            return entry[1] & 1 ? entry[1] >> 1 : *(uint64_t *)entry[1];
        }
        n = (node *)n->slots[child_at(n, bit)];
    }
}

int main(void) {
    size_t keys = scaled(300000);
    mem *m = mem_start();
    nodes = MEM_ARRAY_KIND(node, slots);
    histories = MEM_ARRAY_KIND(history, versions);

    history *past = mem_new(m, histories, sizeof *past + VERSIONS * sizeof(node *));
    node *map = new_node(m, 0, 0);
    for (size_t i = 0; i < VERSIONS; i++) MEM_STORE(m, past, versions[i], map);

    random_state = 2;
    uint64_t sum = 0;
    for (size_t i = 0; i < 3 * keys; i++) {
        uint64_t r = random_next();
        value key = (r >> 8) % keys * 2 + 1, v = i * 2 + 1;
        if (r % 4 == 0) {
            uint64_t *box = mem_new_bytes(m, sizeof *box);
            *box = r, v = (value)box;
        }
        map = put(m, map, 0, key, v);
        if (i % 8 == 0) sum = sum * 31 + get(past->versions[r >> 4 & (VERSIONS - 1)], key);
        if (i % 10000 == 0) MEM_STORE(m, past, versions[past->count++ % VERSIONS], map);
    }
    print_checksum(sum);
    return 0;
}
