package org.opkiln.demo;

import android.graphics.Bitmap;
import android.graphics.BitmapFactory;
import android.graphics.Matrix;
import android.media.ExifInterface;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;

/** Reads picture files with Android's decoders. */
final class Pictures {
  private static final int LONGEST_SIDE = 1280;

  private Pictures() {}

  /** Upright, and small enough for any phone's memory. Old Android reads a photo's turn only from a file. */
  static Bitmap decode(InputStream stream, File scratch) throws IOException {
    try {
      copy(stream, scratch);
      BitmapFactory.Options options = new BitmapFactory.Options();
      options.inJustDecodeBounds = true;
      BitmapFactory.decodeFile(scratch.getPath(), options);
      options.inJustDecodeBounds = false;
      options.inSampleSize = 1;
      while (Math.max(options.outWidth, options.outHeight) / options.inSampleSize > LONGEST_SIDE) {
        options.inSampleSize *= 2;
      }
      Bitmap bitmap = BitmapFactory.decodeFile(scratch.getPath(), options);
      if (bitmap == null) {
        throw new IOException("This is not a picture that Android can read.");
      }
      Matrix turn = new Matrix();
      turn.setRotate(degrees(scratch));
      return Bitmap.createBitmap(bitmap, 0, 0, bitmap.getWidth(), bitmap.getHeight(), turn, false);
    } finally {
      scratch.delete();
    }
  }

  static Picture pixels(Bitmap bitmap) {
    int width = bitmap.getWidth();
    int height = bitmap.getHeight();
    int[] pixels = new int[width * height];
    bitmap.getPixels(pixels, 0, width, 0, 0, width, height);
    return new Picture(pixels, width, height);
  }

  private static void copy(InputStream stream, File file) throws IOException {
    try (InputStream from = stream;
        OutputStream to = new FileOutputStream(file)) {
      byte[] buffer = new byte[65536];
      for (int count = from.read(buffer); count >= 0; count = from.read(buffer)) {
        to.write(buffer, 0, count);
      }
    }
  }

  private static int degrees(File file) {
    try {
      switch (new ExifInterface(file.getPath()).getAttributeInt(ExifInterface.TAG_ORIENTATION, 0)) {
        case ExifInterface.ORIENTATION_ROTATE_90:
          return 90;
        case ExifInterface.ORIENTATION_ROTATE_180:
          return 180;
        case ExifInterface.ORIENTATION_ROTATE_270:
          return 270;
        default:
          return 0;
      }
    } catch (IOException noExif) {
      return 0;
    }
  }
}
