public final class Graph {
    static final int NODES = 1 << 22, REWIRES = 1_000_000, CHECK_STEPS = 250_000;
    static final class Node {
        Node e0, e1, e2, e3;
        final int id, degree;
        Node(int id, int degree) {
            this.id = id;
            this.degree = degree;
        }
        Node step() {
            return switch (Bench.below(degree)) { case 0 -> e0; case 1 -> e1; case 2 -> e2; default -> e3; };
    }
  }
  static Node build() {
    Node[] index = new Node[NODES];
    for (int i = 0; i < NODES; i++) index[i] = new Node(i, 2 + Bench.below(3));
    for (int i = 0; i < NODES; i++) {
      Node n = index[i];
      n.e0 = index[(i * 1664525 + 1013904223) & (NODES - 1)];
      n.e1 = index[Bench.below(NODES)];
      if (n.degree > 2) n.e2 = index[Bench.below(NODES)];
      if (n.degree > 3) n.e3 = index[Bench.below(NODES)];
    }
    Node root = index[0];
    java.util.Arrays.fill(index, null);
    return root;
  }
  public static void main(String[] args) {
    Bench.state = 2;
    Node cur = build();
    for (String name : new String[] {"gc1_ns", "gc2_ns"}) {
                    long t = System.nanoTime();
                    System.gc();
                    Bench.put(name, (double)(System.nanoTime() - t) / NODES);
                }
                long h = Bench.HASH_INIT, t = System.nanoTime();
                for (int i = 0; i < REWIRES; i++) {
                    Node fresh = new Node(NODES + i, 2), next = cur.step();
                    fresh.e0 = next;
                    fresh.e1 = next.e0;
                    cur.e1 = fresh;
                    cur = next;
                    h = Bench.mix(h, cur.id);
                }
                Bench.put("rewire_ns", (double)(System.nanoTime() - t) / REWIRES);
                System.gc();
                for (int i = 0; i < CHECK_STEPS; i++) {
                    cur = cur.step();
                    h = Bench.mix(h, cur.id);
                }
                Bench.checksum(h);
            }
        }
