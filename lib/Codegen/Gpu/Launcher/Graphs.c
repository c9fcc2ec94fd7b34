//===- Graphs.c - Makes CUDA graphs of blocks, and replays them -----------===//
//
// Each graph is made once, when the program is loaded. A call updates the nodes
// whose addresses differ from the last call's, which leaves launches that are
// already queued as they were. `while` and `case` become conditional nodes, so
// the host never waits for them.
//
//===----------------------------------------------------------------------===//

#include "Call.h"

#include <stdlib.h>
#include <string.h>

/// Conditions.ptx
extern const char snugConditionsPtx[] __attribute__((visibility("hidden")));
enum How { READ_BYTE, READ_WORD, START_INDEX, ADVANCE_INDEX };

/// The first in which conditional nodes may nest, and have what snug puts in them.
enum { VERSION_WITH_CONDITIONALS = 12040 };

/// A kernel node, with the values that the executable graph has for it.
struct Node {
  struct Node *next;
  CUgraphNode handle;
  CUDA_KERNEL_NODE_PARAMS kernel;
  int64_t count;
  struct {
    struct SnugGpuPlace place;
    CUdeviceptr value;
  } parameters[];
};

struct Graph {
  /// It must outlive the executable one, whose nodes are named by its own.
  CUgraph definition;
  CUgraphExec executable;
  struct Node *nodes;
};

struct Builder {
  struct Loaded *loaded;
  struct Graph *graph;
  /// Negative but for the loops that are being unrolled.
  int64_t *counters;
  CUfunction testCondition;
};

/// A graph or a body, whose nodes run one after another.
struct Chain {
  CUgraph graph;
  CUgraphNode last;
};

static int addBlock(struct Builder *builder, struct Chain *chain, int64_t block);

static struct SnugGpuPlace number(int64_t value) { return (struct SnugGpuPlace){SNUG_GPU_NUMBER, 0, value}; }

/// An address starts as 0, since none is known before a call.
static int addKernel(struct Builder *builder, struct Chain *chain, CUfunction function, const struct Launch *shape,
                     const struct SnugGpuPlace *places, int64_t count) {
  struct Node *node = calloc(1, sizeof *node + (size_t)count * sizeof *node->parameters);
  if (!node)
    return SNUG_GPU_NO_HOST_MEMORY;
  node->next = builder->graph->nodes;
  builder->graph->nodes = node;
  node->count = count;
  node->kernel = (CUDA_KERNEL_NODE_PARAMS){function, (unsigned)shape->grid,       1, 1, (unsigned)shape->block, 1,
                                           1,        (unsigned)shape->sharedBytes};
  void *values[count + 1];
  for (int64_t i = 0; i < count; ++i) {
    bool isUnrolled = places[i].base == SNUG_GPU_COUNTER && builder->counters[places[i].number] >= 0;
    node->parameters[i].place = isUnrolled ? number(builder->counters[places[i].number]) : places[i];
    if (node->parameters[i].place.base == SNUG_GPU_NUMBER)
      node->parameters[i].value = node->parameters[i].place.offset;
    values[i] = &node->parameters[i].value;
  }
  CUDA_KERNEL_NODE_PARAMS kernel = node->kernel;
  kernel.kernelParams = values;
  CUDA(cuGraphAddKernelNode_v2(&node->handle, chain->graph, chain->last ? &chain->last : NULL, chain->last != NULL,
                               &kernel));
  chain->last = node->handle;
  return SNUG_GPU_OK;
}

static int newCondition(struct Builder *builder, const struct Chain *chain, CUgraphConditionalHandle *condition) {
  struct Loaded *loaded = builder->loaded;
  int version = 0;
  CUDA(cuDriverGetVersion(&version));
  if (version < VERSION_WITH_CONDITIONALS || !snugDriver.cuGraphConditionalHandleCreate ||
      !snugDriver.cuGraphAddNode_v2)
    return SNUG_GPU_OLD_DRIVER;
  if (!loaded->conditions)
    CUDA(cuModuleLoadData(&loaded->conditions, snugConditionsPtx));
  if (!builder->testCondition)
    CUDA(cuModuleGetFunction(&builder->testCondition, loaded->conditions, "test_condition"));
  return statusOf(snugDriver.cuGraphConditionalHandleCreate(condition, chain->graph, loaded->context, 0, 0));
}

/// `condition` holds if the value at the command's place is from `least` to `most`.
static int addTest(struct Builder *builder, struct Chain *chain, CUgraphConditionalHandle condition,
                   const struct Command *command, enum How how, int64_t least, int64_t most) {
  static const struct Launch oneThread = {.grid = 1, .block = 1};
  struct SnugGpuPlace places[] = {number((int64_t)condition), *placesOf(command), number(how), number(least),
                                  number(most)};
  return addKernel(builder, chain, builder->testCondition, &oneThread, places, sizeof places / sizeof *places);
}

static int addConditional(struct Builder *builder, struct Chain *chain, CUgraphConditionalHandle condition,
                          unsigned type, struct Chain *body) {
  CUgraphNodeParams node;
  memset(&node, 0, sizeof node);
  node.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  node.conditional.handle = condition;
  node.conditional.type = type;
  node.conditional.size = 1;
  node.conditional.ctx = builder->loaded->context;
  CUgraphNode test = chain->last;
  CUDA(cuGraphAddNode_v2(&chain->last, chain->graph, &test, NULL, 1, &node));
  *body = (struct Chain){node.conditional.phGraph_out[0]};
  return SNUG_GPU_OK;
}

static int addFor(struct Builder *builder, struct Chain *chain, const struct Command *command) {
  int64_t *counter = &builder->counters[command->operands[0]];
  for (*counter = 0; *counter < command->operands[1]; ++*counter)
    TRY(addBlock(builder, chain, command->operands[2]));
  *counter = -1;
  return SNUG_GPU_OK;
}

static int addCount(struct Builder *builder, struct Chain *chain, const struct Command *command) {
  int64_t lastTrip = command->operands[PLACE_WORDS] - 1;
  CUgraphConditionalHandle condition = 0;
  struct Chain body;
  TRY(newCondition(builder, chain, &condition));
  TRY(addTest(builder, chain, condition, command, START_INDEX, 0, lastTrip));
  TRY(addConditional(builder, chain, condition, CU_GRAPH_COND_TYPE_WHILE, &body));
  TRY(addBlock(builder, &body, command->operands[PLACE_WORDS + 1]));
  return addTest(builder, &body, condition, command, ADVANCE_INDEX, 0, lastTrip);
}

static int addWhile(struct Builder *builder, struct Chain *chain, const struct Command *command) {
  CUgraphConditionalHandle condition = 0;
  struct Chain body;
  TRY(newCondition(builder, chain, &condition));
  TRY(addBlock(builder, chain, command->operands[PLACE_WORDS]));
  TRY(addTest(builder, chain, condition, command, READ_BYTE, 1, UINT8_MAX));
  TRY(addConditional(builder, chain, condition, CU_GRAPH_COND_TYPE_WHILE, &body));
  TRY(addBlock(builder, &body, command->operands[PLACE_WORDS + 1]));
  TRY(addBlock(builder, &body, command->operands[PLACE_WORDS]));
  return addTest(builder, &body, condition, command, READ_BYTE, 1, UINT8_MAX);
}

/// Every branch is tested before any runs, since one may overwrite the selector.
static int addCase(struct Builder *builder, struct Chain *chain, const struct Command *command) {
  int64_t count = command->count - PLACE_WORDS;
  const int64_t *blocks = command->operands + PLACE_WORDS;
  CUgraphConditionalHandle conditions[count];
  for (int64_t branch = 0; branch < count; ++branch) {
    if (firstOf(builder->loaded, blocks[branch])->kind == SNUG_GPU_END)
      continue;
    TRY(newCondition(builder, chain, &conditions[branch]));
    TRY(addTest(builder, chain, conditions[branch], command, READ_WORD, branch,
                branch + 1 < count ? branch : UINT32_MAX));
  }
  for (int64_t branch = 0; branch < count; ++branch) {
    if (firstOf(builder->loaded, blocks[branch])->kind == SNUG_GPU_END)
      continue;
    struct Chain body;
    TRY(addConditional(builder, chain, conditions[branch], CU_GRAPH_COND_TYPE_IF, &body));
    TRY(addBlock(builder, &body, blocks[branch]));
  }
  return SNUG_GPU_OK;
}

static int addCommand(struct Builder *builder, struct Chain *chain, const struct Command *command) {
  const struct Launch *launch = (const struct Launch *)command->operands;
  switch (command->kind) {
  case SNUG_GPU_LAUNCH:
    return addKernel(builder, chain, builder->loaded->entries[launch->entry], launch, launch->places,
                     parameterCount(command));
  case SNUG_GPU_FOR:
    return addFor(builder, chain, command);
  case SNUG_GPU_COUNT:
    return addCount(builder, chain, command);
  case SNUG_GPU_WHILE:
    return addWhile(builder, chain, command);
  case SNUG_GPU_CASE:
    return addCase(builder, chain, command);
  default:
    return addBlock(builder, chain, command->operands[0]);
  }
}

static int addBlock(struct Builder *builder, struct Chain *chain, int64_t block) {
  for (const struct Command *command = firstOf(builder->loaded, block); command->kind != SNUG_GPU_END;
       command = after(command))
    TRY(addCommand(builder, chain, command));
  return SNUG_GPU_OK;
}

static int build(struct Loaded *loaded, struct Graph *graph, int64_t block) {
  int64_t counters[loaded->program->counterCount + 1];
  memset(counters, -1, sizeof counters);
  CUDA(cuGraphCreate(&graph->definition, 0));
  TRY(addBlock(&(struct Builder){loaded, graph, counters}, &(struct Chain){graph->definition}, block));
  CUgraphExec executable = NULL;
  CUDA(cuGraphInstantiateWithFlags(&executable, graph->definition, 0));
  graph->executable = executable;
  return SNUG_GPU_OK;
}

static void discard(struct Graph *graph, bool inDriver) {
  if (inDriver && graph->executable)
    snugDriver.cuGraphExecDestroy(graph->executable);
  if (inDriver && graph->definition)
    snugDriver.cuGraphDestroy(graph->definition);
  for (struct Node *node = graph->nodes, *next; node; node = next) {
    next = node->next;
    free(node);
  }
  *graph = (struct Graph){0};
}

int snugBuildGraphs(struct Loaded *loaded) {
  const struct SnugGpuProgram *program = loaded->program;
  if (program->graphCount == 0 || snugIsTurnedOff("SNUG_CUDA_GRAPHS"))
    return SNUG_GPU_OK;
  if (!(loaded->graphs = calloc((size_t)program->graphCount, sizeof *loaded->graphs)))
    return SNUG_GPU_NO_HOST_MEMORY;
  for (int64_t i = 0; i < program->graphCount; ++i)
    if (build(loaded, &loaded->graphs[i], program->graphs[i]) != SNUG_GPU_OK)
      discard(&loaded->graphs[i], /*inDriver=*/true);
  return SNUG_GPU_OK;
}

static int update(const struct Call *call, const struct Graph *graph, struct Node *node) {
  CUdeviceptr values[node->count + 1];
  void *addresses[node->count + 1];
  bool differs = false;
  for (int64_t i = 0; i < node->count; ++i) {
    values[i] = valueOf(call, &node->parameters[i].place);
    addresses[i] = &values[i];
    differs |= values[i] != node->parameters[i].value;
  }
  if (!differs)
    return SNUG_GPU_OK;
  CUDA_KERNEL_NODE_PARAMS kernel = node->kernel;
  kernel.kernelParams = addresses;
  CUDA(cuGraphExecKernelNodeSetParams_v2(graph->executable, node->handle, &kernel));
  for (int64_t i = 0; i < node->count; ++i)
    node->parameters[i].value = values[i];
  return SNUG_GPU_OK;
}

bool snugLaunchGraph(const struct Call *call, int64_t number, int *status) {
  struct Loaded *loaded = call->loaded;
  if (!loaded->graphs || call->isCaptured)
    return false;
  struct Graph *graph = &loaded->graphs[number];
  pthread_mutex_lock(&loaded->lock);
  for (struct Node *node = graph->nodes; node; node = node->next) {
    if (update(call, graph, node) != SNUG_GPU_OK) {
      discard(graph, /*inDriver=*/true);
      break;
    }
  }
  bool isLaunched = graph->executable;
  if (isLaunched)
    *status = statusOf(snugDriver.cuGraphLaunch(graph->executable, call->stream));
  pthread_mutex_unlock(&loaded->lock);
  return isLaunched;
}

void snugFreeGraphs(struct Loaded *loaded, bool inDriver) {
  for (int64_t i = 0; loaded->graphs && i < loaded->program->graphCount; ++i)
    discard(&loaded->graphs[i], inDriver);
  free(loaded->graphs);
  if (inDriver && loaded->conditions)
    snugDriver.cuModuleUnload(loaded->conditions);
}
