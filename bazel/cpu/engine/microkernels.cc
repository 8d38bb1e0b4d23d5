// Chooses among the XNNPACK microkernels that microkernels.bzl compiles.
#include "cpu/engine/routines.h"

namespace opkiln::cpu {

// Declares a microkernel where it is used, by its symbol.
#define OPKILN_TEXT(x) #x
#define OPKILN_PREFIX(x) OPKILN_TEXT(x)
#define XNN(Type, name)                                                      \
  [] {                                                                       \
    extern Type name asm(OPKILN_PREFIX(__USER_LABEL_PREFIX__) "xnn_" #name); \
    return &name;                                                            \
  }()
#define HEIGHT(rows, columns, kind)                                                                     \
  {rows, [](const Tile& tile) {                                                                         \
     MultiplyWith(tile, rows, columns, XNN(Gemm, f32_gemm_minmax_ukernel_##rows##x##columns##__##kind), \
                  XNN(Igemm, f32_igemm_minmax_ukernel_##rows##x##columns##__##kind));                   \
   }}
#define INT8(tile, kind) XNN(Int8Gemm, qd8_f32_qc8w_gemm_minmax_ukernel_##tile##__##kind)
#define FUNCTIONS(sigmoid, isa, tanh, gelu)                                                                     \
  {XNN(Unary, f32_vsigmoid_ukernel__##sigmoid), XNN(Unary, f32_vtanh_ukernel__##isa##_rational_9_8_div_##tanh), \
   XNN(Unary, f32_vgelu_ukernel__##isa##_rational_12_10_div_##gelu)}
#define EXP_SUM(kind) XNN(ExpSum, f32_raddstoreexpminusmax_ukernel__##kind)

// XNNPACK counts in bytes.
using Gemm = void(size_t rows, size_t columns, size_t depth, const float* a, size_t a_stride, const float* panels,
                  float* y, size_t y_stride, size_t panel_stride, const Limits*);
using Igemm = void(size_t rows, size_t columns, size_t run, size_t pointer_bytes, const float** a, const float* panels,
                   float* y, size_t y_stride, size_t panel_stride, size_t shift, const float* zeros, const Limits*);

[[maybe_unused]] static void MultiplyWith(const Tile& tile, size_t height, size_t panel, Gemm* gemm, Igemm* igemm) {
  constexpr size_t kSize = sizeof(float);
  if (!tile.pointers) {
    return gemm(tile.rows, tile.columns, tile.run * kSize, tile.a, tile.a_stride * kSize, tile.panels, tile.y,
                tile.y_stride * kSize, panel * kSize, &tile.limits);
  }
  igemm(tile.rows, tile.columns, tile.run * kSize, tile.taps * height * sizeof(float*), tile.pointers, tile.panels,
        tile.y, tile.y_stride * kSize, panel * kSize, tile.shift * kSize, tile.a, &tile.limits);
}

const Products& products() {
#if defined(__x86_64__)
  static constexpr Products::Height kHeights[] = {HEIGHT(4, 16, fma3_broadcast), HEIGHT(5, 16, fma3_broadcast)};
  static constexpr Products kAvx2 = {16, 5, 5, kHeights};
  return CpuLevel() >= Level::kAvx512 ? avx512::own_products : CpuLevel() >= Level::kAvx2 ? kAvx2 : base::own_products;
#elif defined(__aarch64__)
  static constexpr Products::Height kHeights[] = {HEIGHT(4, 8, asm_aarch64_neonfma_cortex_a75_prfm),
                                                  HEIGHT(6, 8, asm_aarch64_neonfma_cortex_a75_prfm)};
  static constexpr Products kNeon = {8, 6, 6, kHeights};
  return kNeon;
#elif defined(__ARM_NEON)
  // Even where a 32-bit CPU has FMA, XNNPACK multiplies without it.
  static constexpr Products::Height kHeights[] = {HEIGHT(4, 8, asm_aarch32_neon_cortex_a75_prfm)};
  static constexpr Products kNeon = {8, 4, 4, kHeights};
  return kNeon;
#else
  return base::own_products;
#endif
}

const Int8Products& int8_products() {
#if defined(__x86_64__)
  static constexpr Int8Products kChoices[] = {{4, 8, 4, INT8(4x4c8, sse2_ld64), INT8(1x4c8, sse2_ld64)},
                                              {8, 8, 4, INT8(4x8c8, avx2), INT8(1x8c8, avx2)},
                                              {16, 8, 8, INT8(8x16c8, avx512skx), INT8(1x16c8, avx512skx)},
                                              {16, 8, 10, INT8(10x16c8, avx512vnni), INT8(1x16c8, avx512vnni)}};
  return kChoices[static_cast<int>(CpuLevel())];
#elif defined(__ARM_NEON)
#if defined(__aarch64__)
  static constexpr Int8Products kDot = {16, 4, 4, INT8(4x16c4, neondot), INT8(1x16c4, neondot)};
  if (CpuLevel() == Level::kDot) return kDot;
#endif
  static constexpr Int8Products kNeon = {8, 1, 4, INT8(4x8, neon_mlal_lane), INT8(1x8, neon_mlal_lane)};
  return kNeon;
#else
  static constexpr Int8Products kScalar = {4, 1, 4, INT8(4x4, scalar), INT8(1x4, scalar)};
  return kScalar;
#endif
}

const Functions& functions() {
#if defined(__x86_64__)
  static constexpr Functions kSse = FUNCTIONS(sse2_rr2_p5_div_u8, sse2, u8, u8);
  static constexpr Functions kAvx2 = FUNCTIONS(avx2_rr1_p5_div_u16, fma3, u16, u16);
  static constexpr Functions kAvx512 = {avx512::Sigmoid, XNN(Unary, f32_vtanh_ukernel__avx512f_rational_9_8_div_u32),
                                        XNN(Unary, f32_vgelu_ukernel__avx512f_rational_12_10_div_u32)};
  return CpuLevel() >= Level::kAvx512 ? kAvx512 : CpuLevel() >= Level::kAvx2 ? kAvx2 : kSse;
#elif defined(__aarch64__)
  static constexpr Functions kNeon = FUNCTIONS(aarch64_neonfma_rr1_p5_div_u8, neon, u8, u8);
  return kNeon;
#elif defined(__ARM_NEON)
  static constexpr Functions kNeon = FUNCTIONS(neon_rr2_p5_nr2recps_u8, neon, u8, u8);
  static constexpr Functions kFma = FUNCTIONS(neonfma_rr1_p5_nr2recps_u8, neon, u8, u8);
  return CpuLevel() == Level::kFma ? kFma : kNeon;
#else
  static constexpr Functions kScalar = FUNCTIONS(scalar_rr2_p5_div_u2, scalar, u2, u2);
  return kScalar;
#endif
}

ExpSum* exp_sum() {
#if defined(__x86_64__)
  if (CpuLevel() >= Level::kAvx512) return EXP_SUM(avx512f_rr2_p5_u64_acc2);
  return CpuLevel() >= Level::kAvx2 ? EXP_SUM(avx2_rr2_p5_u32_acc2) : EXP_SUM(sse2_rr2_p5_u16_acc2);
#elif defined(__aarch64__)
  return EXP_SUM(neonfma_rr1_p5_u16_acc2);
#elif defined(__ARM_NEON)
  return CpuLevel() == Level::kFma ? EXP_SUM(neonfma_rr1_p5_u16_acc2) : EXP_SUM(neon_rr2_p5_u16_acc2);
#else
  return EXP_SUM(scalar_rr2_p5_u4_acc2);
#endif
}

}  // namespace opkiln::cpu
