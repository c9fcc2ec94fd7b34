//===- Verify.cpp - Checks that a graph is well formed --------------------===//

#include "snug/Graph/Verify.h"

#include "NodeCheck.h"
#include "snug/Graph/Effects.h"
#include "snug/Support/Error.h"

#include <fmt/format.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

bool hasItsAttributes(const Node &node) {
  switch (node.op) {
#define SNUG_OP(name, text, Attrs, ...)                                                                                \
  case Op::name:                                                                                                       \
    return node.attributes ? std::holds_alternative<Attrs>(*node.attributes) : std::is_same_v<Attrs, NoAttrs>;
#include "snug/Graph/Ops.def"
  }
  return false;
}

bool isDefinedBefore(const Graph &graph, Value value, NodeId end) {
  return value.node >= 0 && value.node < end && value.result >= 0 && value.result < graph[value].resultCount();
}

void checkStructure(const Graph &graph, NodeId id) {
  const Node &node = graph[id];
  require((node.op == Op::Parameter) == (id < graph.parameterCount), "the parameters must come first");
  for (Value operand : node.operands)
    require(isDefinedBefore(graph, operand, id), "an operand is not a result of an earlier node");
  for (const Shape &shape : node.shapes)
    require(llvm::all_of(shape.dims, [](int64_t extent) { return extent >= 0; }), "an extent is negative");
  require(hasItsAttributes(node), "its attributes are another operation's");
  int regions = infoOf(node.op).regions;
  require(regions == OpInfo::kOneOrMore ? !node.regions.empty() : int(node.regions.size()) == regions,
          "it has the wrong number of regions");
}

/// `reads` counts those of the graph's tokens.
void checkTokens(const Graph &graph, const Node &node, llvm::SmallDenseMap<Value, int> &reads) {
  int taken = 0;
  for (auto [number, operand] : llvm::enumerate(node.operands))
    if (isToken(graph.shapeOf(operand))) {
      require(++reads[operand] == 1, "its token has been read already, so an effect is repeated or has no order");
      require(!isLoop(node.op) || int(number) < node.resultCount(), "a loop must carry its token");
      ++taken;
    }
  bool passesTokens = isControlFlow(node.op) || (node.op == Op::Opaque && node.as<OpaqueAttrs>().hasEffect);
  require(node.op == Op::Parameter || (taken == llvm::count_if(node.shapes, isToken) && taken <= passesTokens),
          "only an effect or control flow takes a token, and it gives one for it");
  require(!taken || node.op != Op::For || node.as<ForAttrs>().workers == 1, "trips with effects cannot run at once");
}

/// Given that each node passes a token on, and that none is read twice.
std::string faultInEndOfChain(const Graph &graph, llvm::SmallDenseMap<Value, int> &reads) {
  for (Value result : graph.results)
    if (isToken(graph.shapeOf(result)) && ++reads[result] > 1)
      return "return: its token has been read already, so an effect is dropped or has no order";
  for (NodeId id = graph.parameterCount; id < graph.size(); ++id)
    for (auto [result, shape] : llvm::enumerate(graph[id].shapes))
      if (isToken(shape) && !reads.contains({id, int(result)}))
        return fmt::format("%{} ({}): nothing reads its token", id, nameOf(graph[id].op));
  return {};
}

void checkPrepared(const Node &node) {
  require(!hasLooseEffect(node), "its effect must have a token before planning");
  require(!isCompound(node.op), "it must be expanded before planning");
  bool mayBeEmpty =
      node.op == Op::Parameter || node.op == Op::Undefined || node.op == Op::Opaque || isControlFlow(node.op);
  for (const Shape &shape : node.shapes) {
    require(!isComplex(shape.type), "complex numbers must be expanded before planning");
    require(!isSmall(shape.type), "small types must be expanded before planning");
    require(mayBeEmpty || shape.elements() > 0, "an empty result must be undefined before planning");
  }
  if (node.op == Op::PlanarFft || node.op == Op::TriangularSolve || node.op == Op::Cholesky)
    require(isLapackType(node.shape().type), "it must be widened before planning");
}

void checkExplicit(const Node &node) {
  require(node.op != Op::Barrier, "barriers end with the rewrites");
  if (node.op != Op::ReduceWindow && node.op != Op::Convolution)
    return;
  const WindowAttrs &window = node.op == Op::Convolution ? node.as<ConvolutionAttrs>().window : node.as<WindowAttrs>();
  for (auto [low, high, dilation] : llvm::zip_equal(window.low, window.high, window.baseDilations))
    require(low == 0 && high == 0 && dilation == 1, "its padding must be a pad of its own");
}

class Verifier {
public:
  explicit Verifier(Form form) : form(form) {}

  std::string faultIn(const Graph &graph) {
    if (!seen.insert(&graph).second)
      return {};
    llvm::SmallDenseMap<Value, int> tokenReads;
    for (NodeId id = 0; id < graph.size(); ++id)
      if (std::string fault = faultIn(graph, id, tokenReads); !fault.empty())
        return fmt::format("%{} ({}){}", id, nameOf(graph[id].op), fault);
    bool returnsValues = llvm::all_of(graph.results, [&](Value x) { return isDefinedBefore(graph, x, graph.size()); });
    return returnsValues && graph.parameterCount <= graph.size() ? faultInEndOfChain(graph, tokenReads)
                                                                 : "return: it names a value that does not exist";
  }

private:
  std::string faultIn(const Graph &graph, NodeId id, llvm::SmallDenseMap<Value, int> &tokenReads) {
    const Node &node = graph[id];
    for (auto [number, region] : llvm::enumerate(node.regions))
      if (std::string fault = faultIn(*region); !fault.empty())
        return fmt::format(", region {}, {}", number, fault);
    try {
      checkStructure(graph, id);
      checkShapes(graph, node);
      checkTokens(graph, node, tokenReads);
      if (form != Form::Imported)
        checkPrepared(node);
      if (form == Form::Explicit)
        checkExplicit(node);
    } catch (const NodeFault &fault) {
      return ": " + fault.what;
    }
    return {};
  }

  Form form;
  llvm::DenseSet<const Graph *> seen;
};

} // namespace

std::string findGraphFault(const Graph &graph, Form form) { return Verifier(form).faultIn(graph); }

void verifyGraph(const Graph &graph, Form form, std::string_view maker) {
  std::string fault = findGraphFault(graph, form);
  SNUG_CHECK(fault.empty(), fmt::format("{} made a bad graph: {}", maker, fault));
}

} // namespace snug
