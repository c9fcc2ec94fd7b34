//===- Harness.cpp - Compiles one kernel and compares it with the interpreter -===//

#include "Harness.h"

#include "snug/Codegen/Codegen.h"
#include "snug/Interpreter/Compare.h"
#include "snug/Interpreter/Interpreter.h"
#include "snug/Kernel/ExprBuilder.h"
#include "snug/Runtime/CallMemory.h"
#include "snug/Runtime/Library.h"
#include "snug/Target/CpuLibrary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

namespace snug::testing {
namespace {

constexpr int kThreads = 3;

std::vector<std::string> processors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return {"native", "haswell"};
#endif
  return {"native"};
}

Program programOf(Kernel kernel, const Tensors &inputs, const Tensors &outputs) {
  Program program;
  Step launch;
  auto addBuffer = [&](Storage storage, size_t index, const Shape &shape) {
    program.buffers.push_back({.storage = storage, .index = int(index), .bytes = shape.bytes(), .shape = shape});
    return BufferId(program.buffers.size() - 1);
  };
  for (bool written : {false, true})
    for (const Tensor &tensor : written ? outputs : inputs) {
      std::vector<Port> &ports = written ? program.signature.outputs : program.signature.arguments;
      launch.buffers.push_back(addBuffer(written ? Storage::Output : Storage::Argument, ports.size(), tensor.shape()));
      ports.push_back({.shape = tensor.shape()});
      kernel.slots.push_back({tensor.shape().type, tensor.shape().elements(), written});
    }
  kernel.threads = program.target.threads = kThreads;
  program.footprint.tempBytes = cpuLibraryWorkspace(kernel);
  if (program.footprint.tempBytes > 0)
    launch.workspace = addBuffer(Storage::Arena, 0, {DType::U8, {program.footprint.tempBytes}});
  program.kernels.push_back(std::move(kernel));
  program.entry.push_back(std::move(launch));
  return program;
}

Tensors run(const Library &library, const Tensors &inputs, int threads, bool inPlace) {
  const Signature &signature = library.description().signature;
  CallMemory memory(signature, library.description().footprint.tempBytes, /*guarded=*/true);
  for (size_t i = 0; i < inputs.size(); ++i)
    std::memcpy(memory.arguments[i], inputs[i].data(), inputs[i].shape().bytes());
  if (inPlace)
    std::copy(memory.arguments.end() - int64_t(memory.outputs.size()), memory.arguments.end(), memory.outputs.begin());
  auto *entry = reinterpret_cast<int (*)(void *const *, void *const *, void *, int)>(library.symbol("run"));
  library.check(entry(memory.arguments.data(), memory.outputs.data(), memory.arena, threads));
  Tensors results;
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    results.emplace_back(signature.outputs[i].shape);
    std::memcpy(results[i].data(), memory.outputs[i], results[i].shape().bytes());
  }
  return results;
}

/// The sign of a NaN depends on the order of an instruction's operands.
bool sameButForNans(const Tensor &x, const Tensor &y) {
  for (int64_t i = 0; i < x.shape().elements(); ++i)
    if (x.bitsAt(i) != y.bitsAt(i) && !(std::isnan(x.numberAt(i)) && std::isnan(y.numberAt(i))))
      return false;
  return true;
}

/// A scan's sums are grouped by the width of a vector, and those of halves by the matrix unit.
bool roundsByInstructionSet(const Kernel &kernel) {
  const auto *product = std::get_if<ContractionKernel>(&kernel.body);
  return product ? isFloat(product->type) && possibleTerms(*product).size() > 1
                 : std::holds_alternative<ScanKernel>(kernel.body);
}

} // namespace

void expectKernelGives(Kernel kernel, const Tensors &inputs, const Tensors &expected) {
  Program program = programOf(kernel, inputs, expected);
  Tensors first;
  for (const std::string &cpu : processors()) {
    SCOPED_TRACE(cpu);
    CodegenOptions options{.name = "test", .description = printDescription(describe(program, "test", cpu)), .cpu = cpu};
    Library library = Library::fromBytes(generateCpu(program, options));
    Tensors results = run(library, inputs, 1, false);
    ASSERT_EQ(mismatch(results, expected), "");
    Tensors shared = run(library, inputs, kThreads, kernel.inPlace);
    // LAPACK's own threads group its sums in another way.
    if (std::holds_alternative<LapackKernel>(kernel.body))
      EXPECT_EQ(mismatch(shared, expected), "");
    else
      EXPECT_TRUE(shared == results) << "threads or aliasing changed the bits";
    if (first.empty() || roundsByInstructionSet(kernel))
      first = results;
    EXPECT_TRUE(llvm::equal(results, first, sameButForNans)) << "the instruction set changed the bits";
  }
}

Tensors interpretOne(Op op, const Tensors &operands, ArrayRef<Shape> shapes, Attributes attributes,
                     ArrayRef<Region> regions) {
  Builder b;
  Values values;
  for (const Tensor &operand : operands)
    values.push_back(b.parameter(operand.shape()));
  return interpret(b.finish(b.add(op, values, shapes, std::move(attributes), regions)), operands);
}

ScalarFunction functionOf(const Graph &region) {
  ExprBuilder e;
  std::vector<ExprId> ids;
  for (const Node &node : region.nodes) {
    SmallVector<ExprId> operands;
    for (Value operand : node.operands)
      operands.push_back(ids[operand.node]);
    DType type = node.shape().type;
    ids.push_back(node.op == Op::Parameter     ? e.argument(int(ids.size()), type)
                  : node.op == Op::Constant    ? e.constant(type, node.as<Tensor>().bitsAt(0))
                  : node.is(ScalarOp::Convert) ? e.convert(operands[0], type)
                  : node.is(ScalarOp::Bitcast) ? e.bitcast(operands[0], type)
                                               : e.apply(node.as<ScalarOp>(), operands));
  }
  ScalarFunction function;
  for (Value result : region.results)
    function.results.push_back(ids[result.node]);
  SmallVector<ExprId *> roots;
  for (ExprId &result : function.results)
    roots.push_back(&result);
  function.exprs = extractExprs(e.all(), roots);
  return function;
}

} // namespace snug::testing
