package org.opkiln.demo;

import java.io.BufferedReader;
import java.io.Closeable;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Properties;
import org.tensorflow.contrib.android.TensorFlowInferenceInterface;

/** Names what a picture shows. It knows nothing of screens, so it also runs on a plain JVM. Use one thread. */
public final class Classifier implements Closeable {
  /** Where model.pb, model.properties and labels.txt come from. */
  public interface Assets {
    InputStream open(String name) throws IOException;
  }

  /** A class and the model's score for it. The best sorts first. */
  public static final class Guess implements Comparable<Guess> {
    public final String label;
    public final float score;

    Guess(String label, float score) {
      this.label = label;
      this.score = score;
    }

    @Override
    public int compareTo(Guess other) {
      return Float.compare(other.score, score);
    }
  }

  private final TensorFlowInferenceInterface tensorflow;
  private final List<String> labels = new ArrayList<>();
  private final String input;
  private final String output;
  private final boolean takesBytes;
  private final int height;
  private final int width;
  private final int channels;
  private final float mean;
  private final float std;

  public Classifier(Assets assets) throws IOException {
    Properties model = new Properties();
    try (BufferedReader text = read(assets, "model.properties")) {
      model.load(text);
    }
    input = model.getProperty("input");
    output = model.getProperty("output");
    takesBytes = model.getProperty("dtype").equals("uint8");
    height = Integer.parseInt(model.getProperty("height"));
    width = Integer.parseInt(model.getProperty("width"));
    channels = Integer.parseInt(model.getProperty("channels"));
    mean = Float.parseFloat(model.getProperty("mean"));
    std = Float.parseFloat(model.getProperty("std"));
    try (BufferedReader text = read(assets, "labels.txt")) {
      for (String line = text.readLine(); line != null; line = text.readLine()) {
        labels.add(line);
      }
    }
    try (InputStream graph = assets.open("model.pb")) {
      tensorflow = new TensorFlowInferenceInterface(graph);
    }
  }

  /** Every class, best first. */
  public List<Guess> classify(Picture picture) {
    float[] scores = run(prepare(picture));
    List<Guess> guesses = new ArrayList<>();
    for (int i = 0; i < scores.length; i++) {
      guesses.add(new Guess(labels.get(i), scores[i]));
    }
    Collections.sort(guesses);
    return guesses;
  }

  /** The model's input for a picture of any size. */
  public float[] prepare(Picture picture) {
    float[] values = picture.resample(width, height, channels);
    for (int i = 0; i < values.length; i++) {
      values[i] = (values[i] - mean) / std;
    }
    return values;
  }

  /** One score for each label. */
  public float[] run(float[] values) {
    if (takesBytes) {
      byte[] bytes = new byte[values.length];
      for (int i = 0; i < values.length; i++) {
        bytes[i] = (byte) Math.round(values[i]);
      }
      tensorflow.feed(input, bytes, 1, height, width, channels);
    } else {
      tensorflow.feed(input, values, 1, height, width, channels);
    }
    tensorflow.run(new String[] {output});
    float[] scores = new float[labels.size()];
    tensorflow.fetch(output, scores);
    return scores;
  }

  @Override
  public void close() {
    tensorflow.close();
  }

  private static BufferedReader read(Assets assets, String name) throws IOException {
    return new BufferedReader(new InputStreamReader(assets.open(name), "UTF-8"));
  }
}
