//===- Npz.h - Streams arrays out of and into numpy's .npz files ----------===//
//
// Arrays go straight between the file and the caller's memory, through buffers
// of a fixed size, and are rearranged to or from a port's layout on the way.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Module.h"
#include "snug/Support/OutputFile.h"

namespace snug {

class ZipReader;

/// Reads what `numpy.savez` and `numpy.savez_compressed` write. Every failure throws BadInput.
class NpzReader {
public:
  explicit NpzReader(const std::string &path);
  ~NpzReader();

  /// Requires `arg0`, `arg1`... with the ports' types and dimensions, and no more of them. Reads only their headers.
  /// Returns how many are 64-bit arrays that will be narrowed, as JAX narrows NumPy's defaults.
  int check(ArrayRef<Port> arguments) const;
  void read(int argument, const Port &port, void *data) const;

private:
  std::unique_ptr<ZipReader> zip;
};

/// Writes the arrays as `out0`, `out1`..., uncompressed.
void writeNpz(OutputFile &file, ArrayRef<Port> ports, ArrayRef<void *> arrays);

} // namespace snug
