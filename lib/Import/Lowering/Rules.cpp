//===- Rules.cpp - The tables of lowering rules ---------------------------===//

#include "Rules.h"

namespace snug::import {
namespace {

Rules collect(bool customCalls) {
  Rules rules;
  for (const Family &family : families())
    if (family.isCustomCall == customCalls)
      family.add(rules);
  return rules;
}

} // namespace

ArrayRef<Family> families() {
  static constexpr Family kFamilies[] = {
      {"Elementwise", addElementwiseRules},
      {"Special functions", addSpecialFunctionRules},
      {"Movement", addMovementRules},
      {"Indexing", addIndexingRules},
      {"Folds and sorts", addReductionRules},
      {"Linear algebra", addLinearAlgebraRules},
      {"Batch normalisation", addNormalizationRules},
      {"Random bits", addRandomRules},
      {"Control flow", addControlFlowRules},
      {"On one device", addDeviceRules},
      {.title = "annotations", .add = addAnnotationCalls, .isCustomCall = true},
      {.title = "special functions", .add = addSpecialFunctionCalls, .isCustomCall = true},
      {.title = "top-k", .add = addTopKCalls, .isCustomCall = true},
      {.title = "random bits", .add = addRandomCalls, .isCustomCall = true},
      {.title = "XLA's libraries", .add = addLibraryCalls, .isCustomCall = true},
      {.title = "triangular", .add = addTriangularCalls, .isCustomCall = true},
      {.title = "tridiagonal", .add = addTridiagonalCalls, .isCustomCall = true},
      {.title = "sparse", .add = addSparseCalls, .isCustomCall = true},
      {.title = "run by LAPACK or cuSOLVER", .add = addFactorizationCalls, .isCustomCall = true},
      {.title = "run by the caller", .add = addCallbacks, .isCustomCall = true}};
  return kFamilies;
}

const Rules &operationRules() {
  static const Rules rules = collect(/*customCalls=*/false);
  return rules;
}

const Rules &customCallRules() {
  static const Rules rules = collect(/*customCalls=*/true);
  return rules;
}

const std::map<std::string, std::string, std::less<>> &opaqueOperations() {
  static const auto operations = [] {
    std::map<std::string, std::string, std::less<>> table;
    auto add = [&](const char *advice, std::initializer_list<const char *> names) {
      for (const char *name : names)
        table[name] = advice;
    };
    add("a compiled library has no channel to the host: pass the data as arguments and results",
        {"infeed", "outfeed", "send", "send_done", "recv", "recv_done"});
    add("a compiled library has no hidden state: draw from a key, as jax.random does",
        {"rng", "rng_get_and_update_state", "xla.rng_get_and_update_state"});
    add("export the program with fixed shapes",
        {"set_dimension_size", "dynamic_conv", "dynamic_gather", "dynamic_pad", "real_dynamic_slice"});
    add("export the program without quantized or scaled types",
        {"uniform_quantize", "uniform_dequantize", "scaled_dot", "stochastic_convert"});
    add("use the module from before XLA's optimizations", {"shuffle"});
    add("legalize it to current StableHLO first", {"einsum", "unary_einsum", "torch_index_select"});
    add("snug compiles for one device: export the program without a mesh or pmap",
        {"ragged_all_to_all", "manual_computation", "collective_reduce", "async_start", "async_done"});
    return table;
  }();
  return operations;
}

} // namespace snug::import
