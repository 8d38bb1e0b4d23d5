// From a picture's pixels to labels, for a model with one image input and one row of scores.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model.h"

namespace opkiln {

struct Guess {
  std::string label;
  float score;
};

class Classifier {
 public:
  // Reads model.properties and labels.txt. False when the model in `folder` is not an image classifier.
  bool Load(const std::string& folder);

  // `rgba` holds height() rows of width() pixels, four bytes each. The best `count` guesses come first to last.
  tensorflow::Status Classify(Model* model, const uint8_t* rgba, size_t count, std::vector<Guess>* guesses) const;

  int width() const { return width_; }
  int height() const { return height_; }

 private:
  tensorflow::Tensor Input(const uint8_t* rgba) const;

  int width_ = 0, height_ = 0, channels_ = 0;
  float mean_ = 0, std_ = 1;
  bool takes_bytes_ = false;
  std::string output_;
  std::vector<std::string> labels_;
};

}  // namespace opkiln
