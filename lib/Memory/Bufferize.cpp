//===- Bufferize.cpp - Gives every stored value a place in memory ---------===//
//
// One forward pass over each region's schedule. A value takes over the buffer
// of one that dies as it is made, if the kernel allows that. A value that is on
// its way to being a result takes that result's buffer as soon as it is free, so
// a loop carry normally stays where it is. Whatever is elsewhere at the end of
// the region is moved, with a temporary where carries swap.
//
//===----------------------------------------------------------------------===//

#include "snug/Memory/Bufferize.h"

#include "ProgramBuilder.h"
#include "snug/Graph/Describe.h"
#include "snug/Support/Error.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include <climits>

namespace snug {
namespace {

using Buffers = SmallVector<BufferId, 4>;

struct Function {
  int number = 0;
  Buffers parameters, results;
};

struct Shared {
  ProgramBuilder program;
  Scheduler scheduler;
  llvm::DenseMap<const Graph *, Function> functions{0};
  /// Inside a parallel loop, the first buffer that each worker has to itself.
  BufferId firstPrivate = 0;
};

/// The parameter that a region's result is, or is an update of; else -1.
int updatedParameter(const Graph &region, int result) {
  Value value = region.results[result];
  while (llvm::is_contained({Op::DynamicUpdateSlice, Op::Scatter, Op::For, Op::While}, region[value].op))
    value = region[value].operands[value.result];
  return value.node < region.parameterCount ? value.node : -1;
}

/// Pairs of a result of control flow and the operand whose buffer it starts as.
SmallVector<std::pair<int, int>> carriesOf(const Graph &graph, const Node &node) {
  SmallVector<std::pair<int, int>> carries;
  llvm::SmallDenseSet<int> taken;
  for (int r = 0; r < node.resultCount() && node.op != Op::Call; ++r) {
    if (node.op != Op::Case) {
      carries.emplace_back(r, r);
      continue;
    }
    for (const Region &branch : node.regions) {
      int operand = updatedParameter(*branch, r) + 1;
      if (operand > 0 && graph[node.operands[operand]].op != Op::Constant && taken.insert(operand).second) {
        carries.emplace_back(r, operand);
        break;
      }
    }
  }
  return carries;
}

/// A parameter may be overwritten if its buffer is also a destination.
class RegionBufferizer {
public:
  RegionBufferizer(Shared &shared, const Graph &graph, RegionContext context, ArrayRef<BufferId> destinations)
      : shared(shared), program(shared.program), graph(graph), context(context),
        schedule(shared.scheduler(graph, context)), destinations(destinations) {}

  Block run(ArrayRef<BufferId> parameters) {
    findLastUses();
    findHeadings();
    llvm::SmallDenseSet<BufferId> writable(destinations.begin(), destinations.end());
    for (auto [id, buffer] : llvm::enumerate(parameters)) {
      Value parameter{NodeId(id), 0};
      buffers[parameter] = buffer;
      if (writable.contains(buffer))
        busyUntil[buffer] = lastUses.lookup_or(parameter, -1);
    }
    for (Operation &operation : schedule.operations) {
      source = graph[operation.node].source;
      if (operation.kernel)
        addLaunch(operation);
      else
        addControlFlow(operation);
      ++position;
    }
    deliverResults();
    return std::move(block);
  }

private:
  void findLastUses() {
    for (auto [at, operation] : llvm::enumerate(schedule.operations)) {
      for (Value value : operation.values)
        lastUses[value] = int(at);
      for (auto [slot, base] : operation.bases)
        lastUses[base] = int(at);
    }
    for (Value result : schedule.results)
      lastUses[result] = INT_MAX;
  }

  void findHeadings() {
    for (auto [result, destination] : llvm::zip_equal(schedule.results, destinations))
      headings.try_emplace(result, destination);
    auto inherit = [&](Value from, Value to) {
      if (BufferId heading = headings.lookup_or(from, kNoBuffer); heading != kNoBuffer)
        headings.try_emplace(to, heading);
    };
    for (const Operation &operation : llvm::reverse(schedule.operations)) {
      for (auto [slot, base] : operation.bases)
        inherit(operation.values[slot], base);
      if (!operation.kernel)
        for (auto [result, operand] : carriesOf(graph, graph[operation.node]))
          inherit({operation.node, result}, operation.values[operand]);
    }
  }

  BufferId bufferOf(Value value) {
    if (auto known = buffers.find(value); known != buffers.end())
      return known->second;
    if (graph[value].op == Op::Undefined)
      return allocate(value);
    SNUG_CHECK(graph[value].op == Op::Constant || graph[value].op == Op::Opaque, "a value is read before it is stored");
    return buffers[value] = program.constant(graph[value], value.result);
  }

  BufferId occupy(Value value, BufferId buffer) {
    busyUntil[buffer] = std::max(lastUses.lookup_or(value, position), position + (graph[value].op != Op::Undefined));
    return buffers[value] = buffer;
  }

  bool isFree(BufferId buffer) const { return busyUntil.lookup_or(buffer, INT_MAX) < position; }
  bool diesNow(BufferId buffer) const { return busyUntil.lookup_or(buffer, INT_MAX) == position; }

  BufferId allocate(Value value) {
    if (BufferId heading = headings.lookup_or(value, kNoBuffer); heading != kNoBuffer && isFree(heading))
      return occupy(value, heading);
    BufferId buffer = program.temporary(graph.shapeOf(value), graph[value].source, std::string(originOf(graph[value])));
    locals.insert(buffer);
    return occupy(value, buffer);
  }

  void addCopy(BufferId from, BufferId to) {
    SNUG_CHECK(to >= shared.firstPrivate, "a worker would copy over an array that all workers share");
    if (program[to].bytes > 0)
      block.push_back(program.copy(from, to, context.threads, source));
  }

  BufferId allocateCopy(Value value, Value original) {
    BufferId buffer = allocate(value);
    if (graph[original].op == Op::Undefined)
      return buffer;
    addCopy(bufferOf(original), buffer);
    if (locals.contains(buffer))
      program[buffer].reason = "a copy, since what it updates is still needed or may not be overwritten";
    return buffer;
  }

  bool mayOverwrite(const Operation &operation, ArrayRef<BufferId> bound, int slot, BufferId buffer) const {
    if (!diesNow(buffer))
      return false;
    for (auto [other, otherBuffer] : llvm::enumerate(bound))
      if (otherBuffer == buffer && !llvm::is_contained(operation.shareable, std::pair(slot, int(other))))
        return false;
    return true;
  }

  BufferId chooseOutput(const Operation &operation, ArrayRef<BufferId> bound, int slot) {
    Value value = operation.values[slot];
    if (auto known = buffers.find(value); known != buffers.end())
      return known->second;
    BufferId heading = headings.lookup_or(value, kNoBuffer);
    if (heading != kNoBuffer && (isFree(heading) || mayOverwrite(operation, bound, slot, heading)))
      return occupy(value, heading);
    for (auto [written, read] : operation.shareable)
      if (written == slot && locals.contains(bound[read]) && mayOverwrite(operation, bound, slot, bound[read]))
        return occupy(value, bound[read]);
    return allocate(value);
  }

  void addLaunch(Operation &operation) {
    Kernel &kernel = *operation.kernel;
    Buffers bound(kernel.slots.size(), kNoBuffer);
    for (auto [slot, value, buffer] : llvm::zip_equal(kernel.slots, operation.values, bound))
      if (!slot.written)
        program.noteReader(buffer = bufferOf(value), graph[operation.node]);
    Buffers read = bound;

    for (auto [slot, base] : operation.bases) {
      Value value = operation.values[slot];
      bool inPlace = graph[base].op != Op::Undefined && mayOverwrite(operation, bound, slot, bufferOf(base));
      bound[slot] = inPlace ? occupy(value, bufferOf(base)) : allocateCopy(value, base);
    }
    for (auto [slot, buffer] : llvm::enumerate(bound)) {
      if (buffer == kNoBuffer)
        buffer = chooseOutput(operation, bound, int(slot));
      kernel.inPlace |= kernel.slots[slot].written && llvm::is_contained(read, buffer);
    }
    Step &step = block.emplace_back(program.launch(std::move(kernel), bound, source));
    step.flops = operation.flops;
    step.bytesMoved = operation.bytesMoved;
  }

  /// Replaces the buffer of each carried operand with one that may be overwritten, and returns the results' buffers.
  Buffers claimResults(const Operation &operation, Buffers &operands) {
    const Node &node = graph[operation.node];
    llvm::SmallDenseMap<BufferId, int> occurrences;
    for (BufferId buffer : operands)
      ++occurrences[buffer];
    Buffers results(node.resultCount(), kNoBuffer);
    for (auto [result, operand] : carriesOf(graph, node)) {
      Value value{operation.node, result};
      BufferId &buffer = operands[operand];
      if (buffer != kNoBuffer && occurrences[buffer] == 1 && diesNow(buffer)) {
        results[result] = occupy(value, buffer);
      } else if (node.op != Op::Case) {
        --occurrences[buffer];
        results[result] = buffer = allocateCopy(value, operation.values[operand]);
      }
    }
    for (auto [result, buffer] : llvm::enumerate(results))
      if (buffer == kNoBuffer)
        buffer = allocate({operation.node, int(result)});
    return results;
  }

  Block bufferizeRegion(const Node &node, const Region &region, ArrayRef<BufferId> parameters,
                        ArrayRef<BufferId> results) {
    return RegionBufferizer(shared, *region, context.inside(node), results).run(parameters);
  }

  Step makeFor(const Node &node, Buffers operands, ArrayRef<BufferId> results) {
    const auto &attrs = node.as<ForAttrs>();
    if (attrs.workers > 1)
      program.openArea();
    BufferId counter = program.temporary({DType::S64, {}}, source, "counter");
    llvm::SaveAndRestore firstPrivate(shared.firstPrivate, attrs.workers > 1 ? counter : shared.firstPrivate);
    Step step = program.step(Step::Kind::For, source);
    step.buffers = {counter};
    step.trips = attrs.trips;
    step.workers = attrs.workers;
    operands.insert(operands.begin(), counter);
    step.blocks.push_back(bufferizeRegion(node, node.regions[0], operands, results));
    program.keepAlive(counter, step.time);
    if (attrs.workers > 1)
      program.closeFrame(step);
    return step;
  }

  Step makeWhile(const Node &node, ArrayRef<BufferId> operands, ArrayRef<BufferId> results) {
    BufferId condition = program.temporary({DType::Pred, {}}, source, "condition");
    Step step = program.step(Step::Kind::While, source);
    step.buffers = {condition};
    step.blocks.push_back(bufferizeRegion(node, node.regions[0], operands, {condition}));
    step.blocks.push_back(bufferizeRegion(node, node.regions[1], operands, results));
    program.keepAlive(condition, step.time);
    return step;
  }

  Step makeCase(const Node &node, ArrayRef<BufferId> operands, ArrayRef<BufferId> results) {
    Step step = program.step(Step::Kind::Case, source);
    step.buffers = {operands.front()};
    for (const Region &branch : node.regions)
      step.blocks.push_back(bufferizeRegion(node, branch, operands.drop_front(), results));
    return step;
  }

  Function defineFunction(const Node &node) {
    const Graph &callee = *node.regions[0];
    Function function;
    program.openArea();
    for (NodeId id = 0; id < callee.parameterCount; ++id)
      function.parameters.push_back(program.temporary(callee[id].shape(), source, "parameter", Purpose::Port));
    for (const Shape &shape : node.shapes)
      function.results.push_back(program.temporary(shape, source, "result", Purpose::Port));
    int start = program.now();
    Block body = bufferizeRegion(node, node.regions[0], function.parameters, function.results);
    for (BufferId buffer : llvm::concat<BufferId>(function.parameters, function.results))
      program.keepAlive(buffer, start);
    function.number = program.closeFunction(std::move(body));
    return function;
  }

  /// A function works on buffers of its own, so the caller copies in and out.
  void addCall(const Node &node, ArrayRef<BufferId> operands, ArrayRef<BufferId> results) {
    if (!shared.functions.contains(node.regions[0].get())) {
      Function function = defineFunction(node);
      shared.functions[node.regions[0].get()] = std::move(function);
    }
    const Function &function = shared.functions[node.regions[0].get()];
    for (auto [operand, parameter] : llvm::zip_equal(operands, function.parameters))
      addCopy(operand, parameter);
    block.emplace_back(program.step(Step::Kind::Call, source)).function = function.number;
    for (auto [returned, result] : llvm::zip_equal(function.results, results))
      addCopy(returned, result);
  }

  void addControlFlow(const Operation &operation) {
    const Node &node = graph[operation.node];
    int carried = node.op == Op::For || node.op == Op::While ? node.resultCount() : 0;
    Buffers operands;
    for (auto [i, value] : llvm::enumerate(operation.values))
      operands.push_back(int(i) < carried && graph[value].op == Op::Undefined ? kNoBuffer : bufferOf(value));
    Buffers results = claimResults(operation, operands);

    int start = program.now();
    if (node.op == Op::Call)
      addCall(node, operands, results);
    else
      block.push_back(node.op == Op::For     ? makeFor(node, operands, results)
                      : node.op == Op::While ? makeWhile(node, operands, results)
                                             : makeCase(node, operands, results));
    for (BufferId buffer : llvm::concat<BufferId>(operands, results))
      program.keepAlive(buffer, start);
    for (BufferId buffer : ArrayRef(operands).drop_front(carried))
      program.noteReader(buffer, node);
    for (auto [buffer, start] : llvm::zip_first(ArrayRef(results).take_front(carried), operation.values))
      if (locals.contains(buffer) && program[buffer].reason.empty())
        program[buffer].reason =
            (graph[start].op == Op::Undefined ? "filled by " : "carried through ") + describeOperation(node);
  }

  void deliverResults() {
    llvm::DenseMap<BufferId, BufferId> redirected;
    std::vector<std::pair<BufferId, BufferId>> moves;
    for (auto [result, destination] : llvm::zip_equal(schedule.results, destinations)) {
      if (graph[result].op == Op::Undefined)
        continue;
      BufferId buffer = redirected.lookup_or(bufferOf(result), bufferOf(result));
      if (!busyUntil.contains(destination) && locals.erase(buffer))
        program.redirect(buffer, redirected[buffer] = destination);
      else if (buffer != destination)
        moves.emplace_back(buffer, destination);
      if (locals.contains(buffer) && program[buffer].reason.empty())
        program[buffer].reason = "replaces an array that is still being read";
    }
    for (auto &[from, to] : moves)
      from = redirected.lookup_or(from, from);
    moveAtOnce(moves);
  }

  /// Copies as if all sources were read before any destination is written.
  void moveAtOnce(std::vector<std::pair<BufferId, BufferId>> &moves) {
    llvm::DenseMap<BufferId, int> pendingReads, moveInto;
    for (auto [number, move] : llvm::enumerate(moves)) {
      ++pendingReads[move.first];
      moveInto[move.second] = int(number);
    }
    llvm::DenseMap<BufferId, BufferId> saved;
    auto unwind = [&](BufferId to) {
      while (pendingReads.lookup(to) == 0 && moveInto.contains(to)) {
        BufferId from = moves[moveInto[to]].first;
        addCopy(saved.lookup_or(from, from), to);
        moveInto.erase(to);
        --pendingReads[from];
        to = from;
      }
    };
    for (auto [from, to] : moves)
      unwind(to);
    // What is left are cycles.
    for (auto [from, to] : moves)
      if (moveInto.contains(to)) {
        BufferId spare = program.temporary(Shape(program[to].shape), source, "copy");
        program[spare].reason = "holds a loop carry while carries swap";
        addCopy(to, saved[to] = spare);
        pendingReads[to] = 0;
        unwind(to);
      }
  }

  Shared &shared;
  ProgramBuilder &program;
  const Graph &graph;
  RegionContext context;
  Schedule schedule;
  ArrayRef<BufferId> destinations;

  Block block;
  int position = 0;
  SourceId source = 0;
  llvm::DenseMap<Value, int> lastUses;
  /// The destination that a value, or a later update of it, must end in.
  llvm::DenseMap<Value, BufferId> headings;
  llvm::DenseMap<Value, BufferId> buffers;
  /// For each buffer that may be overwritten, the last position at which its present contents are needed.
  llvm::DenseMap<BufferId, int> busyUntil;
  llvm::DenseSet<BufferId> locals;
};

} // namespace

Program bufferize(const Graph &entry, const Signature &signature, const Target &target, Scheduler scheduler) {
  Shared shared{ProgramBuilder(signature, target), scheduler};
  Buffers parameters, results;
  for (size_t i = 0; i < signature.arguments.size(); ++i)
    parameters.push_back(shared.program.argument(int(i)));
  for (size_t i = 0; i < signature.outputs.size(); ++i)
    results.push_back(shared.program.output(int(i)));
  for (const Alias &alias : signature.aliases)
    parameters[alias.argument] = results[alias.output];

  Block block = RegionBufferizer(shared, entry, {.threads = target.hostThreads()}, results).run(parameters);
  Program program = shared.program.finish(std::move(block));
  std::string fault = findMemoryFault(program);
  SNUG_CHECK(fault.empty(), fault);
  return program;
}

} // namespace snug
