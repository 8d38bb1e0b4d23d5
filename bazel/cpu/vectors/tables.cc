// The tables of engine/routines.h for the instruction set named by OPKILN_ISA.
#include "cpu/vectors/arithmetic.h"
#include "cpu/vectors/conversions.h"
#include "cpu/vectors/depthwise.h"
#include "cpu/vectors/reductions.h"
#include "cpu/vectors/sigmoid.h"
#include "cpu/vectors/tiles.h"
#include "cpu/vectors/winograd.h"

namespace opkiln::cpu::OPKILN_ISA {

const Arithmetic arithmetic = {{ApplyToRows<kAdd>, ApplyToRows<kSubtract>, ApplyToRows<kMultiply>, ApplyToRows<kDivide>,
                                ApplyToRows<kMaximum>, ApplyToRows<kMinimum>, ApplyToRows<kLeaky>, ApplyToRows<kCopy>,
                                ApplyToRows<kAbs>, ApplyToRows<kSqrt>}};
const RowProduct row_product = {MultiplyRow};
const Depthwise depthwise = {ConvolveDepthwiseRow};
const Winograd winograd = {WinogradInto, WinogradBack, WinogradFilter};
const Pooling pooling = {LargestOfWindow, SumOfWindow};
const Statistics statistics = {SumOfRow, LargestOfRow, ScaleRow};
const Normalising normalising = {NormaliseRow};
const Blending blending = {BlendCorners};
const Quantising quantising = {QuantiseRow};

}  // namespace opkiln::cpu::OPKILN_ISA
