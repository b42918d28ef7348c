public final class Cache {
    static final int SLOTS = 1_000_000, REQUESTS = 2_000_000, TEMPS = 8;
    record Entry(byte[] payload, long key, long len) {}
    record Temp(Temp next, long a, long b) {}
    static final int[] hist = new int[2048];

    static Entry newEntry(long key) {
        int len = 32 + Bench.below(481);
        byte[] payload = new byte[len];
        java.util.Arrays.fill(payload, (byte)key);
        return new Entry(payload, key, len);
    }
    static long digest(Entry e) {
        return e.key + e.len + (e.payload[(int)e.len - 1] & 255);
    }
    static int temps = TEMPS; // not a constant, so the JIT cannot unroll the list into registers
    static long garbage(long key) {
        Temp list = null;
        for (int j = 0; j < temps; j++) list = new Temp(list, key, j);
        long sum = 0;
        for (Temp t = list; t != null; t = t.next) sum += t.a ^ t.b;
        return sum;
    }
    static long request(Entry[] table, long key, long h) {
        int slot = Bench.below(SLOTS);
        h = Bench.mix(h, digest(table[slot]));
        table[slot] = newEntry(key);
        return Bench.mix(h, garbage(key));
    }
    static int bucket(long ns) {
        int shift = ns < 64 ? 0 : 58 - Long.numberOfLeadingZeros(ns);
        return shift * 32 + (int)(ns >>> shift);
    }
    static double percentileUs(double p) {
        long seen = 0;
        int b = 0;
        while ((seen += hist[b]) < p * REQUESTS) b++;
        return (b < 64 ? b : (long)(32 + b % 32) << (b / 32 - 1)) / 1e3;
    }
    public static void main(String[] args) {
        Bench.state = 1;
        Entry[] table = new Entry[SLOTS];
        for (int i = 0; i < SLOTS; i++) table[i] = newEntry(i);
        long h = Bench.HASH_INIT, max = 0, stalls = 0, stallNs = 0, start = System.nanoTime(),
             before = start;
        for (int key = SLOTS; key < SLOTS + REQUESTS; key++) {
            h = request(table, key, h);
            long after = System.nanoTime(), ns = after - before;
            before = after;
            hist[bucket(ns)]++;
            max = Math.max(max, ns);
            if (ns >= 1_000_000) {
                stalls++;
                stallNs += ns;
            }
        }
        for (Entry e : table) h = Bench.mix(h, digest(e));
        Bench.put("loop_s", (before - start) / 1e9);
        Bench.put("p50_us", percentileUs(.5));
        Bench.put("p99_us", percentileUs(.99));
        Bench.put("p999_us", percentileUs(.999));
        Bench.put("p9999_us", percentileUs(.9999));
        Bench.put("max_ms", max / 1e6);
        Bench.put("stalls", stalls);
        Bench.put("stall_ms", stallNs / 1e6);
        Bench.checksum(h);
    }
}
