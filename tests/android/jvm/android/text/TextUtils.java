package android.text;

public final class TextUtils {
  public static String join(CharSequence separator, Iterable<String> parts) {
    return String.join(separator, parts);
  }
}
