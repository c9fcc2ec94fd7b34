//===- Print.cpp - Writes a graph as text ---------------------------------===//

#include "Syntax.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>

namespace snug {
namespace {

/// A longer constant is written as its bytes.
constexpr int64_t kMostDecimalElements = 8;

std::string decimal(const Tensor &tensor, int64_t index) {
  DType type = tensor.shape().type;
  if (!isFloat(type))
    return isSigned(type) ? fmt::to_string(tensor.integerAt(index)) : fmt::to_string(tensor.bitsAt(index));
  return type == DType::F64 ? fmt::to_string(tensor.numberAt(index)) : fmt::format("{:.9g}", tensor.numberAt(index));
}

class Printer {
public:
  void print(const Graph &graph, const std::string &indent) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node &node = graph[id];
      text += fmt::format("{}%{} =", indent, id);
      for (const Shape &shape : node.shapes)
        text += " " + shape.str();
      text += fmt::format(" {}({})", node.op == Op::Elementwise ? nameOf(node.as<ScalarOp>()) : nameOf(node.op),
                          names(graph, node.operands));
      if (node.attributes)
        std::visit([&](auto attributes) { spell(*this, attributes); }, *node.attributes);
      Rounding rounding = node.rounding;
      spell(*this, rounding);
      for (const Region &region : node.regions)
        printRegion(node, *region, indent);
      text += "\n";
    }
    text += indent + "return " + names(graph, graph.results) + "\n";
  }

  void operator()(const auto &...items) { (write(items), ...); }
  void flag(const char *word, bool isSet) { text += isSet ? word : ""; }
  void choice(auto field, ArrayRef<const char *> words) { text += words[size_t(field)]; }

  std::string text;

private:
  static std::string names(const Graph &graph, ArrayRef<Value> values) {
    std::string list;
    for (Value value : values) {
      list += fmt::format("{}%{}", list.empty() ? "" : ", ", value.node);
      if (graph[value].resultCount() > 1)
        list += fmt::format("#{}", value.result);
    }
    return list;
  }

  void printRegion(const Node &node, const Graph &region, const std::string &indent) {
    if (std::optional<ScalarOp> combiner = isControlFlow(node.op) ? std::nullopt : simpleCombiner(region)) {
      DType type = region[0].shape().type;
      text += fmt::format(" {{{}{}}}", nameOf(*combiner),
                          type == node.shape().type ? "" : fmt::format(" {}", nameOf(type)));
      return;
    }
    text += " {\n";
    print(region, indent + "  ");
    text += indent + "}";
  }

  void write(const char *literal) { text += literal; }
  void write(int number) { text += fmt::to_string(number); }
  void write(int64_t number) { text += fmt::to_string(number); }
  void write(char mode) { text += mode ? mode : '-'; }
  void write(DType type) { text += nameOf(type); }
  void write(const Dims &dims) { text += fmt::format("[{}]", fmt::join(dims, ",")); }

  void write(const std::string &quoted) {
    llvm::raw_string_ostream out(text);
    out << llvm::json::Value(validUtf8(quoted));
  }

  void write(const Tensor &tensor) {
    const Shape &shape = tensor.shape();
    // Decimals lose a NaN's payload.
    bool isExact = shape.elements() <= kMostDecimalElements && !isComplex(shape.type);
    std::string decimals;
    for (int64_t i = 0; isExact && i < shape.elements(); ++i) {
      isExact = parseElement(shape.type, decimal(tensor, i)) == tensor.bitsAt(i);
      decimals += " " + decimal(tensor, i);
    }
    text += isExact ? decimals : " bytes=" + llvm::toHex(ArrayRef(tensor.as<uint8_t>(), shape.bytes()));
  }
};

} // namespace

std::string printGraph(const Graph &graph) {
  Printer printer;
  printer.print(graph, "");
  return std::move(printer.text);
}

} // namespace snug
