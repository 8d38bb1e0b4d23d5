// Runs the app's core on Linux: check MODEL SAMPLE...
//
// Each SAMPLE folder gains output0, output1 and so on. If it holds picture.rgba, it also gains guesses.txt.

#include <iostream>

#include "Core/classifier.h"
#include "Core/model.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/lib/core/errors.h"
#include "tensorflow/core/platform/env.h"

namespace tf = tensorflow;

static tf::Status Check(const std::string& folder, const std::vector<std::string>& samples) {
  tf::Env* env = tf::Env::Default();
  opkiln::Model model;
  TF_RETURN_IF_ERROR(model.Load(folder));
  opkiln::Classifier classifier;
  const bool classifies = classifier.Load(folder);

  for (const std::string& sample : samples) {
    opkiln::Tensors outputs;
    TF_RETURN_IF_ERROR(model.RunSample(sample, &outputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      tf::TensorProto message;
      outputs[i].AsProtoField(&message);
      TF_RETURN_IF_ERROR(tf::WriteBinaryProto(env, sample + "/output" + std::to_string(i), message));
    }

    std::string rgba, text;
    if (!classifies || !tf::ReadFileToString(env, sample + "/picture.rgba", &rgba).ok()) continue;
    std::vector<opkiln::Guess> guesses;
    TF_RETURN_IF_ERROR(classifier.Classify(&model, reinterpret_cast<const uint8_t*>(rgba.data()), 3, &guesses));
    for (const opkiln::Guess& guess : guesses) text += std::to_string(guess.score) + " " + guess.label + "\n";
    TF_RETURN_IF_ERROR(tf::WriteStringToFile(env, sample + "/guesses.txt", text));
  }
  return tf::Status::OK();
}

int main(int argc, char** argv) {
  const tf::Status status = argc < 2 ? tf::errors::InvalidArgument("usage: check MODEL SAMPLE...")
                                     : Check(argv[1], {argv + 2, argv + argc});
  if (!status.ok()) std::cerr << status.ToString() << "\n";
  return status.ok() ? 0 : 1;
}
