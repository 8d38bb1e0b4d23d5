package org.opkiln.demo;

/** Pixels as 0xAARRGGBB, row by row from the top. */
public final class Picture {
  private final int[] pixels;
  private final int width;
  private final int height;

  public Picture(int[] pixels, int width, int height) {
    this.pixels = pixels;
    this.width = width;
    this.height = height;
  }

  /**
   * The whole picture at another size, as grey (1 channel) or red, green and blue (3) in 0..255.
   *
   * <p>Each value is the mean of the area that it covers, so thin strokes survive a large reduction.
   */
  public float[] resample(int toWidth, int toHeight, int channels) {
    float[] values = new float[toWidth * toHeight * channels];
    int next = 0;
    for (int row = 0; row < toHeight; row++) {
      for (int column = 0; column < toWidth; column++) {
        int top = row * height / toHeight;
        int left = column * width / toWidth;
        int bottom = Math.max(top + 1, (row + 1) * height / toHeight);
        int right = Math.max(left + 1, (column + 1) * width / toWidth);
        float red = mean(16, left, top, right, bottom);
        float green = mean(8, left, top, right, bottom);
        float blue = mean(0, left, top, right, bottom);
        if (channels == 1) {
          values[next++] = 0.299f * red + 0.587f * green + 0.114f * blue;
        } else {
          values[next++] = red;
          values[next++] = green;
          values[next++] = blue;
        }
      }
    }
    return values;
  }

  /** Of one colour, with white showing through where the picture is transparent. */
  private float mean(int shift, int left, int top, int right, int bottom) {
    long sum = 0;
    for (int y = top; y < bottom; y++) {
      for (int x = left; x < right; x++) {
        int pixel = pixels[y * width + x];
        int alpha = pixel >>> 24;
        sum += alpha * (pixel >> shift & 255) + (255 - alpha) * 255;
      }
    }
    return sum / (255f * (bottom - top) * (right - left));
  }
}
