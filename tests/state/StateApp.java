import java.util.Arrays;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.opkiln.Model;
import org.opkiln.Tensor;

/** Runs signatures and keeps state through org.opkiln.Model, and prints "name=outcome" for each use. */
public final class StateApp {
  static final int THREADS = 8;

  public static void main(String[] arguments) throws Exception {
    byte[] learned = train();
    refusals(learned);
    say("first runs of the .pb", () -> firstRuns("counter.pb"));
    say("first runs of the .kiln", () -> firstRuns("counter.kiln"));
    try (Model model = Model.open("multisig.pb")) {
      say("signatures", model::signatures);
      say("first", () -> model.run(ramp(1, 4))[0]);
      say("by key", () -> model.run("encode", Map.of("x", ramp(1, 8))));
      say("by name", () -> model.run("encode", Map.of("encode/x:0", ramp(1, 8))));
      model.reset();
      model.restoreState(model.saveState());
      say("no state", () -> model.state() + " " + model.readState());
    }
  }

  static void say(String name, Callable<Object> use) {
    try {
      System.out.println(name + "=" + use.call());
    } catch (Exception failure) {
      System.out.println(name + "=" + failure.getClass().getSimpleName() + ": " + failure.getMessage());
    }
  }

  static Tensor ramp(int rows, int width) {
    float[] values = new float[rows * width];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) Math.sin(i * i);
    }
    return Tensor.of(values, rows, width);
  }

  static String served(Model model) {
    return Arrays.toString(model.run("serving_default", ramp(3, 8))[0].floats());
  }

  static byte[] train() throws Exception {
    Map<String, Tensor> batch = Map.of("x", ramp(3, 8), "y", Tensor.of(new float[] {1, 0, 0, 0, 1, 0, 0, 0, 1}, 3, 3));
    byte[] learned;
    Map<String, Tensor> tensors;
    try (Model model = Model.open("train.kiln")) {
      say("state", model::state);
      say("before", () -> served(model));
      float[] losses = new float[30];
      for (int step = 0; step < losses.length; step++) {
        losses[step] = model.run("train", batch).get("loss").floats()[0];
      }
      say("losses", () -> Arrays.toString(losses));
      say("after", () -> served(model));
      learned = model.saveState();
      tensors = model.readState();
      model.reset();
      say("reset", () -> served(model));
    }
    try (Model model = Model.open("train.pb")) {
      model.restoreState(learned);
      say("restored", () -> served(model));
      model.reset();
      model.writeState(tensors);
      say("written", () -> served(model));
    }
    return learned;
  }

  static void refusals(byte[] learned) throws Exception {
    byte[] flipped = learned.clone();
    flipped[flipped.length - 5] ^= 1;
    Model model = Model.open("train.kiln"), other = Model.open("kws.kiln");
    Map<String, byte[]> wrong =
        Map.of("flipped", flipped, "cut", Arrays.copyOf(learned, 40), "zeros", new byte[99], "foreign", other.saveState());
    wrong.forEach((name, bytes) -> say(name, () -> { model.restoreState(bytes); return "taken"; }));
    say("wrong shape", () -> { model.writeState(Map.of("head", ramp(3, 8))); return "taken"; });
    say("no such signature", () -> model.run("Train", ramp(3, 8)));
    say("unchanged", () -> served(model));
    other.close();
    model.close();
    say("closed", model::saveState);
  }

  /** The totals that are seen after each of many new models has had its first runs all at once. */
  static TreeSet<Float> firstRuns(String path) throws Exception {
    TreeSet<Float> totals = new TreeSet<>();
    var pool = Executors.newFixedThreadPool(THREADS);
    for (int turn = 0; turn < 40; turn++) {
      try (Model model = Model.open(path)) {
        CyclicBarrier start = new CyclicBarrier(THREADS);
        Callable<Object> add = () -> { start.await(); return model.run("add", Tensor.of(new float[16], 16)); };
        for (Future<Object> done : pool.invokeAll(java.util.Collections.nCopies(THREADS, add))) {
          done.get();
        }
        model.run("clear");
        totals.add(model.run("total")[0].floats()[0]);
      }
    }
    pool.shutdown();
    return totals;
  }
}
