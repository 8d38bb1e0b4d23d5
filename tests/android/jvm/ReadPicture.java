import java.awt.image.BufferedImage;
import java.io.File;
import java.util.Arrays;
import javax.imageio.ImageIO;
import org.opkiln.demo.Picture;

/** FILE WIDTH HEIGHT CHANNELS: prints a picture's pixels as the JDK decodes them, then as the demo resamples them. */
public final class ReadPicture {
  public static void main(String[] arguments) throws Exception {
    BufferedImage image = ImageIO.read(new File(arguments[0]));
    int width = image.getWidth();
    int height = image.getHeight();
    int[] pixels = image.getRGB(0, 0, width, height, null, 0, width);
    int[] to = Arrays.stream(arguments).skip(1).mapToInt(Integer::parseInt).toArray();
    System.out.println(Arrays.toString(pixels));
    System.out.println(Arrays.toString(new Picture(pixels, width, height).resample(to[0], to[1], to[2])));
  }
}
