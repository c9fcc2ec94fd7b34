//===- VendorCommands.cpp - The command for a call to cuBLASLt or cuDNN ---===//

#include "VendorCommands.h"

#include "Launcher/CublasLt.h"

#include <llvm/ADT/STLExtras.h>

#include <cstring>

namespace snug {

static int64_t libraryType(DType type) {
  using enum DType;
  return type == F16    ? CUDA_R_16F
         : type == BF16 ? CUDA_R_16BF
         : type == F32  ? CUDA_R_32F
         : type == F64  ? CUDA_R_64F
         : type == S8   ? CUDA_R_8I
                        : CUDA_R_32I;
}

static SnugGpuLayout layoutOf(const VendorCall::Matrix &matrix, DType type, int64_t rows, int64_t columns) {
  if (matrix.isTransposed)
    std::swap(rows, columns);
  return {libraryType(type), matrix.isTransposed, rows, columns, matrix.pitch, matrix.batchStride};
}

std::optional<Command> productCommand(const VendorCall &call, llvm::function_ref<Place(GpuBinding)> placeOf,
                                      std::vector<SnugGpuProduct> &products) {
  const VendorCall::Matrix matrices[SNUG_GPU_MATRICES] = {call.left, call.right, call.addend.value_or(call.result),
                                                          call.result};
  SnugGpuProductCall operands{.work =
                                  call.workBytes > 0 ? placeOf({.offset = call.workOffset}) : Place{SNUG_GPU_NUMBER}};
  for (auto [matrix, operand] : llvm::zip_equal(matrices, operands.matrices)) {
    operand.start = placeOf(matrix.start);
    for (auto &shift : operand.shifts)
      shift.counter = Place{SNUG_GPU_NUMBER};
    for (auto [number, shift] : llvm::enumerate(matrix.shifts)) {
      Place counter = placeOf({shift.first});
      if (number == SNUG_GPU_SHIFTS || counter.base != SNUG_GPU_COUNTER)
        return std::nullopt;
      operand.shifts[number] = {counter, shift.second};
    }
  }
  DType sums = isHalf(call.resultType) ? DType::F32 : call.resultType;
  SnugGpuProduct product{.computeType = call.usesTf32        ? CUBLAS_COMPUTE_32F_FAST_TF32
                                        : sums == DType::F32 ? CUBLAS_COMPUTE_32F
                                        : sums == DType::F64 ? CUBLAS_COMPUTE_64F
                                                             : CUBLAS_COMPUTE_32I,
                         .scaleType = libraryType(sums),
                         .batch = call.batch,
                         .hasAddend = call.addend.has_value(),
                         .workBytes = call.workBytes,
                         .layouts = {layoutOf(matrices[0], call.factorType, call.rows, call.terms),
                                     layoutOf(matrices[1], call.factorType, call.terms, call.columns),
                                     layoutOf(matrices[2], call.resultType, call.rows, call.columns),
                                     layoutOf(matrices[3], call.resultType, call.rows, call.columns)}};
  if (const auto &shape = call.convolution) {
    product.convolution = {shape->makesFilter, shape->images, shape->channels, shape->features};
    for (auto [to, from] : llvm::zip_equal(product.convolution.sides, shape->sides))
      to = {from.image, from.output, from.taps, from.padding, from.stride, from.dilation};
  }
  auto isSame = [&](const SnugGpuProduct &other) { return std::memcmp(&other, &product, sizeof product) == 0; };
  operands.product = llvm::find_if(products, isSame) - products.begin();
  if (operands.product == std::ssize(products))
    products.push_back(product);
  return commandOf(SNUG_GPU_PRODUCT, operands);
}

} // namespace snug
