#include "classifier.h"

#include <algorithm>
#include <map>

#include "tensorflow/core/lib/core/errors.h"

namespace opkiln {

namespace tf = tensorflow;

bool Classifier::Load(const std::string& folder) {
  std::map<std::string, std::string> properties;
  for (const std::string& line : ReadLines(folder + "/model.properties")) {
    const size_t equals = line.find('=');
    properties[line.substr(0, equals)] = line.substr(equals + 1);
  }
  if (properties.empty()) return false;
  width_ = std::stoi(properties["width"]);
  height_ = std::stoi(properties["height"]);
  channels_ = std::stoi(properties["channels"]);
  mean_ = std::stof(properties["mean"]);
  std_ = std::stof(properties["std"]);
  takes_bytes_ = properties["dtype"] == "uint8";
  output_ = properties["output"];
  labels_ = ReadLines(folder + "/labels.txt");
  return true;
}

tf::Status Classifier::Classify(Model* model, const uint8_t* rgba, size_t count,
                                std::vector<Guess>* guesses) const {
  Tensors outputs;
  TF_RETURN_IF_ERROR(model->Run({Input(rgba)}, &outputs));
  const auto& names = model->output_names();
  const size_t index = std::find(names.begin(), names.end(), output_) - names.begin();
  if (index == names.size() || outputs[index].NumElements() != static_cast<int64_t>(labels_.size())) {
    return tf::errors::InvalidArgument("the model has no output ", output_, " with a score for each label");
  }
  const float* scores = outputs[index].flat<float>().data();
  guesses->clear();
  for (size_t i = 0; i < labels_.size(); ++i) guesses->push_back({labels_[i], scores[i]});
  std::stable_sort(guesses->begin(), guesses->end(),
                   [](const Guess& a, const Guess& b) { return a.score > b.score; });
  guesses->resize(std::min(count, guesses->size()));
  return tf::Status::OK();
}

tf::Tensor Classifier::Input(const uint8_t* rgba) const {
  tf::Tensor input(takes_bytes_ ? tf::DT_UINT8 : tf::DT_FLOAT, tf::TensorShape({1, height_, width_, channels_}));
  uint8_t* bytes = takes_bytes_ ? input.flat<uint8_t>().data() : nullptr;
  float* floats = takes_bytes_ ? nullptr : input.flat<float>().data();
  for (int64_t i = 0; i < input.NumElements(); ++i) {
    const uint8_t* pixel = rgba + 4 * (i / channels_);
    const float value = channels_ == 1 ? 0.299f * pixel[0] + 0.587f * pixel[1] + 0.114f * pixel[2] : pixel[i % 3];
    if (bytes) {
      bytes[i] = static_cast<uint8_t>(value + 0.5f);
    } else {
      floats[i] = (value - mean_) / std_;
    }
  }
  return input;
}

}  // namespace opkiln
