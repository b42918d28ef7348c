public final class Trees extends Thread {
    static final int DEPTH = 18, MIN_DEPTH = 4;
    static final class Node {
        final Node left, right;
        Node(Node l, Node r) {
            left = l;
            right = r;
        }
    }
    static Node make(int depth) {
        if (depth == 0) return new Node(null, null);
        Node left = make(depth - 1), right = make(depth - 1);
        return new Node(left, right);
    }
    static long count(Node n) {
        return n.left == null ? 1 : 1 + count(n.left) + count(n.right);
    }
    static long oneTree(int depth) {
        return count(make(depth));
    }

    static int threads;
    final long[] sums = new long[DEPTH + 1];
    @Override
    public void run() {
        for (int d = MIN_DEPTH; d <= DEPTH; d += 2) {
            long sum = 0;
            for (int i = (1 << (DEPTH - d + MIN_DEPTH)) / threads; i > 0; i--) sum += oneTree(d);
            sums[d] = sum;
        }
    }
    public static void main(String[] args) throws Exception {
        threads = args.length > 0 ? Integer.parseInt(args[0]) : 1;
        long h = Bench.mix(Bench.HASH_INIT, oneTree(DEPTH + 1));
        Node longLived = make(DEPTH);
        Trees[] work = new Trees[threads];
        for (int t = 0; t < threads; t++) work[t] = new Trees();
        for (int t = 1; t < threads; t++) work[t].start();
        work[0].run();
        for (int t = 1; t < threads; t++) work[t].join();
        for (int d = MIN_DEPTH; d <= DEPTH; d += 2) {
            long sum = 0;
            for (Trees w : work) sum += w.sums[d];
            h = Bench.mix(h, sum);
        }
        Bench.checksum(Bench.mix(h, count(longLived)));
    }
}
