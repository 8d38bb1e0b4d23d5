package org.opkiln;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** An input, an output or a part of the state of a model. */
public final class Port {
  private final String name, key;
  private final DataType dtype;
  private final long[] shape;

  private Port(String name, String prefix, DataType dtype, long[] shape) {
    this.name = name;
    String rest = name.startsWith(prefix) ? name.substring(prefix.length()) : name;
    this.key = rest.endsWith(":0") ? rest.substring(0, rest.length() - 2) : rest;
    this.dtype = dtype;
    this.shape = shape;
  }

  /** As in the manifest, such as "image:0". */
  public String name() {
    return name;
  }

  /** The name without its signature and its ":0": "x" for "encode/x:0". */
  public String key() {
    return key;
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

  static List<Port> list(long model, int list, String prefix) {
    List<Port> ports = new ArrayList<>();
    for (int index = 0; ; index++) {
      byte[] name = Native.portName(model, list, index);
      if (name == null) {
        return Collections.unmodifiableList(ports);
      }
      int rank = (int) Native.portForm(model, list, index, Native.RANK);
      long[] shape = rank < 0 ? null : new long[rank];
      for (int axis = 0; axis < rank; axis++) {
        shape[axis] = Native.portForm(model, list, index, axis);
      }
      DataType dtype = DataType.of(Native.portForm(model, list, index, Native.DTYPE));
      ports.add(new Port(Native.text(name), prefix, dtype, shape));
    }
  }
}
