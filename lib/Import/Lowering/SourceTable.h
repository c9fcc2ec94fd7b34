//===- SourceTable.h - Numbers the positions in a user's program ----------===//

#pragma once

#include "Text/Text.h"

#include "snug/Graph/Module.h"

#include <map>

namespace snug::import {

class SourceTable {
public:
  explicit SourceTable(std::vector<SourcePosition> &positions) : positions(positions) {}

  const SourcePosition &operator[](SourceId id) const { return positions[id]; }

  SourceId add(const SourcePosition &position) {
    auto [known, isNew] = ids.try_emplace(position, SourceId(positions.size()));
    if (isNew)
      positions.push_back(position);
    return known->second;
  }

  /// The user's line, with the line of a library that it led to.
  SourceId add(const SourcePosition &users, const SourcePosition &inLibrary) {
    return add({users.file, users.line, pathInLibrary(inLibrary.file).str() + ":" + std::to_string(inLibrary.line)});
  }

private:
  std::vector<SourcePosition> &positions;
  std::map<SourcePosition, SourceId> ids;
};

} // namespace snug::import
