package android.os;

public final class Trace {
  public static void beginSection(String name) {}

  public static void endSection() {}
}
