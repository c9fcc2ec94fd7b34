//===- Bufferize.cpp - Gives every stored value a place in memory ---------===//
//
// One forward pass over each region's schedule, in which a Placer says which buffers
// are taken over. Whatever is elsewhere at the end of the region is moved, with a
// temporary where carries swap.
//
//===----------------------------------------------------------------------===//

#include "snug/Memory/Bufferize.h"

#include "ProgramBuilder.h"
#include "snug/Graph/Describe.h"
#include "snug/Memory/Placer.h"
#include "snug/Support/Error.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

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

static_assert(std::is_same_v<BufferId, Place> && kNoBuffer == kNowhere);

class RegionBufferizer {
public:
  RegionBufferizer(Shared &shared, const Graph &graph, RegionContext context, ArrayRef<BufferId> destinations)
      : shared(shared), program(shared.program), graph(graph), context(context),
        schedule(shared.scheduler(graph, context)), destinations(destinations), placer(graph) {}

  Block run(ArrayRef<BufferId> parameters) {
    noteUses();
    for (auto [id, buffer] : llvm::enumerate(parameters))
      placer.setPlace({NodeId(id), 0}, buffer);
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
  void noteUses() {
    for (auto [result, destination] : llvm::zip_equal(schedule.results, destinations))
      placer.noteResult(result, destination);
    for (int step = int(schedule.operations.size()); step-- > 0;) {
      const Operation &operation = schedule.operations[step];
      for (Value value : operation.values)
        placer.noteUse(value, step);
      for (auto [slot, base] : operation.bases) {
        placer.noteUse(base, step);
        placer.noteUpdate(operation.values[slot], base);
      }
      if (!operation.kernel)
        for (auto [result, operand] : carriesOf(graph, graph[operation.node]))
          placer.noteUpdate({operation.node, result}, operation.values[operand]);
    }
  }

  BufferId bufferOf(Value value) {
    if (placer.placeOf(value) != kNowhere)
      return placer.placeOf(value);
    if (graph[value].op == Op::Undefined)
      return allocate(value);
    SNUG_CHECK(graph[value].op == Op::Constant || graph[value].op == Op::Opaque, "a value is read before it is stored");
    placer.setPlace(value, program.constant(graph[value], value.result));
    return placer.placeOf(value);
  }

  BufferId occupy(Value value, BufferId buffer) { return placer.occupy(value, buffer, position); }

  BufferId allocate(Value value, ArrayRef<BufferId> dying = {}) {
    if (Place taken = placer.choose(value, position, dying); taken != kNowhere)
      return occupy(value, taken);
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
    if (!placer.diesAt(buffer, position))
      return false;
    for (auto [other, otherBuffer] : llvm::enumerate(bound))
      if (otherBuffer == buffer && !llvm::is_contained(operation.shareable, std::pair(slot, int(other))))
        return false;
    return true;
  }

  BufferId chooseOutput(const Operation &operation, ArrayRef<BufferId> bound, int slot) {
    Value value = operation.values[slot];
    if (placer.placeOf(value) != kNowhere)
      return placer.placeOf(value);
    Buffers dying;
    for (auto [written, read] : operation.shareable)
      if (written == slot && mayOverwrite(operation, bound, slot, bound[read]))
        dying.push_back(bound[read]);
    return allocate(value, dying);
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
      if (buffer != kNoBuffer && occurrences[buffer] == 1 && placer.diesAt(buffer, position)) {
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
    int carried = isLoop(node.op) ? node.resultCount() : 0;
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
      if (!placer.wasUsed(destination) && locals.erase(buffer))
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
  Placer placer;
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
  if (size_t(entry.parameterCount) > parameters.size()) {
    parameters.push_back(shared.program.temporary({DType::Token, {}}, 0, "token", Purpose::Port));
    results.push_back(parameters.back());
  }

  Block block = RegionBufferizer(shared, entry, {.threads = target.hostThreads()}, results).run(parameters);
  Program program = shared.program.finish(std::move(block));
  std::string fault = findMemoryFault(program);
  SNUG_CHECK(fault.empty(), fault);
  return program;
}

} // namespace snug
