// The attrs of an op that slides a window.
#pragma once
#include "cpu/kernels/kernel.h"
#include "tensorflow/core/framework/kernel_shape_util.h"

namespace opkiln::cpu {

class Sliding {
 public:
  Sliding(std::vector<int> strides, std::vector<int> dilations, std::vector<int> pads, const std::string& padding,
          const std::string& format)
      : strides_(std::move(strides)),
        dilations_(std::move(dilations)),
        pads_(std::move(pads)),
        padding_(padding == "SAME"       ? tf::SAME
                 : padding == "EXPLICIT" ? tf::EXPLICIT
                                         : tf::VALID),
        channels_last_(format.empty() || format.back() == 'C') {
    if (dilations_.empty()) dilations_.assign(rank(), 1);
    if (padding_ != tf::EXPLICIT) pads_.assign(2 * rank(), 0);
  }

  int rank() const { return strides_.size(); }
  int stride(int axis) const { return strides_[axis]; }

  // Why TensorFlow's CPU kernels would refuse these attrs, or null.
  const char* Fault(bool may_stride_channels = false) const {
    const size_t count = strides_.size();
    if (!channels_last_) return "On the CPU, only the NHWC and NDHWC formats are supported";
    if (count < 4 || count > 5 || dilations_.size() != count || pads_.size() != 2 * count) {
      return "Strides, dilations and paddings must be given for every dimension";
    }
    for (size_t i = 0; i < count; ++i) {
      if (strides_[i] < 1 || dilations_[i] < 1 || pads_[2 * i] < 0 || pads_[2 * i + 1] < 0) {
        return "Strides and dilations must be positive, and paddings not negative";
      }
      const bool moves =
          (strides_[i] > 1 && !(i && may_stride_channels)) || dilations_[i] > 1 || pads_[2 * i] || pads_[2 * i + 1];
      if (moves && (i == 0 || i + 1 == count))
        return "The batch and depth dimensions take no stride, dilation or padding";
    }
    return nullptr;
  }

  // Fills in the geometry, and the output's dims but for its channels, from the taps along each spatial axis.
  bool Slide(Call& call, const Dims& x, const size_t* taps, Geometry& geometry, Dims& y) const {
    if (!call.Require(x.rank == rank(), "The input does not have a dimension for each stride")) return false;
    geometry = {x.size[0], x.FromEnd(0)};
    y = x;
    Axis* axes[] = {&geometry.depth, &geometry.height, &geometry.width};
    for (int i = 1; i + 1 < rank(); ++i) {
      int64_t out, before = pads_[2 * i], after = pads_[2 * i + 1];
      const double reach = 1.0 * taps[i - 1] * dilations_[i] + x.size[i] + before + after + strides_[i];
      if (!call.Require(taps[i - 1] && reach < INT32_MAX, "The window is empty, or it or the input is too large") ||
          !call.Check(tf::GetWindowedOutputSizeVerbose(x.size[i], taps[i - 1], dilations_[i], strides_[i], padding_,
                                                       &out, &before, &after))) {
        return false;
      }
      y.size[i] = out;
      *axes[i + 4 - rank()] = {x.size[i],
                               y.size[i],
                               taps[i - 1],
                               static_cast<size_t>(strides_[i]),
                               static_cast<size_t>(dilations_[i]),
                               static_cast<size_t>(before)};
    }
    return true;
  }

 private:
  std::vector<int> strides_, dilations_, pads_;
  tf::Padding padding_;
  bool channels_last_;
};

#define OPKILN_SLIDING_ATTRS \
  Ints("strides"), Ints("dilations"), Ints("explicit_paddings"), Attr("padding").s(), Attr("data_format").s()

class ConvolutionKernel : public WeightedKernel {
 protected:
  ConvolutionKernel(tf::OpKernelConstruction* context, const char* kinds)
      : WeightedKernel(context, kinds), sliding_(OPKILN_SLIDING_ATTRS) {
    Sound(context, !sliding_.Fault(), sliding_.Fault());
  }

  // The filter's first dims are its taps.
  bool Slide(Call& call, const Dims& x, Dims& filter, Geometry& geometry, Dims& y) const {
    return WeightDims(call, filter) && call.Require(filter.rank == sliding_.rank(), "The filter has the wrong rank") &&
           sliding_.Slide(call, x, filter.size, geometry, y);
  }

  const Sliding sliding_;
};

}  // namespace opkiln::cpu
