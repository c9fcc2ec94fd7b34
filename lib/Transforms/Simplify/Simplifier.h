//===- Simplifier.h - A builder that applies rules to each new node -------===//
//
// A graph is simplified by copying it through a Simplifier. A rule sees a node
// whose operands are already simple, and builds its replacement with the same
// Simplifier, so rules compose. Nesting and total work are capped, which keeps
// a round linear in the graph; rounds repeat a few times while rules fire.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Analysis/Ranges.h"
#include "Rewriting.h"
#include "snug/Transforms/Pipeline.h"

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <map>

namespace snug {

/// Which rules may fire. Each level includes those before it.
enum class Freedom : uint8_t {
  Tidy,       ///< No arithmetic is reordered, and nothing depends on who else reads a value.
  Reorder,    ///< Results may round differently.
  FiniteMath, ///< An infinity or NaN may become a number, as where a structural zero is skipped. Never the reverse.
};

/// Simplifies graphs, and each shared region once.
class SimplifyContext {
public:
  explicit SimplifyContext(Freedom freedom, double wideCost = 1) : freedom(freedom), wideCost(wideCost) {}

  /// `trips`, if positive, says that the graph is the body of a For.
  Graph simplify(Graph graph, int64_t trips = 0);
  /// A region of `owner`.
  Region simplify(const Region &region, const Node &owner);

  const Freedom freedom;
  const double wideCost;

private:
  /// Keys keep their regions alive, so that no address is seen twice.
  std::map<std::pair<Region, int64_t>, Region> regions;
};

/// An array seen through a Broadcast, a Transpose or neither.
struct View {
  Value source;
  /// The viewed dimension of each of the source's.
  Dims dims;
};

class Simplifier : public Builder {
public:
  explicit Simplifier(SimplifyContext &context) : context(context) {}

  /// One round. Says whether the graph changed.
  bool run(Graph &graph, int64_t trips);

  using Builder::add;
  Values add(Node node) override;

  /// Unlike a Builder's, these references stay valid.
  const Node &operator[](Value value) const { return entries[value.node].node; }
  const Shape &shapeOf(Value value) const { return (*this)[value].shapes[value.result]; }

  bool allows(Freedom freedom) const { return context.freedom >= freedom; }
  /// Whether a rewrite that needs `freedom` for floats may be made in `type`. Integer arithmetic is exact, and halves
  /// have too little range and precision to spare.
  bool allows(Freedom freedom, DType type) const {
    return isInteger(type) ? allows(Freedom::Reorder) : isFloat(type) && !isHalf(type) && allows(freedom);
  }

  /// Whether the node being added seems to be the only reader of `value`. It decides profit, never legality.
  bool isPrivate(Value value) const { return allows(Freedom::Reorder) && entries[value.node].readers <= 1; }
  /// Whether the node being added is a transpose of the dot `value`, and all its readers go through that.
  bool isOnlyTransposed(Value value) const { return allows(Freedom::Reorder) && depth == 1 && value == transposedDot; }
  /// Whether all that is read of `value` goes through the slice or gather being added, or ones just like it.
  bool isOnlySelected(Value value) const;

  /// Whether every reader sums multiples of `value`, so that none could tell how its elements were rounded.
  bool isOnlySummed(Value value) const { return entries[value.node].isOnlySummed; }
  double wideCost() const { return context.wideCost; }
  Range rangeOf(Value value) const;
  /// `x` in terms of the index, if the graph is the body of a For.
  std::optional<Affine> inIndex(Value x) const {
    return loopTrips > 0 ? affineInIndex(graph(), x, loopTrips) : std::nullopt;
  }
  bool isSplat(Value x, double number) const { return snug::isSplat(graph(), x, number); }
  std::optional<Tensor> splatOf(Value x) const { return snug::splatOf(graph(), x); }
  std::optional<int64_t> integerOf(Value x) const { return snug::integerOf(graph(), x); }
  View viewOf(Value x) const;
  /// Whether `node` is several times larger than what each of its operands views, as an outer product is.
  bool expands(const Node &node) const;

  /// Exact, where `splat` goes through a double.
  Value integers(const Shape &shape, int64_t value);
  /// The Pred `least <= x <= greatest`, for bounds that need not fit the type of `x`.
  Value isBetween(Value x, int64_t least, int64_t greatest);
  /// A copy of `node` with other operands and, in each result, other extents.
  Values resized(const Node &node, ArrayRef<Value> operands, const Dims &extents);
  Value withoutUnitDims(Value x);

private:
  struct Entry {
    Node node;
    Range range;
    int readers = 0;
    /// The selection of the old graph that all reads go through, or -1.
    NodeId selection = -1;
    bool isOnlySummed = true;
  };
  /// Equal for nodes that compute the same. With the hash at hand, a search seldom looks at another node.
  struct Key {
    const Node *node = nullptr;
    unsigned hash = 0;

    static Key of(const Node &node);
    static Key getEmptyKey() { return {nullptr, 0}; }
    static Key getTombstoneKey() { return {nullptr, 1}; }
    static unsigned getHashValue(Key key) { return key.hash; }
    static bool isEqual(Key a, Key b);
  };

  Values append(Node node);
  void noteReaders(Value value, int readers, NodeId selection, bool isOnlySummed);

  SimplifyContext &context;
  std::deque<Entry> entries;
  /// Each key is the node of an entry, or one that a rule has replaced.
  llvm::DenseMap<Key, Values, Key> known;
  std::deque<Node> replaced;
  NodeId currentSelection = -1;
  Value transposedDot;
  int depth = 0;
  int64_t fuel = 0, loopTrips = 0;
  bool changed = false;
};

} // namespace snug
