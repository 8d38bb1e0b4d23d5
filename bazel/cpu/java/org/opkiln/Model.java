package org.opkiln;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * An open .pb or .kiln. Several threads may run it at once. Only {@link #close} frees it.
 *
 * <pre>{@code
 * try (Model model = Model.open("digits.kiln")) {
 *   float[] scores = model.run(Tensor.of(pixels, 1, 8, 8, 1))[0].floats();
 * }
 * }</pre>
 *
 * <p>Each {@code open} loads libtensorflow_inference.so if need be, and throws IOException for a model that
 * is missing, damaged or built for another library. A run uses up to {@code threads} threads; with 0, the
 * default, one for each core.
 */
public final class Model implements AutoCloseable {
  private final List<Port> inputs, outputs;
  /** Runs share it, and close takes it alone. */
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  /** 0 once closed. */
  private long handle;

  private Model(long handle) {
    this.handle = handle;
    inputs = Port.list(handle, false);
    outputs = Port.list(handle, true);
  }

  public static Model open(String path) throws IOException {
    return open(path, 0);
  }

  /** A .kiln is mapped, so it must not be written to while it is open: replace it by renaming. */
  public static Model open(String path, int threads) throws IOException {
    if (path.indexOf('\0') >= 0) {
      throw new IOException("The path holds a zero character");
    }
    prepare(threads);
    return new Model(Native.open((path + '\0').getBytes(StandardCharsets.UTF_8), true, threads));
  }

  public static Model open(byte[] model) throws IOException {
    return open(model, 0);
  }

  /** The bytes are copied. */
  public static Model open(byte[] model, int threads) throws IOException {
    if (model.length == 0) {
      throw new IOException("The model is empty");
    }
    prepare(threads);
    return new Model(Native.open(model, false, threads));
  }

  public static Model open(int descriptor, long offset, long length) throws IOException {
    return open(descriptor, offset, length, 0);
  }

  /**
   * A part of an open file, which the caller may close at once. For Android's AssetFileDescriptor, pass
   * {@code getParcelFileDescriptor().getFd()}, {@code getStartOffset()} and {@code getLength()}. A .kiln is
   * mapped if the offset is a multiple of 64, and copied if not.
   */
  public static Model open(int descriptor, long offset, long length, int threads) throws IOException {
    prepare(threads);
    return new Model(Native.openPart(descriptor, offset, length, threads));
  }

  public List<Port> inputs() {
    return inputs;
  }

  public List<Port> outputs() {
    return outputs;
  }

  /**
   * Takes a tensor for each of {@link #inputs}, and gives one for each of {@link #outputs}, in their orders.
   *
   * @throws IllegalArgumentException if the model cannot take these tensors
   * @throws IllegalStateException if it is closed, or the run fails for another reason
   */
  public Tensor[] run(Tensor... tensors) {
    if (tensors.length != inputs.size()) {
      throw new IllegalArgumentException("The model takes " + inputs + ", not " + tensors.length + " tensors");
    }
    long[] handles = new long[inputs.size() + outputs.size()];
    lock.readLock().lock();
    try {
      if (handle == 0) {
        throw new IllegalStateException("The model is closed");
      }
      for (int i = 0; i < tensors.length; i++) {
        if (tensors[i] == null) {
          throw new IllegalArgumentException("There is no tensor for " + inputs.get(i));
        }
        tensors[i].toNative(handles, i);
      }
      Native.run(handle, handles);
      Tensor[] results = new Tensor[outputs.size()];
      for (int i = 0; i < results.length; i++) {
        results[i] = Tensor.fromNative(handles[tensors.length + i]);
      }
      return results;
    } finally {
      for (long tensor : handles) {
        Native.delete(tensor);
      }
      lock.readLock().unlock();
    }
  }

  /** The same, by the ports' names. */
  public Map<String, Tensor> run(Map<String, Tensor> tensors) {
    Map<String, Tensor> left = new LinkedHashMap<>(tensors);
    Tensor[] ordered = new Tensor[inputs.size()];
    for (int i = 0; i < ordered.length; i++) {
      ordered[i] = left.remove(inputs.get(i).name());
    }
    if (!left.isEmpty()) {
      throw new IllegalArgumentException("The model takes " + inputs + ", not " + left.keySet());
    }
    Tensor[] results = run(ordered);
    Map<String, Tensor> named = new LinkedHashMap<>();
    for (int i = 0; i < results.length; i++) {
      named.put(outputs.get(i).name(), results[i]);
    }
    return named;
  }

  /** Waits for the runs under way. Their outputs stay valid, and closing again does nothing. */
  @Override
  public void close() {
    lock.writeLock().lock();
    try {
      Native.close(handle);
      handle = 0;
    } finally {
      lock.writeLock().unlock();
    }
  }

  private static void prepare(int threads) {
    if (threads < 0) {
      throw new IllegalArgumentException("The number of threads cannot be negative");
    }
    Native.load();
  }
}
