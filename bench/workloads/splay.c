/* splay: after Octane's splay: a big tree that is rotated all the time, whose nodes carry payloads.
 */
#include "mem.h"

enum { PAYLOAD_DEPTH = 2, NUMBERS = 10 };

typedef struct pair {
    void *left, *right;
} pair; /* at depth 0: numbers and a string */
typedef struct node {
    struct node *left, *right;
    pair *payload;
    uint64_t key;
} node;

static mem_kind pairs, nodes;

static pair *new_payload(mem *m, int depth, uint64_t key) {
    void *left, *right;
    if (depth) {
        left = new_payload(m, depth - 1, key);
        right = new_payload(m, depth - 1, key + 1);
    } else {
        uint64_t *numbers = left = mem_new_bytes(m, NUMBERS * sizeof *numbers);
        for (int i = 0; i < NUMBERS; i++) numbers[i] = key + (uint64_t)i;
        right = memset(mem_new_bytes(m, 40), 'a' + (int)(key % 26), 40);
    }
    pair *p = mem_new(m, pairs, sizeof *p);
    MEM_INIT(m, p, left, left);
    MEM_INIT(m, p, right, right);
    return p;
}

static uint64_t drop_payload(pair *p, int depth) {
    uint64_t sum;
    if (depth) {
        sum = drop_payload(p->left, depth - 1) + drop_payload(p->right, depth - 1);
    } else {
        sum = ((uint64_t *)p->left)[3] + ((unsigned char *)p->right)[7];
        mem_free(p->left), mem_free(p->right);
    }
    mem_free(p);
    return sum;
}

/* Top down. Returns the new root, which has `key` or a neighbour of it. */
static node *splay(mem *m, node *t, uint64_t key) {
    node ends = {0}, *less = &ends, *more = &ends;
    while (key != t->key) {
        if (key < t->key) {
            if (t->left && key < t->left->key) {
                node *child = t->left;
                MEM_STORE(m, t, left, child->right);
                MEM_STORE(m, child, right, t);
                t = child;
            }
            if (!t->left) break;
            MEM_STORE(m, more, left, t);
            more = t, t = t->left;
        } else {
            if (t->right && key > t->right->key) {
                node *child = t->right;
                MEM_STORE(m, t, right, child->left);
                MEM_STORE(m, child, left, t);
                t = child;
            }
            if (!t->right) break;
            MEM_STORE(m, less, right, t);
            less = t, t = t->right;
        }
    }
    MEM_STORE(m, less, right, t->left);
    MEM_STORE(m, more, left, t->right);
    MEM_STORE(m, t, left, ends.right);
    MEM_STORE(m, t, right, ends.left);
    return t;
}

static node *insert(mem *m, node *root, uint64_t key) {
    pair *payload = new_payload(m, PAYLOAD_DEPTH, key);
    node *n = mem_new(m, nodes, sizeof *n);
    MEM_INIT(m, n, payload, payload);
    n->key = key;
    n->left = n->right = NULL;
    if (!root) return n;
    root = splay(m, root, key);
    if (key < root->key) {
        MEM_INIT(m, n, left, root->left);
        MEM_INIT(m, n, right, root);
        MEM_STORE(m, root, left, NULL);
    } else {
        MEM_INIT(m, n, right, root->right);
        MEM_INIT(m, n, left, root);
        MEM_STORE(m, root, right, NULL);
    }
    return n;
}

static node *remove_near(mem *m, node *root, uint64_t key, uint64_t *sum) {
    node *gone = splay(m, root, key);
    root = gone->right;
    if (gone->left) {
        root = splay(m, gone->left, UINT64_MAX);
        MEM_STORE(m, root, right, gone->right);
    }
    *sum = *sum * 31 + drop_payload(gone->payload, PAYLOAD_DEPTH);
    mem_free(gone);
    return root;
}

int main(void) {
    size_t size = scaled(100000);
    mem *m = mem_start();
    pairs = MEM_KIND(pair, left, right);
    nodes = MEM_KIND(node, left, right, payload);

    random_state = 1;
    uint64_t sum = 0;
    node *root = NULL;
    for (size_t i = 0; i < size; i++) root = insert(m, root, random_next());
    for (size_t i = 0; i < 3 * size; i++) {
        root = insert(m, root, random_next());
        root = remove_near(m, root, random_next(), &sum);
    }
    print_checksum(sum);
    return 0;
}
