import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.zip.ZipFile;
import org.opkiln.demo.Classifier;
import org.opkiln.demo.Picture;
import org.opkiln.gpu.Benchmark;
import org.tensorflow.Graph;
import org.tensorflow.Tensor;
import org.tensorflow.TensorFlow;

/** Does what the demo's screen does, on the assets in demo.apk and the pixels of an 8x8 picture. */
public final class RunDemo {
  public static void main(String[] arguments) throws Exception {
    ZipFile apk = new ZipFile("demo.apk");
    Picture picture = new Picture(Arrays.stream(arguments).mapToInt(Integer::parseInt).toArray(), 8, 8);
    try (Classifier classifier = new Classifier(name -> apk.getInputStream(apk.getEntry("assets/" + name)))) {
      print("arch", System.getProperty("os.arch"));
      print("version", TensorFlow.version());
      print("best", classifier.classify(picture).get(0).label);
      for (String line : Files.readAllLines(Paths.get("inputs.txt"))) {
        String[] words = line.split(" ");
        float[] input = new float[words.length];
        for (int i = 0; i < input.length; i++) {
          input[i] = Float.parseFloat(words[i]);
        }
        print("scores", Arrays.toString(classifier.run(input)));
      }
      print("benchmark", Benchmark.run(() -> classifier.classify(picture), 2).replace('\n', ' '));
    }
    // These cross JNI in registers, which is where the float ABIs differ.
    try (Tensor<?> single = Tensor.create(1.5f);
        Tensor<?> wide = Tensor.create(-2.25)) {
      print("scalars", single.floatValue() + " " + wide.doubleValue());
    }
    try (Graph graph = new Graph()) {
      graph.importGraphDef(new byte[] {1, 2, 3});
    } catch (IllegalArgumentException refusal) {
      print("refusal", refusal.getMessage());
    }
  }

  private static void print(String name, String value) {
    System.out.println(name + "=" + value);
  }
}
