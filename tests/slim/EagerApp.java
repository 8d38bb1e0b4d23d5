import org.tensorflow.DataType;
import org.tensorflow.EagerSession;
import org.tensorflow.Output;
import org.tensorflow.Tensor;
import org.tensorflow.TensorFlowException;
import org.tensorflow.Tensors;

/** Prints Relu of -2 and 3, computed eagerly, and then why an op that the library lacks is refused. */
public class EagerApp {
  public static void main(String[] arguments) {
    System.load(arguments[0]);
    try (EagerSession session = EagerSession.create(); Tensor<Float> value = Tensors.create(new float[] {-2, 3})) {
      Output<Float> x =
          session.opBuilder("Const", "x").setAttr("dtype", DataType.FLOAT).setAttr("value", value).build().output(0);
      Output<Float> y = session.opBuilder("Relu", "y").addInput(x).build().output(0);
      System.out.println("result " + java.util.Arrays.toString(y.tensor().copyTo(new float[2])));
      try {
        session.opBuilder("CollectiveReduce", "z").addInput(x).build();
      } catch (TensorFlowException refusal) {
        System.out.println("refused " + refusal.getMessage());
      }
    }
  }
}
