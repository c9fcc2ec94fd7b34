//===- BodyBuilder.h - Builds a chain's body, and knows when each value is ready -===//

#pragma once

#include "snug/Graph/Builder.h"

namespace snug {

/// Equal nodes are merged.
class BodyBuilder final : public Builder {
public:
  using Builder::add;
  Values add(Node node) override;

  Value parameter(DType type, bool varies, int64_t ready);

  /// Whether it differs along a row.
  bool varies(Value value) const { return facts[value.node].varies; }
  /// The first pass that knows it from the start.
  int64_t readyAt(Value value) const { return facts[value.node].ready; }
  bool is(Value value, double number) const;

private:
  struct Facts {
    bool varies = false;
    int64_t ready = 0;
  };
  std::vector<Facts> facts;
};

} // namespace snug
