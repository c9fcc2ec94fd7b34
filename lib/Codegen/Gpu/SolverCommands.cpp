//===- SolverCommands.cpp - The launcher's commands for a call to cuSOLVER -===//

#include "SolverCommands.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

static_assert(kLibraryWorkAlignment == SNUG_GPU_WORK_ALIGNMENT);

void addSolverCommands(const SolverCall &call, llvm::function_ref<Place(GpuBinding)> placeOf, Commands &commands) {
  // In the order of `LapackAttrs::Routine`. cuSOLVER has no divide-and-conquer SVD.
  constexpr SnugGpuRoutine kRoutines[] = {SNUG_GPU_GETRF, SNUG_GPU_GEQRF, SNUG_GPU_ORGQR,
                                          SNUG_GPU_SYEVD, SNUG_GPU_GESVD, SNUG_GPU_GESVD};
  const auto &[attrs, batch, rows, columns] = call.kernel;
  SnugGpuRoutine jacobi = attrs.findsSingularValues() ? SNUG_GPU_GESVDJ : SNUG_GPU_SYEVJ;
  SnugGpuSolve solve{.routine = call.membersPerCall > 1 ? jacobi : kRoutines[int(attrs.routine)],
                     .type = (isComplex(attrs.type) ? "CZ" : "SD")[realType(attrs.type) == DType::F64],
                     .mode = attrs.mode,
                     .batch = batch,
                     .membersPerCall = call.membersPerCall,
                     .rows = rows,
                     .columns = columns,
                     .reflectors = call.line.stride / byteWidth(attrs.type),
                     .workElements = call.workElements};
  const SolverCall::Strided arrays[SNUG_GPU_OPERANDS] = {call.source, call.matrix, call.line, call.left,
                                                         call.right,  call.info,   call.work};
  for (auto [operand, array] : llvm::enumerate(arrays)) {
    solve.places[operand] = placeOf(array.start);
    solve.strides[operand] = array.stride;
  }

  auto addCopies = [&](ArrayRef<SolverCall::Copy> copies) {
    for (const SolverCall::Copy &copy : copies)
      commands.push_back(copyCommand(placeOf(copy.to), placeOf(copy.from), copy.bytes));
  };
  addCopies(call.before);
  commands.push_back(commandOf(SNUG_GPU_SOLVE, solve));
  addCopies(call.after);
}

} // namespace snug
