//===- Graphs.cpp - Graphs, conditional nodes and capture -----------------===//

#include "Driver.h"

#include <algorithm>
#include <optional>
#include <set>

namespace ptx {

struct GraphNode {
  const Graph *graph = nullptr;
  std::vector<const GraphNode *> dependencies;
  std::optional<KernelLaunch> launch;
  Work captured;
  /// For a conditional node.
  CUgraphConditionalHandle condition = 0;
  bool repeats = false;
  CUgraph bodyHandle = nullptr;
  std::shared_ptr<Graph> body;
};

struct Graph {
  std::vector<std::shared_ptr<GraphNode>> nodes;
  /// Those that no node has taken yet.
  std::set<CUgraphConditionalHandle> spareConditions;
  bool isBody = false;
};

struct GraphExec {
  std::shared_ptr<Graph> graph;
  std::map<const GraphNode *, KernelLaunch> launches;

  void gather(const Graph &part) {
    require(part.spareConditions.empty(), CUDA_ERROR_INVALID_VALUE, "a conditional handle has no node");
    for (const auto &node : part.nodes) {
      if (node->launch)
        launches.emplace(node.get(), *node->launch);
      if (node->body)
        gather(*node->body);
    }
  }

  /// Starts from the newest node, so that a missing dependency changes the order.
  void run(const Graph &part) const {
    std::set<const GraphNode *> seen;
    std::vector<std::pair<const GraphNode *, bool>> stack;
    for (const auto &node : part.nodes)
      stack.emplace_back(node.get(), false);
    while (!stack.empty()) {
      auto [node, isReady] = stack.back();
      stack.pop_back();
      if (isReady) {
        run(*node);
      } else if (seen.insert(node).second) {
        stack.emplace_back(node, true);
        for (const GraphNode *dependency : node->dependencies)
          stack.emplace_back(dependency, false);
      }
    }
  }

  void run(const GraphNode &node) const {
    if (node.launch)
      return launches.at(&node)();
    if (node.captured)
      return node.captured();
    while (takeCondition(node.condition)) {
      run(*node.body);
      if (!node.repeats)
        break;
    }
  }

  static bool takeCondition(CUgraphConditionalHandle handle) {
    auto entry = Driver::get().memory.conditions.extract(handle);
    if (!entry)
      throw Fault("a conditional node tests a value that no kernel has set since its last test");
    return entry.mapped();
  }
};

void addCapturedWork(Graph &graph, Work work) {
  auto node = std::make_shared<GraphNode>(GraphNode{.graph = &graph, .captured = std::move(work)});
  if (!graph.nodes.empty())
    node->dependencies = {graph.nodes.back().get()};
  graph.nodes.push_back(std::move(node));
}

} // namespace ptx

using namespace ptx;

namespace {

constexpr int kVersionWithConditionals = 12030;

GraphNode &addNode(Driver &driver, CUgraphNode *handle, CUgraph graphHandle, const CUgraphNode *dependencies,
                   size_t count) {
  Graph &graph = *driver.graphs.at(graphHandle);
  auto node = std::make_shared<GraphNode>(GraphNode{.graph = &graph});
  for (size_t i = 0; i < count; ++i) {
    node->dependencies.push_back(driver.nodes.at(dependencies[i]).get());
    require(node->dependencies.back()->graph == &graph, CUDA_ERROR_INVALID_VALUE, "a dependency in another graph");
  }
  *handle = driver.nodes.add(node);
  return *graph.nodes.emplace_back(std::move(node));
}

void destroy(Driver &driver, CUgraph handle) {
  std::shared_ptr<Graph> graph = driver.graphs.at(handle);
  for (const auto &node : graph->nodes)
    if (node->body)
      destroy(driver, node->bodyHandle);
  std::erase_if(driver.nodes.objects, [&](const auto &entry) { return entry.second->graph == graph.get(); });
  driver.graphs.remove(handle);
}

} // namespace

CUresult cuGraphCreate(CUgraph *graph, unsigned) {
  return call([&](Driver &driver) { *graph = driver.graphs.add(std::make_shared<Graph>()); });
}
CUresult cuGraphDestroy(CUgraph graph) {
  return call([&](Driver &driver) {
    require(!driver.graphs.at(graph)->isBody, CUDA_ERROR_INVALID_VALUE, "a body belongs to its node");
    destroy(driver, graph);
  });
}
CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return inContext([&](Driver &driver) {
    KernelLaunch launch(*parameters, *driver.context());
    addNode(driver, node, graph, dependencies, count).launch = std::move(launch);
  });
}
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *handle, CUgraph graph, CUcontext context, unsigned,
                                        unsigned flags) {
  return call([&](Driver &driver) {
    static CUgraphConditionalHandle last = 0;
    require(driver.version >= kVersionWithConditionals, CUDA_ERROR_NOT_SUPPORTED, "");
    require(driver.contexts.at(context) == driver.context() && !flags, CUDA_ERROR_NOT_SUPPORTED,
            "a handle for another context, or with a default value");
    driver.graphs.at(graph)->spareConditions.insert(*handle = ++last);
  });
}
CUresult cuGraphAddNode(CUgraphNode *handle, CUgraph graph, const CUgraphNode *dependencies,
                        const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *parameters) {
  return inContext([&](Driver &driver) {
    CUDA_CONDITIONAL_NODE_PARAMS &given = parameters->conditional;
    require(parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && given.type <= CU_GRAPH_COND_TYPE_WHILE &&
                given.size == 1 && !edges,
            CUDA_ERROR_NOT_SUPPORTED, "only a `while`, or an `if` with one body");
    auto isZero = [](const void *from, const void *to) {
      return std::all_of(static_cast<const char *>(from), static_cast<const char *>(to), std::logical_not());
    };
    require(isZero(parameters->reserved0, &given) && isZero(&given + 1, parameters + 1), CUDA_ERROR_INVALID_VALUE,
            "reserved bytes are not zero");
    require(driver.contexts.at(given.ctx) == driver.context() &&
                driver.graphs.at(graph)->spareConditions.erase(given.handle),
            CUDA_ERROR_INVALID_VALUE, "the handle is another node's, graph's or context's");
    GraphNode &node = addNode(driver, handle, graph, dependencies, count);
    node.condition = given.handle;
    node.repeats = given.type == CU_GRAPH_COND_TYPE_WHILE;
    node.body = std::make_shared<Graph>(Graph{.isBody = true});
    node.bodyHandle = driver.graphs.add(node.body);
    given.phGraph_out = &node.bodyHandle;
  });
}

CUresult cuGraphInstantiate(CUgraphExec *handle, CUgraph graph, unsigned long long) {
  return inContext([&](Driver &driver) {
    auto exec = std::make_shared<GraphExec>(GraphExec{driver.graphs.at(graph)});
    exec->gather(*exec->graph);
    *handle = driver.execs.add(std::move(exec));
  });
}
CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return call([&](Driver &driver) { driver.execs.remove(exec); });
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return inContext([&](Driver &driver) {
    auto &launches = driver.execs.at(exec)->launches;
    auto found = launches.find(driver.nodes.at(node).get());
    require(found != launches.end(), CUDA_ERROR_INVALID_VALUE, "the node is no kernel of this graph");
    found->second = KernelLaunch(*parameters, *driver.context());
  });
}
CUresult cuGraphLaunch(CUgraphExec handle, CUstream streamHandle) {
  return onStream(streamHandle, [&](Stream &stream) {
    require(!stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
    // A copy, since later updates must not reach this launch.
    stream.enqueue([exec = *Driver::get().execs.at(handle)] { exec.run(*exec.graph); });
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode) {
  return onStream(handle, [&](Stream &stream) {
    require(handle && !stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this stream cannot be captured");
    stream.capture = std::make_shared<Graph>();
  });
}
CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return onStream(handle, [&](Stream &stream) {
    require(bool(stream.capture), CUDA_ERROR_INVALID_VALUE, "the stream is not being captured");
    *graph = Driver::get().graphs.add(std::move(stream.capture));
  });
}
CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  return onStream(handle, [&](Stream &stream) {
    *status = stream.capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}
