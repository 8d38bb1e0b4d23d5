import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.opkiln.DataType;
import org.opkiln.Model;
import org.opkiln.Tensor;

/** Uses org.opkiln.Model rightly and wrongly, and prints "name=outcome" for each use. */
public final class ModelApp {
  static final int WIDTH = 40, THREADS = 4;
  static final float[] VALUES = new float[2 * WIDTH];
  static Tensor x;

  public static void main(String[] arguments) throws Exception {
    for (int i = 0; i < VALUES.length; i++) {
      VALUES[i] = i / 16f - 2;
    }
    x = Tensor.of(VALUES, 2, WIDTH);
    ways();
    refusals();
    dtypes();
    closing();
  }

  static void say(String name, Callable<Object> use) {
    try {
      System.out.println(name + "=" + use.call());
    } catch (Exception failure) {
      System.out.println(name + "=" + failure.getClass().getSimpleName() + ": " + failure.getMessage());
    }
  }

  static String answer(Model model, Tensor input) {
    return Arrays.toString(model.run(input)[0].floats());
  }

  static String answerOnce(Model opened) {
    try (Model model = opened) {
      return answer(model, x);
    }
  }

  /** As Android's ParcelFileDescriptor gives the number. */
  static Model openPart(long offset, long length) throws Exception {
    Field number = FileDescriptor.class.getDeclaredField("fd");
    number.setAccessible(true);
    try (FileInputStream file = new FileInputStream("app.zip")) {
      return Model.open(number.getInt(file.getFD()), offset, length);
    }
  }

  static void ways() throws Exception {
    byte[] packed = Files.readAllBytes(Path.of("m.kiln"));
    say("answer of a graph", () -> answerOnce(Model.open("m.pb")));
    say("answer of a path", () -> answerOnce(Model.open("mod\u00e8le \ud83d\ude00.kiln", 2)));
    say("answer of bytes", () -> answerOnce(Model.open(packed)));
    say("answer of a part", () -> answerOnce(openPart(4100, packed.length)));
    try (Model model = Model.open("m.kiln", 1)) {
      say("ports", () -> model.inputs() + " " + model.outputs());
      say("answer by name", () -> Arrays.toString(model.run(Map.of("x:0", x)).get("y:0").floats()));
      for (ByteBuffer buffer : List.of(ByteBuffer.allocate(323), ByteBuffer.allocateDirect(323))) {
        Tensor view = Tensor.wrap(DataType.FLOAT32, buffer.order(ByteOrder.nativeOrder()).position(3), 2, WIDTH);
        buffer.asFloatBuffer().put(VALUES);
        say("answer of a buffer, direct " + buffer.isDirect(), () -> answer(model, view));
      }
      say("no rows", () -> model.run(Tensor.of(new float[0], 0, WIDTH))[0]);
    }
    say("missing", () -> Model.open("\ud83d\ude00.kiln"));
    say("cut", () -> Model.open(Arrays.copyOf(packed, 500)));
    say("empty", () -> Model.open(new byte[0]));
    say("past the end", () -> openPart(5000, packed.length));
    say("zero in a path", () -> Model.open("m.kiln\0.txt"));
  }

  static void refusals() throws Exception {
    try (Model model = Model.open("m.kiln")) {
      say("wrong width", () -> model.run(Tensor.of(VALUES, 4, 20)));
      say("wrong dtype", () -> model.run(Tensor.of(new int[WIDTH], 1, WIDTH)));
      say("too many", () -> model.run(x, x));
      say("wrong name", () -> model.run(Map.of("x", x)));
      say("no name", () -> model.run(Map.of()));
      say("wrong reader", () -> model.run(x)[0].ints());
      say("answer after failures", () -> answer(model, x));
    }
    say("too few values", () -> Tensor.of(VALUES, 3, WIDTH));
    say("open size", () -> Tensor.of(VALUES, -1, WIDTH));
    say("overflow", () -> Tensor.of(new float[0], 1L << 40, 1L << 40, 0));
    say("too deep", () -> Tensor.of(new float[0], new long[255]));
    say("big-endian", () -> Tensor.wrap(DataType.FLOAT32, ByteBuffer.allocateDirect(4), 1));
    say("short buffer", () -> Tensor.wrap(DataType.UINT8, ByteBuffer.allocateDirect(4), 5));
  }

  static void dtypes() throws Exception {
    Tensor[] got;
    try (Model model = Model.open("echo.pb")) {
      got =
          model.run(
              Tensor.of(new String[] {"", "\ud83d\ude00\0", "long ".repeat(9)}, 3),
              Tensor.of(new int[] {-7}),
              Tensor.of(new long[] {1L << 40}, 1, 1),
              Tensor.of(new double[] {0.1, -2}, 2),
              Tensor.of(new boolean[] {true, false}, 2),
              Tensor.wrap(DataType.UINT8, ByteBuffer.wrap(new byte[] {1, -1}), 2));
    }
    say("echoed", () -> Arrays.toString(got));
    Object[] values = {got[0].strings(), got[1].ints(), got[2].longs(), got[3].doubles(), got[4].booleans()};
    say("values", () -> Arrays.deepToString(values) + " " + got[5].buffer().get(1));
  }

  static void closing() throws Exception {
    Model model = Model.open("m.kiln");
    String right = answer(model, x);
    CountDownLatch running = new CountDownLatch(THREADS);
    var pool = Executors.newFixedThreadPool(THREADS);
    List<Future<String>> ends = new ArrayList<>();
    for (int i = 0; i < THREADS; i++) {
      ends.add(
          pool.submit(
              () -> {
                try {
                  for (int runs = 0; answer(model, x).equals(right); runs++) {
                    if (runs == 20) {
                      running.countDown();
                    }
                  }
                  return "a wrong answer";
                } catch (IllegalStateException closed) {
                  return closed.getMessage();
                } finally {
                  running.countDown();
                }
              }));
    }
    running.await();
    model.close();
    model.close();
    pool.shutdown();
    for (int i = 0; i < THREADS; i++) {
      say("thread " + i, ends.get(i)::get);
    }
  }
}
