//===- Progress.h - Shows a terminal that a long compile is alive ---------===//

#pragma once

#include <thread>

namespace snug {

/// After two seconds, keeps a line with the current phase on standard error, if that is a terminal or `always` is
/// set. Erases it at the end.
class Progress {
public:
  explicit Progress(bool always);

private:
  std::jthread painter;
};

} // namespace snug
