/* The dominators of random graphs, against their definition. */
#include "heap/analysis.h"

#include "support/harness.h"
#include "support/random.h"

#include <stdlib.h>

static struct graph graph;

enum { MOST = 40 };

/* The bytes that the top reaches from `at` on, without going through `barred`. */
static uint64_t reach(uint32_t at, uint32_t barred, bool seen[MOST]) {
    if (at == barred || seen[at]) return 0;
    seen[at] = true;
    uint64_t bytes = graph_node(&graph, at)->size;
    FOR_EACH_EDGE (index, &graph, at)
        if (graph_edge(&graph, index)->type != EDGE_WEAK)
            bytes += reach(graph_edge(&graph, index)->to, barred, seen);
    return bytes;
}

static void make_random_graph(uint64_t seed) {
    size_t count = 1 + random_below(&seed, MOST);
    graph.nodes.count = graph.edges.count = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t edges = random_below(&seed, 3) + 1; edges; edges--)
            assert_true(VEC_PUSH(&graph.edges, struct graph_edge, random_below(&seed, count), 0,
                                 one_in(&seed, 10) ? EDGE_WEAK : EDGE_EXACT_INDEX));
        assert_true(VEC_PUSH(&graph.nodes, struct graph_node, .size = UINT64_C(1) << i,
                             .edges_end = graph.edges.count));
    }
}

static void retained_size_is_what_removing_a_node_frees(struct fixture *f) {
    (void)f;
    for (uint64_t seed = 0; seed < 3000; seed++) {
        make_random_graph(seed);
        struct dominators tree = heap_dominators(&graph);
        uint64_t all = reach(0, MOST, (bool[MOST]){0});
        assert_int_equal(tree.count, __builtin_popcountll(all));
        for (uint32_t place = 0; place < tree.count; place++) {
            struct dominated held = tree.places[place];
            if (held.retained != all - reach(0, held.node, (bool[MOST]){0}))
                fail_msg("seed %u, node %u", (unsigned)seed, held.node);
            assert_int_equal(held.end - place, __builtin_popcountll(held.retained));
        }
        free(tree.places);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(retained_size_is_what_removing_a_node_frees, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
