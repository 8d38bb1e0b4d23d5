package org.opkiln;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * Elements in row-major order, with a shape. It holds nothing native, so it needs no closing.
 *
 * <p>Each {@code of} copies its values, and {@link #wrap} does not. With no shape, a tensor is a scalar.
 * They throw IllegalArgumentException if the values do not fill the shape.
 */
public final class Tensor {
  private static final int MOST_AXES = 254;

  private final DataType dtype;
  private final long[] shape;
  private final int count;
  // One of these two is null.
  private final ByteBuffer numbers;
  private final byte[][] strings;

  private Tensor(DataType dtype, long[] shape, int count, ByteBuffer numbers, byte[][] strings) {
    this.dtype = dtype;
    this.shape = shape;
    this.count = count;
    this.numbers = numbers;
    this.strings = strings;
  }

  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = blank(DataType.FLOAT32, shape, values.length);
    tensor.buffer().asFloatBuffer().put(values);
    return tensor;
  }

  public static Tensor of(double[] values, long... shape) {
    Tensor tensor = blank(DataType.FLOAT64, shape, values.length);
    tensor.buffer().asDoubleBuffer().put(values);
    return tensor;
  }

  public static Tensor of(int[] values, long... shape) {
    Tensor tensor = blank(DataType.INT32, shape, values.length);
    tensor.buffer().asIntBuffer().put(values);
    return tensor;
  }

  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = blank(DataType.INT64, shape, values.length);
    tensor.buffer().asLongBuffer().put(values);
    return tensor;
  }

  public static Tensor of(boolean[] values, long... shape) {
    Tensor tensor = blank(DataType.BOOL, shape, values.length);
    for (int i = 0; i < values.length; i++) {
      tensor.numbers.put(i, (byte) (values[i] ? 1 : 0));
    }
    return tensor;
  }

  /** Strings, as UTF-8. */
  public static Tensor of(String[] values, long... shape) {
    Tensor tensor = blank(DataType.STRING, shape, values.length);
    for (int i = 0; i < values.length; i++) {
      tensor.strings[i] = values[i].getBytes(StandardCharsets.UTF_8);
    }
    return tensor;
  }

  /** Strings of any bytes, such as JPEG files. */
  public static Tensor of(byte[][] values, long... shape) {
    Tensor tensor = blank(DataType.STRING, shape, values.length);
    for (int i = 0; i < values.length; i++) {
      tensor.strings[i] = values[i].clone();
    }
    return tensor;
  }

  /**
   * A view of a buffer, direct or not, from its position to its limit. Each run reads what it then holds.
   *
   * @param data in {@code ByteOrder.nativeOrder()}, if an element has several bytes
   */
  public static Tensor wrap(DataType dtype, ByteBuffer data, long... shape) {
    if (dtype.byteSize() == 0) {
      throw new IllegalArgumentException("A buffer cannot hold " + dtype + ". For strings, use Tensor.of");
    }
    if (dtype.byteSize() > 1 && data.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException(
          "The buffer is " + data.order() + ". Call order(ByteOrder.nativeOrder()) before filling it");
    }
    long[] own = shape.clone();
    int count = count(dtype, own);
    if (data.remaining() != count * dtype.byteSize()) {
      throw new IllegalArgumentException(
          describe(dtype, own) + " takes " + count * dtype.byteSize() + " bytes, and the buffer has "
              + data.remaining() + " between its position and its limit");
    }
    return new Tensor(dtype, own, count, data.slice(), null);
  }

  public DataType dtype() {
    return dtype;
  }

  public long[] shape() {
    return shape.clone();
  }

  /** A view of the elements, in the native byte order. Strings have none. */
  public ByteBuffer buffer() {
    if (numbers == null) {
      throw new IllegalStateException("The tensor is " + this + ". Use strings() or byteStrings()");
    }
    return numbers.duplicate().order(ByteOrder.nativeOrder());
  }

  public float[] floats() {
    require(DataType.FLOAT32);
    float[] values = new float[count];
    buffer().asFloatBuffer().get(values);
    return values;
  }

  public double[] doubles() {
    require(DataType.FLOAT64);
    double[] values = new double[count];
    buffer().asDoubleBuffer().get(values);
    return values;
  }

  public int[] ints() {
    require(DataType.INT32);
    int[] values = new int[count];
    buffer().asIntBuffer().get(values);
    return values;
  }

  public long[] longs() {
    require(DataType.INT64);
    long[] values = new long[count];
    buffer().asLongBuffer().get(values);
    return values;
  }

  public boolean[] booleans() {
    require(DataType.BOOL);
    boolean[] values = new boolean[count];
    for (int i = 0; i < count; i++) {
      values[i] = numbers.get(i) != 0;
    }
    return values;
  }

  /** Read as UTF-8. */
  public String[] strings() {
    require(DataType.STRING);
    String[] values = new String[count];
    for (int i = 0; i < count; i++) {
      values[i] = Native.text(strings[i]);
    }
    return values;
  }

  public byte[][] byteStrings() {
    require(DataType.STRING);
    byte[][] values = new byte[count][];
    for (int i = 0; i < count; i++) {
      values[i] = strings[i].clone();
    }
    return values;
  }

  @Override
  public String toString() {
    return describe(dtype, shape);
  }

  /** Leaves a native copy in {@code handles[index]}, which the caller deletes even if this throws. */
  void toNative(long[] handles, int index) {
    long handle = handles[index] = Native.allocate(dtype.code, shape, count);
    if (handle == 0) {
      throw new OutOfMemoryError("There is no room for " + this);
    }
    if (strings != null) {
      for (int i = 0; i < count; i++) {
        Native.setString(handle, i, strings[i]);
      }
    } else if (count > 0) {
      Native.data(handle, numbers.capacity()).put(buffer());
    }
  }

  static Tensor fromNative(long handle) {
    DataType dtype = DataType.of(Native.form(handle, Native.DTYPE));
    if (dtype == DataType.OTHER) {
      throw new IllegalStateException("An output has a dtype that Java cannot read");
    }
    long[] shape = new long[(int) Native.form(handle, Native.RANK)];
    for (int axis = 0; axis < shape.length; axis++) {
      shape[axis] = Native.form(handle, axis);
    }
    Tensor tensor = blank(dtype, shape, count(dtype, shape));
    if (tensor.strings != null) {
      for (int i = 0; i < tensor.count; i++) {
        tensor.strings[i] = Native.getString(handle, i);
      }
    } else if (tensor.count > 0) {
      tensor.buffer().put(Native.data(handle, tensor.numbers.capacity()));
    }
    return tensor;
  }

  private static Tensor blank(DataType dtype, long[] shape, int given) {
    long[] own = shape.clone();
    int count = count(dtype, own);
    if (given != count) {
      throw new IllegalArgumentException(describe(dtype, own) + " takes " + count + " values, not " + given);
    }
    if (dtype == DataType.STRING) {
      return new Tensor(dtype, own, count, null, new byte[count][]);
    }
    return new Tensor(dtype, own, count, ByteBuffer.allocate(count * dtype.byteSize()), null);
  }

  /** The elements of a shape. It refuses every shape on which TensorFlow would abort. */
  private static int count(DataType dtype, long[] shape) {
    if (shape.length > MOST_AXES) {
      throw new IllegalArgumentException("A tensor has at most " + MOST_AXES + " axes, not " + shape.length);
    }
    long room = Integer.MAX_VALUE / Math.max(dtype.byteSize(), 1);
    long count = 1;
    for (long size : shape) {
      if (size < 0) {
        throw new IllegalArgumentException(describe(dtype, shape) + " has a negative size. Give the real one");
      }
      room /= Math.max(size, 1);
      if (room == 0) {
        throw new IllegalArgumentException(describe(dtype, shape) + " is over the limit of 2 GB");
      }
      count *= size;
    }
    return (int) count;
  }

  private void require(DataType wanted) {
    if (dtype != wanted) {
      throw new IllegalStateException("The tensor is " + this + ", not " + wanted);
    }
  }

  private static String describe(DataType dtype, long[] shape) {
    return dtype + Arrays.toString(shape);
  }
}
