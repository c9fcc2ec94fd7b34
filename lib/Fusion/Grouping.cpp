//===- Grouping.cpp - Decides what is stored, and which nodes share a kernel -===//

#include "snug/Fusion/Grouping.h"

#include "Use.h"
#include "snug/Graph/Chain.h"
#include "snug/Graph/DimMap.h"
#include "snug/Support/Hash.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace snug {
namespace {

constexpr size_t kMostOutputs = 12, kMostFolds = 4;
/// The most distinct evaluations of one node, unless its cone is next to nothing.
constexpr int kMostCopies = 40, kTrivialCone = 4;
constexpr size_t kMostJoinedOperands = 4;
/// Kernels on arrays up to this size are merged just to save the launch, and may be moved freely.
constexpr int64_t kSmallBytes = 16 * kKiB;
/// What one more expression costs in compile time and instruction cache, as run time.
constexpr double kDuplicationSeconds = 2e-9;
/// Packing evaluates a contraction's factors more than once, and less well than a loop would.
constexpr double kPackingRepeats = 2;
constexpr double kTypicalChainRows = 64;

struct Demand {
  SmallVector<Use, 2> uses;
  /// The first group that needs the node in memory.
  int storedBefore = kNoGroup;
  /// The results that must be in memory.
  uint64_t required = 0;
};

uint64_t bitOf(int result) { return uint64_t(1) << std::min(result, 63); }

class Grouper {
public:
  Grouper(const Graph &graph, const GraphTraits &traits, const Machine &machine)
      : graph(graph), traits(traits), machine(machine), demands(graph.size()), overwrittenBy(graph.size(), kNoGroup) {
    grouping.home.assign(graph.size(), kNoGroup);
    grouping.kept.resize(graph.size());
    findViewedArrays();
  }

  Grouping run() {
    for (Value result : graph.results)
      require(result, kNoGroup);
    for (NodeId id = graph.size(); id-- > 0;)
      if (!demands[id].uses.empty() || demands[id].required) {
        visit(id);
        demands[id] = {};
      }
    return inRunningOrder();
  }

private:
  /// For each node, the array in memory that it is a view of most of; else itself.
  void findViewedArrays() {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node &node = graph[id];
      bool isView = node.op == Op::Transpose || node.op == Op::Reverse || node.op == Op::Reshape;
      viewed.push_back(isView ? viewed[node.operands[0].node] : id);
      bool isStored = traits[id].role == Role::Fold || traits[id].role == Role::Whole;
      writtenUpTo.push_back((id ? writtenUpTo.back() : 0) +
                            (isStored && !node.shapes.empty() ? double(node.shape().bytes()) : 0));
    }
  }

  bool runsBefore(int a, int b) const {
    return b == kNoGroup ? a != kNoGroup
                         : a != kNoGroup && std::pair(groups[a].position, b) < std::pair(groups[b].position, a);
  }
  int earlier(int a, int b) const { return runsBefore(b, a) ? b : a; }

  void require(Value value, int reader) {
    value = traits.storageOf(value);
    demands[value.node].required |= bitOf(value.result);
    demands[value.node].storedBefore = earlier(demands[value.node].storedBefore, reader);
  }

  void addUse(Value value, Use use) {
    while (graph[value].op == Op::Reshape)
      value = graph[value].operands[0];
    if (graph[value].op == Op::Materialize)
      require(value, use.group);
    value = traits.storageOf(value);
    if (graph[value].op == Op::Constant && traits[value].role == Role::Map)
      return;
    use.result = value.result;
    auto &uses = demands[value.node].uses;
    // A repeat is almost always recent, and looking further would be quadratic.
    for (Use &known : llvm::MutableArrayRef(uses).take_back(kMostCopies))
      if (known.group == use.group && known.path == use.path && known.result == use.result) {
        known.points = std::max(known.points, use.points);
        return;
      }
    uses.push_back(use);
  }

  void charge(const Use &use, double cost, DType type) {
    groups[use.group].seconds += use.points * cost * machine.operation(type);
    groups[use.group].flops += use.points * cost;
  }

  void evaluateIn(NodeId id, const Use &use) {
    const Node &node = graph[id];
    groups[use.group].size += use.copies * (1 + int(traits[id].ownCost) / 8);
    charge(use, traits[id].ownCost, node.shape().type);
    for (auto [operand, value] : llvm::enumerate(node.operands))
      addUse(value, useOfOperand(graph, node, operand, use));
  }

  void loadIn(NodeId id, const Use &use) {
    Group &group = groups[use.group];
    Value value{id, use.result};
    const Shape &shape = graph.shapeOf(value);
    group.size += use.copies;
    group.seconds += use.points * 0.5 * machine.operation(shape.type);
    if (group.reads.empty() || group.reads.back().value != value)
      group.reads.push_back({value, 0, true});
    Group::Read &read = group.reads.back();
    read.bytes = std::min(read.bytes + use.points * double(byteWidth(shape.type)), double(shape.bytes()));
    read.isAligned &= use.path == kAligned;
  }

  bool isFull(int group) const { return groups[group].size > machine.processor.largestKernel; }

  /// Whether putting the node off until `group` keeps more memory alive across other heavy work than it frees.
  bool holdsMemory(NodeId id, int group) const {
    if (groups[group].position <= nextHeavyPosition)
      return false;
    int64_t held = 0;
    for (Value input : traits[id].inputs)
      if (traits[input].role != Role::Leaf && traits.lastUser[input.node] < groups[group].position)
        held += graph.shapeOf(input).bytes();
    return held > kSmallBytes && held > graph[id].shape().bytes();
  }

  /// The first group that overwrites an array of which this node reads a small part. The node must run before it, or
  /// the whole array would have to be copied.
  int deadlineOf(NodeId id) const {
    int deadline = kNoGroup;
    for (Value operand : graph[id].operands) {
      const Shape &whole = graph.shapeOf(operand);
      if (traits[id].role != Role::Map || 2 * graph[id].shape().elements() <= whole.elements())
        deadline = earlier(deadline, overwrittenBy[viewed[operand.node]]);
    }
    return deadline;
  }

  /// Whether this use of a dynamic slice is in the kernel that writes the same elements back, each at its own point.
  bool readsWhatItUpdates(NodeId id, const Use &use) const {
    const Node &slice = graph[id];
    if (slice.op != Op::DynamicSlice || use.path != kAligned || overwrittenBy[slice.operands[0].node] != use.group)
      return false;
    return llvm::any_of(groups[use.group].outputs, [&](const Group::Output &output) {
      const Node &update = graph[output.node];
      return update.op == Op::DynamicUpdateSlice && update.operands[0] == slice.operands[0] &&
             graph.shapeOf(update.operands[1]) == slice.shape() &&
             ArrayRef(update.operands).drop_front(2) == ArrayRef(slice.operands).drop_front();
    });
  }

  bool isCheaperStored(NodeId id) const {
    const Traits &cone = traits[id];
    const Shape &shape = graph[id].shape();
    double points = 0, traffic = 0, distance = 0;
    int copies = 0, previous = kNoGroup;
    for (const Use &use : demands[id].uses) {
      points += use.points;
      copies += use.copies;
      distance = std::max(distance, writtenUpTo[std::max(groups[use.group].position - 1, id)] - writtenUpTo[id]);
      if (std::exchange(previous, use.group) != use.group)
        traffic += std::min(1.0, use.points / double(shape.elements()));
    }
    if (copies > kMostCopies && (cone.coneSize > kTrivialCone || cone.ownCost > 0))
      return true;
    double perElement = machine.operation(shape.type), work = cone.coneCost * perElement;
    // A slice of a large array reads no more of it than it holds.
    double inputBytes = std::min(double(cone.inputBytes), double(shape.bytes()) * (1 + cone.coneCost));
    // What waits for a far reader leaves the cache, however small it is.
    auto evicting = int64_t(std::min(2 * distance, double(1024 * kMiB)));
    double inputs = inputBytes * machine.byte(cone.inputBytes + evicting);
    double own = double(shape.bytes()) * machine.byte(shape.bytes() + evicting);
    double duplicated = cone.ownCost > 0 ? (copies - 1) * std::min(double(cone.coneSize), 4.0 + cone.coneCost) : 0;
    double recomputed = work * points + inputs * traffic + duplicated * kDuplicationSeconds;
    double stored = work * double(shape.elements()) + inputs + own * (1 + traffic) + points * 0.5 * perElement;
    return stored + machine.launch() < recomputed;
  }

  bool mustBeStored(NodeId id, int deadline) const {
    const Node &node = graph[id];
    if (demands[id].required || (node.op == Op::Concatenate && node.operands.size() > kMostJoinedOperands))
      return true;
    if (traits[id].inputs.empty() && traits[id].coneSize <= kTrivialCone)
      return false;
    for (const Use &use : demands[id].uses)
      if (!(runsBefore(use.group, deadline) || readsWhatItUpdates(id, use)) ||
          (isFull(use.group) && traits[id].coneSize > 1) || (traits[id].ownCost > 0 && holdsMemory(id, use.group)))
        return true;
    return isCheaperStored(id);
  }

  bool canTake(int group, NodeId id, int deadline) const {
    const Group &host = groups[group];
    if (!runsBefore(group, earlier(deadline, demands[id].storedBefore)) || isFull(group) ||
        host.outputs.size() >= kMostOutputs || graph[host.root].op == Op::Scatter || holdsMemory(id, group))
      return false;
    if (traits[id].role != Role::Fold || host.folds.empty())
      return true;
    const Node &fold = graph[host.folds.front()];
    return fold.op == Op::Reduce && graph[id].op == Op::Reduce && fold.rounding == graph[id].rounding &&
           innerPathOf(graph, fold) == innerPathOf(graph, graph[id]) && host.folds.size() < kMostFolds;
  }

  /// The first group that reads the node, if it reads each element once, where it can also store it.
  std::pair<int, Path> findReaderToJoin(NodeId id, int first, int deadline) const {
    if (first == kNoGroup || !canTake(first, id, deadline))
      return {kNoGroup, kAligned};
    const Group &host = groups[first];
    Path inner = kAligned;
    if (traits[id].role == Role::Map && !host.folds.empty() && graph[host.folds.front()].op == Op::Reduce)
      inner = innerPathOf(graph, graph[host.folds.front()]);
    for (Path path : {kAligned, inner})
      if (llvm::all_of(demands[id].uses, [&](const Use &use) { return use.group != first || use.path == path; }))
        return {first, path};
    return {kNoGroup, kAligned};
  }

  uint64_t siblingKey(NodeId id, ArrayRef<int64_t> domain) const {
    return graph[id].op == Op::Reduce && traits[id].role == Role::Fold ? innerPathOf(graph, graph[id])
                                                                       : mixHash(0, withoutUnits(domain));
  }

  /// The next group over the same points, if sharing its loop saves a launch that matters, or a pass over memory.
  int findSiblingToJoin(NodeId id, const Dims &domain, int firstReader, int deadline) const {
    const Node &node = graph[id];
    int group = latestWithKey.lookup_or(siblingKey(id, domain), kNoGroup);
    if (group == kNoGroup || groups[group].position < id || node.op == Op::Scatter || !runsBefore(group, firstReader) ||
        !canTake(group, id, deadline))
      return kNoGroup;
    bool isFold = traits[id].role == Role::Fold;
    if (isFold ? node.op != Op::Reduce : !groups[group].folds.empty())
      return kNoGroup;
    int64_t points = isFold ? graph.shapeOf(node.operands[0]).elements() : product(domain);
    if (points * byteWidth(node.shape().type) <= kSmallBytes)
      return group;
    NodeId other = groups[group].mainNode();
    auto isShared = [&](Value input) {
      return 4 * graph.shapeOf(input).elements() >= points && llvm::is_contained(traits[other].inputs, input);
    };
    auto isSharedOperand = [&](Value operand) {
      return traits[operand].coneCost > 0 && llvm::is_contained(graph[other].operands, operand);
    };
    bool shares = llvm::any_of(traits[id].inputs, isShared) || llvm::any_of(node.operands, isSharedOperand);
    return shares && groups[group].position <= nextHeavyPosition ? group : kNoGroup;
  }

  int found(NodeId root, NodeId position, Dims domain) {
    groups.push_back({.root = root, .position = position, .domain = std::move(domain)});
    return int(groups.size()) - 1;
  }

  void markHeavy(int group, int64_t bytes) {
    if (bytes > kSmallBytes)
      nextHeavyPosition = std::min(nextHeavyPosition, groups[group].position);
  }

  /// A depthwise filter's gradient waits for memory, and with vectors along the channels its guards are scalar.
  bool padsForFree(const Node &node, Value operand) const {
    const Node &pad = graph[operand];
    if (node.op != Op::Convolution || pad.op != Op::Pad || !machine.processor.hasHostThreads)
      return false;
    const auto &attrs = node.as<ConvolutionAttrs>();
    return attrs.batchGroups == pad.shape().dims.back() && attrs.input[0] == pad.shape().rank() - 1 &&
           traits[traits.storageOf(pad.operands[0])].role != Role::Map;
  }

  void useFoldOperands(NodeId id, int group) {
    const Node &node = graph[id];
    groups[group].folds.push_back(id);
    double points = double(node.shape().elements()) * double(foldedCount(graph, node));
    if (!traits[id].isContraction)
      charge({.group = group, .points = points}, traits[id].ownCost, node.shape().type);
    for (auto [operand, value] : llvm::enumerate(node.operands)) {
      Use use{.group = group, .path = pathThrough(graph, node, kAligned, operand), .points = points};
      auto elements = double(graph.shapeOf(value).elements());
      if (node.op == Op::Reduce || node.op == Op::ReduceWindow) {
        if (int(operand) >= node.resultCount())
          use.points = 1;
        else if (node.op == Op::Reduce)
          use.path = innerPathOf(graph, node);
      } else if (traits[id].isContraction) {
        bool slides = node.op == Op::Convolution && machine.processor.packsPanels;
        use.points = slides ? std::max(points / 16, kPackingRepeats * elements) : kPackingRepeats * elements;
      } else if (padsForFree(node, value)) {
        use.points = elements;
      } else {
        ProductSize size = productSizeOf(graph, node);
        use.points = std::max(elements, points / double(std::min({size.rows, size.columns, kUnrolledExtent})));
      }
      addUse(value, use);
      markHeavy(group, std::max(node.shape().bytes(), graph.shapeOf(value).bytes()));
    }
    if (node.op == Op::Reduce)
      latestWithKey[innerPathOf(graph, node)] = group;
  }

  void overwrite(Value array, int group) {
    require(array, group);
    int &by = overwrittenBy[viewed[array.node]];
    if (graph[array].resultCount() == 1 || graph.shapeOf(array).bytes() > kSmallBytes)
      by = earlier(by, group);
  }

  void useUpdateOperands(NodeId id, int group) {
    const Node &node = graph[id];
    Use use{.group = group, .points = double(product(groups[group].domain))};
    charge(use, traits[id].ownCost, node.shape().type);
    for (auto [operand, value] : llvm::enumerate(node.operands))
      if (int(operand) < node.resultCount())
        overwrite(value, group);
      else if (int(operand) < 2 * node.resultCount())
        addUse(value, use);
      else
        addUse(value, {.group = group, .path = 1, .points = double(graph.shapeOf(value).elements())});
  }

  /// Each tile of rows reads all that the rows share, once for each pass.
  void useChainOperands(const Node &node, int group) {
    const auto &attrs = node.as<ChainAttrs>();
    Dims plane = planeOf(node), rows = rowLabelsOf(node);
    for (auto [value, labels] : llvm::zip_equal(node.operands, attrs.labels)) {
      double repeats = 1;
      for (int64_t label = 0; label + 1 < node.shape().rank(); ++label)
        repeats *= llvm::is_contained(labels, label) ? 1 : double(plane[label]);
      if (llvm::none_of(rows, [&](int64_t label) { return llvm::is_contained(labels, label); }))
        repeats = std::max(repeats / kTypicalChainRows, 1.0);
      addUse(value, {.group = group,
                     .path = mixHash(1, labels),
                     .points = repeats * double(graph.shapeOf(value).elements() * (attrs.folds.back().pass + 1))});
    }
    markHeavy(group, INT64_MAX);
  }

  void placeWhole(NodeId id) {
    const Node &node = graph[id];
    int group = grouping.home[id] = found(id, id, {});
    groups[group].outputs.push_back({id});
    grouping.kept[id] = ~uint64_t(0);
    if (node.op == Op::Chain)
      return useChainOperands(node, group);
    for (auto [operand, value] : llvm::enumerate(node.operands)) {
      if (isLoop(node.op) && int(operand) < node.resultCount())
        overwrite(value, group);
      require(value, group);
      groups[group].reads.push_back({traits.storageOf(value), double(graph.shapeOf(value).bytes()), true});
      markHeavy(group, isControlFlow(node.op) ? INT64_MAX : graph.shapeOf(value).bytes());
    }
  }

  /// Each piece is written as soon as it can be made. Light pieces of one shape share a kernel.
  void placePieces(NodeId id) {
    const Node &node = graph[id];
    llvm::SmallDenseMap<uint64_t, int> lightGroups;
    int last = kNoGroup;
    for (auto [piece, value] : llvm::enumerate(node.operands)) {
      const Shape &shape = graph.shapeOf(value);
      Value stored = traits.storageOf(value);
      // One stored piece of a few takes less room than the whole would.
      bool waits = graph[value].op == Op::Materialize && node.operands.size() <= kMostJoinedOperands;
      bool isLight = waits || (traits[stored].role != Role::Fold &&
                               (traits[stored].coneCost <= 1 || shape.bytes() <= kSmallBytes));
      int group = isLight ? lightGroups.lookup_or(mixHash(0, shape.dims), kNoGroup) : kNoGroup;
      if (group == kNoGroup || groups[group].outputs.size() >= 8 * kMostOutputs)
        group = found(id, isLight ? id : std::max(value.node, graph.parameterCount), shape.dims);
      if (isLight)
        lightGroups[mixHash(0, shape.dims)] = group;
      groups[group].outputs.push_back({id, int(piece)});
      addUse(value, {.group = group, .points = double(shape.elements())});
      if (last == kNoGroup || runsBefore(last, group))
        last = group;
    }
    grouping.home[id] = last;
    grouping.kept[id] = 1;
  }

  void place(NodeId id, int deadline) {
    const Node &node = graph[id];
    Role role = traits[id].role;
    int first = kNoGroup;
    for (const Use &use : demands[id].uses)
      first = earlier(first, use.group);
    const Dims &domain = (role == Role::Update ? graph.shapeOf(node.operands[node.resultCount()]) : node.shape()).dims;

    auto [group, path] = role == Role::Update ? std::pair(kNoGroup, kAligned) : findReaderToJoin(id, first, deadline);
    if (group == kNoGroup)
      group = findSiblingToJoin(id, domain, first, deadline);
    if (group == kNoGroup)
      latestWithKey[mixHash(0, withoutUnits(domain))] = group = found(id, id, domain);
    grouping.home[id] = group;

    grouping.kept[id] = role == Role::Update ? ~uint64_t(0) : demands[id].required;
    for (const Use &use : demands[id].uses)
      if (use.group != group)
        grouping.kept[id] |= bitOf(use.result);
    if (grouping.kept[id])
      groups[group].outputs.push_back({.node = id, .isInner = path != kAligned});
    if (role == Role::Fold)
      useFoldOperands(id, group);
    else if (role == Role::Update)
      useUpdateOperands(id, group);
    else
      evaluateIn(id, {.group = group, .path = path, .points = double(node.shape().elements())});
  }

  void visit(NodeId id) {
    const Node &node = graph[id];
    auto &uses = demands[id].uses;
    llvm::stable_sort(
        uses, [](const Use &a, const Use &b) { return std::pair(a.group, a.result) < std::pair(b.group, b.result); });
    Role role = traits[id].role;
    int deadline = deadlineOf(id);
    if (role == Role::Map && !mustBeStored(id, deadline)) {
      for (const Use &use : uses)
        evaluateIn(id, use);
      return;
    }
    bool isPieced = node.op == Op::Concatenate && node.shape().dims[node.dim()] > kUnrolledExtent;
    if (role == Role::Leaf)
      grouping.kept[id] = ~uint64_t(0);
    else if (role == Role::Whole)
      placeWhole(id);
    else if (isPieced)
      placePieces(id);
    else
      place(id, deadline);
    for (const Use &use : uses)
      if (use.group != grouping.home[id])
        loadIn(id, use);
  }

  Grouping inRunningOrder() {
    std::vector<int> order(groups.size()), rank(groups.size());
    std::iota(order.begin(), order.end(), 0);
    llvm::sort(order, [&](int a, int b) { return runsBefore(a, b); });
    for (int group : order) {
      rank[group] = int(grouping.groups.size());
      std::reverse(groups[group].outputs.begin(), groups[group].outputs.end());
      grouping.groups.push_back(std::move(groups[group]));
    }
    for (int &home : grouping.home)
      if (home != kNoGroup)
        home = rank[home];
    return std::move(grouping);
  }

  const Graph &graph;
  const GraphTraits &traits;
  const Machine &machine;
  Grouping grouping;
  std::vector<Group> groups;
  std::vector<Demand> demands;
  std::vector<NodeId> viewed;
  /// The bytes that are sure to have been written by the time each node is reached.
  std::vector<double> writtenUpTo;
  std::vector<int> overwrittenBy;
  llvm::DenseMap<uint64_t, int> latestWithKey;
  /// Of the nearest later group that is control flow, or folds or sorts a large array.
  NodeId nextHeavyPosition = INT32_MAX;
};

} // namespace

Grouping groupNodes(const Graph &graph, const GraphTraits &traits, const Machine &machine) {
  return Grouper(graph, traits, machine).run();
}

} // namespace snug
