package android.util;

/** This folder holds the little of Android that TensorFlowInferenceInterface calls. */
public final class Log {
  public static int i(String tag, String message) {
    return 0;
  }

  public static int e(String tag, String message) {
    return 0;
  }
}
