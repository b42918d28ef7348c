public final class Frag {
    static final int PHASE_BYTES = 400_000_000, CHAIN = 1024;
    static final int[] SIZES = {32, 96, 256, 1024, 48};
    static class Obj {
        Obj next;
        long first, last;
    }
    static final class Obj32 extends Obj { long p0; }
    static final class Obj48 extends Obj { long p0, p1, p2; }
    static final class Obj96 extends Obj { long p0, p1, p2, p3, p4, p5, p6, p7, p8; }
    static final class Obj256 extends Obj {
        long p0, p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11, p12, p13, p14, p15, p16, p17, p18,
            p19, p20, p21, p22, p23, p24, p25, p26, p27, p28;
    }
    static final class Obj1024 extends Obj {
        long p0, p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11, p12, p13, p14, p15, p16, p17, p18,
            p19, p20, p21, p22, p23, p24, p25, p26, p27, p28, p29, p30, p31, p32, p33, p34, p35,
            p36, p37, p38, p39, p40, p41, p42, p43, p44, p45, p46, p47, p48, p49, p50, p51, p52,
            p53, p54, p55, p56, p57, p58, p59, p60, p61, p62, p63, p64, p65, p66, p67, p68, p69,
            p70, p71, p72, p73, p74, p75, p76, p77, p78, p79, p80, p81, p82, p83, p84, p85, p86,
            p87, p88, p89, p90, p91, p92, p93, p94, p95, p96, p97, p98, p99, p100, p101, p102, p103,
            p104, p105, p106, p107, p108, p109, p110, p111, p112, p113, p114, p115, p116, p117,
            p118, p119, p120, p121, p122, p123, p124;
    }

    static Obj newObj(int size) {
        return switch (size) {
      case 32 -> new Obj32();
      case 48 -> new Obj48();
      case 96 -> new Obj96();
      case 256 -> new Obj256();
      default -> new Obj1024();
    };
  }
  static Obj chain(int size, int from, int to) {
    Obj list = null;
    for (int i = from; i < to; i++) {
      Obj o = newObj(size);
      o.next = list;
      o.first = i;
      o.last = size;
      list = o;
    }
    return list;
  }
  static Obj thin(Obj o, Obj list) {
    for (Obj next; o != null; o = next) {
      next = o.next;
      if (Bench.below(20) == 0) { o.next = list; list = o; }
    }
    return list;
  }
  static Obj phase(int size) {
    int n = PHASE_BYTES / size;
    Obj[] heads = new Obj[(n + CHAIN - 1) / CHAIN];
    for (int c = 0; c < heads.length; c++) heads[c] = chain(size, c * CHAIN, Math.min(n, (c + 1) * CHAIN));
    Obj list = null;
    for (int c = 0; c < heads.length; c++) {
      list = thin(heads[c], list);
      heads[c] = null;
    }
    return list;
  }
  public static void main(String[] args) throws Exception {
    Bench.state = 3;
    long start = System.nanoTime(), h = Bench.HASH_INIT, live = 0;
    Obj[] kept = new Obj[SIZES.length];
    for (int p = 0; p < SIZES.length; p++) kept[p] = phase(SIZES[p]);
    System.gc();
    Bench.put("work_s", (System.nanoTime() - start) / 1e9);
    Bench.put("rss_gc", Bench.rssMiB());
    System.gc();
    System.gc();
    Thread.sleep(200);
    Bench.put("rss_release", Bench.rssMiB());
    for (int p = 0; p < SIZES.length; p++)
      for (Obj o = kept[p]; o != null; o = o.next) {
        h = Bench.mix(h, o.first + o.last);
        live += SIZES[p];
      }
    Bench.put("live_bytes", live);
    Bench.checksum(h);
  }
}
