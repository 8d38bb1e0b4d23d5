package org.opkiln.gpu;

/**
 * Controls where float MatMul, BatchMatMul and Conv2D run, for the whole process and from any thread.
 *
 * <p>Use it once libtensorflow_inference.so is loaded. With a library that was not built for a -gpu
 * target, the mode is always OFF and every count is 0.
 */
public final class Gpu {
  /** In the order of OpkilnGpuMode in opkiln_gpu.h. */
  public enum Mode {
    /** Everything runs on the CPU, and OpenCL is not loaded. */
    OFF,
    /** The default: ops large enough to repay their copies run on a GPU. */
    AUTO,
    /** Ops of every size run on OpenCL, even if its device is a CPU. */
    FORCE
  }

  /** In the order of OpkilnGpuCounter in opkiln_gpu.h. */
  public enum Counter {
    MATMUL_ON_DEVICE,
    MATMUL_ON_CPU,
    CONV_ON_DEVICE,
    CONV_ON_CPU,
    /** Constants copied to the device, where they stay until the session is closed. */
    WEIGHT_UPLOADS,
    /** Failures of the driver. Each op concerned then ran on the CPU. */
    ERRORS
  }

  private Gpu() {}

  /** Whether the loaded library has the offload at all. */
  public static boolean isBuiltIn() {
    try {
      nativeGetMode();
      return true;
    } catch (UnsatisfiedLinkError absent) {
      return false;
    }
  }

  public static void setMode(Mode mode) {
    if (isBuiltIn()) {
      nativeSetMode(mode.ordinal());
    }
  }

  public static Mode getMode() {
    return isBuiltIn() ? Mode.values()[nativeGetMode()] : Mode.OFF;
  }

  public static long count(Counter counter) {
    return isBuiltIn() ? nativeCount(counter.ordinal()) : 0;
  }

  public static void resetCounts() {
    if (isBuiltIn()) {
      nativeResetCounts();
    }
  }

  /** Loads OpenCL, and returns the device's name and its last error, or why there is no device. */
  public static String status() {
    return isBuiltIn() ? nativeStatus() : "this library was built without GPU offload";
  }

  private static native void nativeSetMode(int mode);

  private static native int nativeGetMode();

  private static native long nativeCount(int counter);

  private static native void nativeResetCounts();

  private static native String nativeStatus();
}
