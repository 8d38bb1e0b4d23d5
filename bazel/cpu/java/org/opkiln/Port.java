package org.opkiln;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** An input or an output of a model. */
public final class Port {
  private final String name;
  private final DataType dtype;
  private final long[] shape;

  private Port(String name, DataType dtype, long[] shape) {
    this.name = name;
    this.dtype = dtype;
    this.shape = shape;
  }

  /** As in the manifest, such as "image:0". */
  public String name() {
    return name;
  }

  public DataType dtype() {
    return dtype;
  }

  /** With -1 for a size that varies. Null if even the rank is not known. */
  public long[] shape() {
    return shape == null ? null : shape.clone();
  }

  @Override
  public String toString() {
    return name + " " + dtype + (shape == null ? "" : Arrays.toString(shape));
  }

  static List<Port> list(long model, boolean output) {
    List<Port> ports = new ArrayList<>();
    for (int index = 0; ; index++) {
      byte[] name = Native.portName(model, output, index);
      if (name == null) {
        return Collections.unmodifiableList(ports);
      }
      int rank = (int) Native.portForm(model, output, index, Native.RANK);
      long[] shape = rank < 0 ? null : new long[rank];
      for (int axis = 0; axis < rank; axis++) {
        shape[axis] = Native.portForm(model, output, index, axis);
      }
      DataType dtype = DataType.of(Native.portForm(model, output, index, Native.DTYPE));
      ports.add(new Port(Native.text(name), dtype, shape));
    }
  }
}
