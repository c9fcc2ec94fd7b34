//===- Steps.h - What snug-opt can do to a module -------------------------===//

#pragma once

#include "snug/Graph/Verify.h"
#include "snug/Planner/Planner.h"

#include <llvm/ADT/StringMap.h>

#include <functional>

namespace snug::opt {

/// The `KEY=VALUE,...` after a step's flag. Each getter throws BadInput if a value is not of its kind.
class Settings {
public:
  Settings(std::string flag, llvm::StringRef text, llvm::StringRef allowedKeys);

  bool has(const char *key) const { return values.contains(key); }
  /// From 0 to `most`. Without `usual`, the key must be there.
  int64_t integer(const char *key, int64_t most, std::optional<int64_t> usual = std::nullopt) const;
  std::optional<int64_t> size(const char *key) const;
  /// From the keys `target` and `threads`.
  Target target() const;

  [[noreturn]] void fail(const std::string &why) const;

private:
  std::string flag;
  llvm::StringMap<std::string> values;
};

struct Context {
  const Module &module;
  const Graph &graph;
  const Settings &settings;
  bool strictMath = false, comparesValues = false;
};

struct Step {
  const char *flag, *keys, *summary;
  /// What it needs of the graph.
  Form form;
  /// Returns the new graph, or prints and returns nothing.
  std::function<std::optional<Graph>(const Context &)> run;
};

std::vector<Step> pipelines();
std::vector<Step> singlePasses();
std::vector<Step> plannerMoves();
std::vector<Step> printers();

void showGraph(const Module &module);
/// Throws ComparisonFailed unless the interpreter gives the same results for both.
void compareValues(const Graph &before, const Graph &after, std::string_view step);

} // namespace snug::opt
