//===- Program.h - A finished plan: buffers, kernels and the steps that launch them -===//
//
// This is all that code generation and reports see. A program whose aliased
// argument and output are given different addresses first copies the argument
// to the output; after that only the output is used.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Module.h"
#include "snug/Target/Target.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace snug {

using BufferId = int32_t;
constexpr BufferId kNoBuffer = -1;

enum class Storage : uint8_t {
  Argument, ///< `index` is the argument.
  Output,   ///< `index` is the output.
  Constant, ///< `index` is into `Program::constants`.
  Arena,    ///< `offset` is from the start of the arena.
  Borrowed, ///< In output `index`, before that is written: `offset` is from its start. See `Buffer::alignsUp`.
  Frame,    ///< Private to a worker of a parallel loop: `offset` is from the start of that worker's frame.
};

enum class Purpose : uint8_t {
  Array,     ///< Holds a value of the graph.
  Port,      ///< A parameter or result of one of `Program::functions`.
  Workspace, ///< A kernel's own.
  Frames,    ///< Holds the frames of a parallel loop's workers.
};

struct Buffer {
  Storage storage = Storage::Arena;
  Purpose purpose = Purpose::Array;
  int index = 0;
  int64_t offset = 0, bytes = 0;
  /// For `Frame` storage, the arena buffer that holds all the frames.
  BufferId frames = kNoBuffer;
  /// The first and last `Step::time` at which it is alive, inclusive.
  int first = 0, last = 0;

  /// U8 for workspace and frames.
  Shape shape;
  SourceId source = 0;
  /// The operation that first writes it ("dot", "exp"), or "workspace" or "frames". Only for display.
  std::string origin;
  /// Why it exists, as a clause: "read by a sort along dimension 1".
  std::string reason;

  /// A CPU's outputs are aligned only to their elements, so working memory that borrows one starts at the next multiple
  /// of `kWorkspaceAlignment` in memory, and holds that many more bytes.
  bool alignsUp = false;

  bool isTemporary() const { return storage >= Storage::Arena; }
};
constexpr int64_t kWorkspaceAlignment = 64;

struct Step;
using Block = std::vector<Step>;

struct Step {
  enum class Kind : uint8_t {
    Launch, ///< Runs `kernel` with `buffers` in its slots and `workspace`, if it needs one.
    While,  ///< Repeats: run blocks[0]; leave unless the Pred in buffers[0] is true; run blocks[1].
    For,    ///< For each index below `trips`: write it as S64 to buffers[0], then run blocks[0].
    Case,   ///< Runs the block that the S32 in buffers[0] names; the last if it is out of range.
    Call,   ///< Runs `Program::functions[function]`.
  };
  Kind kind = Kind::Launch;
  /// Its place in a pre-order walk of the program.
  int time = 0;
  SourceId source = 0;
  int kernel = 0, function = 0;
  SmallVector<BufferId, 4> buffers;
  BufferId workspace = kNoBuffer;
  std::vector<Block> blocks;

  int64_t trips = 0;
  /// Above 1 (CPU only, never nested), trips are independent and up to this many threads may take them in any order.
  /// Worker w's frame starts `w * frameBytes` into `workspace`, and holds buffers[0]. Kernels inside have one thread.
  int workers = 1;
  int64_t frameBytes = 0;

  /// Estimates for one launch.
  double flops = 0, bytesMoved = 0;
};

struct Footprint {
  int64_t argumentBytes = 0, outputBytes = 0, aliasBytes = 0, constantBytes = 0;
  /// The size of the arena.
  int64_t tempBytes = 0;
  /// The most arena bytes alive at once, which no packing can beat.
  int64_t liveBytes = 0;
  /// The largest intermediate array; workspace and frames as a whole do not count.
  int64_t largestBuffer = 0;

  int64_t totalBytes() const { return argumentBytes + outputBytes - aliasBytes + constantBytes + tempBytes; }
};

struct Program {
  Target target;
  Signature signature;
  std::vector<Buffer> buffers;
  /// An elided constant has no data.
  std::vector<Tensor> constants;
  /// No two are equal.
  std::vector<Kernel> kernels;
  Block entry;
  /// A function calls only earlier ones.
  std::vector<Block> functions;
  Footprint footprint;
};

/// Visits each step before those inside it. It does not follow calls.
void forEachStep(ArrayRef<Step> block, llvm::function_ref<void(const Step &)> visit);
/// Those of the entry and of every function, by time. A profile has one row for each launch, in this order.
std::vector<const Step *> stepsInOrder(const Program &program);
std::vector<const Step *> launchesInOrder(const Program &program);

/// For tests and debugging.
std::string printProgram(const Program &program, bool withKernels);

} // namespace snug
