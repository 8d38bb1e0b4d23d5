import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.opkiln.DataType;
import org.opkiln.Model;
import org.opkiln.Tensor;

/** Prints the packed classifier's scores for the file "pixels". */
public final class RunModel {
  public static void main(String[] arguments) throws Exception {
    ByteBuffer pixels = ByteBuffer.wrap(Files.readAllBytes(Path.of("pixels"))).order(ByteOrder.nativeOrder());
    try (Model model = Model.open("digits.kiln")) {
      Tensor pictures = Tensor.wrap(DataType.FLOAT32, pixels, pixels.remaining() / 256, 8, 8, 1);
      System.out.println(Arrays.toString(model.run(pictures)[0].floats()));
    }
  }
}
