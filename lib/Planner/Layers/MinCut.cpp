//===- MinCut.cpp - The cheapest way to part a network in two -------------===//

#include "MinCut.h"

#include <algorithm>

namespace snug {

int MinCut::addVertex() {
  leaving.emplace_back();
  return int(leaving.size()) - 1;
}

void MinCut::addEdge(int from, int to, double capacity) {
  leaving[from].push_back(int(edges.size()));
  edges.push_back({to, capacity});
  leaving[to].push_back(int(edges.size()));
  edges.push_back({from, 0});
}

std::vector<int> MinCut::distancesToSink() const {
  std::vector<int> distances(leaving.size(), -1), queue{kSink};
  distances[kSink] = 0;
  for (size_t next = 0; next < queue.size(); ++next)
    for (int edge : leaving[queue[next]])
      if (int from = edges[edge].to; edges[edge ^ 1].room > 0 && distances[from] < 0) {
        distances[from] = distances[queue[next]] + 1;
        queue.push_back(from);
      }
  return distances;
}

void MinCut::saturateShortestPaths(const std::vector<int> &distances) {
  std::vector<size_t> tried(leaving.size());
  std::vector<int> path;
  while (true) {
    int at = path.empty() ? kSource : edges[path.back()].to;
    if (at == kSink) {
      double flow = edges[std::ranges::min(path, {}, [&](int edge) { return edges[edge].room; })].room;
      for (int edge : path) {
        edges[edge].room -= flow;
        edges[edge ^ 1].room += flow;
      }
      path.clear();
    } else if (tried[at] < leaving[at].size()) {
      int edge = leaving[at][tried[at]];
      if (edges[edge].room > 0 && distances[edges[edge].to] == distances[at] - 1)
        path.push_back(edge);
      else
        ++tried[at];
    } else if (path.empty()) {
      return;
    } else {
      ++tried[edges[path.back() ^ 1].to];
      path.pop_back();
    }
  }
}

std::vector<bool> MinCut::sinkSide() {
  std::vector<int> distances;
  while ((distances = distancesToSink())[kSource] >= 0)
    saturateShortestPaths(distances);
  std::vector<bool> side;
  for (int distance : distances)
    side.push_back(distance >= 0);
  return side;
}

} // namespace snug
