package org.opkiln;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One way to run a model. */
public final class Signature {
  final int index;
  private final String name;
  private final List<Port> inputs, outputs;

  private Signature(long model, int index, String name, boolean isAlone) {
    this.index = index;
    this.name = name;
    String prefix = isAlone ? "" : name + "/";
    inputs = Port.list(model, 2 * index, prefix);
    outputs = Port.list(model, 2 * index + 1, prefix);
  }

  /** "serving_default" if the model was saved with none. */
  public String name() {
    return name;
  }

  public List<Port> inputs() {
    return inputs;
  }

  public List<Port> outputs() {
    return outputs;
  }

  @Override
  public String toString() {
    return inputs + " -> " + outputs;
  }

  static Map<String, Signature> byName(long model) {
    Map<String, Signature> signatures = new LinkedHashMap<>();
    boolean isAlone = Native.signatureName(model, 1) == null;
    for (int index = 0; ; index++) {
      byte[] bytes = Native.signatureName(model, index);
      if (bytes == null) {
        return Collections.unmodifiableMap(signatures);
      }
      String name = Native.text(bytes);
      signatures.put(name, new Signature(model, index, name, isAlone));
    }
  }
}
