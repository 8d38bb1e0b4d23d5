package org.opkiln;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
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
  private final Map<String, Signature> signatures;
  private final Signature first;
  private final List<Port> state;
  /** Runs share it, and close takes it alone. */
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  /** 0 once closed. */
  private long handle;

  private Model(long handle) {
    this.handle = handle;
    signatures = Signature.byName(handle);
    first = signatures.values().iterator().next();
    state = Port.list(handle, Native.STATE, "");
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

  /** Those of the first signature. */
  public List<Port> inputs() {
    return first.inputs();
  }

  /** Those of the first signature. */
  public List<Port> outputs() {
    return first.outputs();
  }

  /** By name, in the order in which they were exported. */
  public Map<String, Signature> signatures() {
    return signatures;
  }

  /** What runs change: variables, and the keys and values of mutable tables. It may be empty. */
  public List<Port> state() {
    return state;
  }

  /**
   * Takes a tensor for each of {@link #inputs}, and gives one for each of {@link #outputs}, in their orders.
   *
   * @throws IllegalArgumentException if the model cannot take these tensors
   * @throws IllegalStateException if it is closed, or the run fails for another reason
   */
  public Tensor[] run(Tensor... tensors) {
    return run(first.name(), tensors);
  }

  /** The same, by the ports' names. */
  public Map<String, Tensor> run(Map<String, Tensor> tensors) {
    return named(outputs(), run(ordered(inputs(), tensors, false)), false);
  }

  /** Runs the signature of that name, with tensors in the order of its ports. */
  public Tensor[] run(String signature, Tensor... tensors) {
    Signature chosen = signature(signature);
    return call(chosen.index, chosen.inputs(), tensors, chosen.outputs().size());
  }

  /** The same, by the ports' keys. An input may also be given by its name. */
  public Map<String, Tensor> run(String signature, Map<String, Tensor> tensors) {
    Signature chosen = signature(signature);
    return named(chosen.outputs(), run(signature, ordered(chosen.inputs(), tensors, true)), true);
  }

  /** Puts the state back as it was at opening. This and the next four wait for the runs under way. */
  public void reset() {
    call(Native.RESET, Collections.<Port>emptyList(), new Tensor[0], 0);
  }

  /** The state as bytes, which suit this model on any CPU. */
  public byte[] saveState() {
    lock.readLock().lock();
    try {
      return Native.saveState(openHandle());
    } finally {
      lock.readLock().unlock();
    }
  }

  /**
   * Takes what {@link #saveState} gave.
   *
   * @throws IllegalArgumentException if the bytes are damaged or another model's. The state is then unchanged
   */
  public void restoreState(byte[] bytes) {
    if (bytes.length == 0) {
      throw new IllegalArgumentException("The saved state is empty");
    }
    lock.readLock().lock();
    try {
      Native.restoreState(openHandle(), bytes);
    } finally {
      lock.readLock().unlock();
    }
  }

  /** A tensor for each port of {@link #state}, by name. */
  public Map<String, Tensor> readState() {
    return named(state, call(Native.READ_STATE, Collections.<Port>emptyList(), new Tensor[0], state.size()), false);
  }

  /** Takes a tensor for each port of {@link #state}, by name. */
  public void writeState(Map<String, Tensor> tensors) {
    call(Native.WRITE_STATE, state, ordered(state, tensors, false), 0);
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

  private Signature signature(String name) {
    Signature found = signatures.get(name);
    if (found == null) {
      throw new IllegalArgumentException(
          "The model has no signature \"" + name + "\". It has: " + signatures.keySet());
    }
    return found;
  }

  private long openHandle() {
    if (handle == 0) {
      throw new IllegalStateException("The model is closed");
    }
    return handle;
  }

  private Tensor[] call(int what, List<Port> inputs, Tensor[] tensors, int outputCount) {
    if (tensors.length != inputs.size()) {
      throw new IllegalArgumentException("The model takes " + inputs + ", not " + tensors.length + " tensors");
    }
    long[] handles = new long[inputs.size() + outputCount];
    lock.readLock().lock();
    try {
      long model = openHandle();
      for (int i = 0; i < tensors.length; i++) {
        if (tensors[i] == null) {
          throw new IllegalArgumentException("There is no tensor for " + inputs.get(i));
        }
        tensors[i].toNative(handles, i);
      }
      Native.run(model, what, handles);
      Tensor[] results = new Tensor[outputCount];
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

  private static Tensor[] ordered(List<Port> ports, Map<String, Tensor> tensors, boolean takesKeys) {
    Map<String, Tensor> left = new LinkedHashMap<>(tensors);
    Tensor[] ordered = new Tensor[ports.size()];
    for (int i = 0; i < ordered.length; i++) {
      Port port = ports.get(i);
      ordered[i] = left.remove(takesKeys && left.containsKey(port.key()) ? port.key() : port.name());
    }
    if (!left.isEmpty()) {
      throw new IllegalArgumentException("The model takes " + ports + ", not " + left.keySet());
    }
    return ordered;
  }

  private static Map<String, Tensor> named(List<Port> ports, Tensor[] tensors, boolean byKey) {
    Map<String, Tensor> named = new LinkedHashMap<>();
    for (int i = 0; i < tensors.length; i++) {
      named.put(byKey ? ports.get(i).key() : ports.get(i).name(), tensors[i]);
    }
    return named;
  }

  private static void prepare(int threads) {
    if (threads < 0) {
      throw new IllegalArgumentException("The number of threads cannot be negative");
    }
    Native.load();
  }
}
