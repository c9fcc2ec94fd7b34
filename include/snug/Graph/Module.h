//===- Module.h - A whole program and its boundary ------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

struct SourcePosition {
  std::string file; ///< The user's program where the dump names it, else the module's own file.
  int line = 0;
  bool operator==(const SourcePosition &) const = default;
};

/// One array at the boundary, as the caller sees it.
struct Port {
  std::string name;
  Shape shape;
  /// Dimensions from minor to major, or empty for row-major. The entry graph sees the array as it lies in memory.
  Dims layout;
};

/// An output that is written over a donated argument of the same size.
struct Alias {
  int output = 0, argument = 0;
  bool operator==(const Alias &) const = default;
};

struct Signature {
  std::vector<Port> arguments, outputs;
  std::vector<Alias> aliases;
};

struct Module {
  std::string name;
  /// Parameter i and result i have the bytes of argument i and output i; complex ones may be seen as pairs of reals.
  Graph entry;
  Signature signature;
  std::vector<SourcePosition> sources{SourcePosition{}};
};

} // namespace snug
