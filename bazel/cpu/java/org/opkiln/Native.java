package org.opkiln;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** opkiln.h and its tensors, by handle. The other side is api/jni.cc, which checks nothing. */
final class Native {
  /** The parts of a form besides its axes, which count from 0. */
  static final int RANK = -1, DTYPE = -2;

  /** A list of ports. The inputs of signature n are the list 2n, and its outputs 2n + 1. */
  static final int STATE = -1;

  /** What a call does, other than run the signature of that number. */
  static final int READ_STATE = -1, WRITE_STATE = -2, RESET = -3;

  private static final int INVALID_ARGUMENT = 3;

  private Native() {}

  /** Loads the library, unless the app has. */
  static void load() {
    if (!isLoaded()) {
      System.loadLibrary("tensorflow_inference");
    }
    if (!isLoaded()) {
      throw new UnsatisfiedLinkError(
          "libtensorflow_inference.so has no org.opkiln.Model. Build it with `jni: true`, and without"
              + " `backend: eigen`");
    }
  }

  private static boolean isLoaded() {
    try {
      close(0);
      return true;
    } catch (UnsatisfiedLinkError absent) {
      return false;
    }
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  /** Called by the library. */
  private static void failToOpen(int code, byte[] message) throws IOException {
    throw new IOException(text(message));
  }

  /** Called by the library. */
  private static void failToRun(int code, byte[] message) {
    if (code == INVALID_ARGUMENT) {
      throw new IllegalArgumentException(text(message));
    }
    throw new IllegalStateException(text(message));
  }

  static native long open(byte[] bytes, boolean isPath, int threads) throws IOException;

  static native long openPart(int descriptor, long offset, long size, int threads) throws IOException;

  static native void close(long model);

  /** Null past the last signature. */
  static native byte[] signatureName(long model, int index);

  /** Null past the last port. */
  static native byte[] portName(long model, int list, int index);

  static native long portForm(long model, int list, int index, int part);

  /** The array holds the inputs, and then a place for each output. */
  static native void run(long model, int what, long[] tensors);

  static native byte[] saveState(long model);

  static native void restoreState(long model, byte[] bytes);

  /** 0 if there is no room. */
  static native long allocate(int dtype, long[] shape, int count);

  static native void delete(long tensor);

  static native long form(long tensor, int part);

  /** The tensor's own memory. */
  static native ByteBuffer data(long tensor, int size);

  static native void setString(long tensor, int index, byte[] bytes);

  static native byte[] getString(long tensor, int index);
}
