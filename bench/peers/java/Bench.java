import java.nio.file.*;

/** Shared by all workloads: PRNG (splitmix64), checksum, RSS. */
final class Bench {
    static final long HASH_INIT = 0xcbf29ce484222325L;
    static long state;

    static long next() {
        long z = state += 0x9e3779b97f4a7c15L;
        z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9L;
        z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
        return z ^ (z >>> 31);
    }
    static int below(int n) {
        return (int)(((next() >>> 32) * n) >>> 32);
    }
    static long mix(long h, long v) {
        return (h ^ v) * 0x100000001b3L;
    }
    static void put(String name, Object v) {
        System.out.println(name.concat("=").concat(v.toString()));
    }
    static void checksum(long h) {
        put("checksum", java.util.HexFormat.of().toHexDigits(h));
    }
    static double rssMiB() throws Exception {
        return Long.parseLong(Files.readString(Path.of("/proc/self/statm")).split(" ")[1]) / 256.0;
    }
}
