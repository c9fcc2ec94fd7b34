//===- Import.cpp - Reads HLO text or StableHLO text into a module --------===//

#include "snug/Import/Import.h"

#include "Lowering/Lowering.h"
#include "Parse.h"
#include "snug/Support/TextInput.h"

#include "snug/Dialect/Dialect.h"
#include "snug/Graph/Verify.h"
#include "snug/Import/Export.h"

#include <fmt/format.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/IR/AsmState.h>
#include <mlir/IR/Diagnostics.h>

namespace snug::import {

void parseStableHlo(const Text &text, mlir::MLIRContext &context, mlir::Block &top) {
  Diagnostic firstError;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
    if (firstError.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error) {
      auto position = dyn_cast<mlir::FileLineColLoc>(diagnostic.getLocation());
      firstError = text.diagnose(position ? position.getLine() : 0, position ? position.getColumn() : 0,
                                 excerpt(diagnostic.str()));
    }
    return mlir::success();
  });
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text.content, text.fileName), {});
  // The lowering checks all that it relies on, in both formats alike.
  mlir::ParserConfig config(&context, /*verifyAfterParse=*/false);
  if (mlir::failed(mlir::parseAsmSourceFile(sources, &top, config)) || !firstError.empty())
    throw Error(ExitCode::BadInput, firstError.empty() ? text.diagnose(0, 0, "cannot parse this module") : firstError);
}

namespace {

/// A module in the dialect.
struct Parsed {
  explicit Parsed(const Text &text) {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.allowUnregisteredDialects();
    context.printOpOnDiagnostic(false);
    (text.format == Format::Hlo ? parseHlo : parseStableHlo)(text, context, top);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::Block top;
};

Module lower(const Text &text, ArrayRef<std::string> supplied) {
  Parsed parsed(text);
  Module module = Lowering(text, parsed.top, supplied).run();
  verifyGraph(module.entry, Form::Imported, "import");
  return module;
}

/// An operation has one location, which is normally in the user's program. An error needs its place in the text
/// instead, so a module that fails is read again without metadata.
Module importInput(TextInput &input, ArrayRef<std::string> supplied = {}) {
  Text text = readText(input, KeepMetadata::Source);
  try {
    return lower(text, supplied);
  } catch (const Error &) {
    TextInput again(text.content, text.fileName);
    lower(readText(again, KeepMetadata::None), supplied);
    throw;
  }
}

} // namespace
} // namespace snug::import

namespace snug {

Module importFile(const std::string &path, ArrayRef<std::string> supplied) {
  TextInput input(path);
  return import::importInput(input, supplied);
}

Module importText(std::string_view text, const std::string &fileName) {
  TextInput input(text, fileName);
  return import::importInput(input);
}

std::string printDialect(const std::string &path) {
  TextInput input(path);
  import::Text text = import::readText(input, KeepMetadata::None);
  import::Parsed parsed(text);
  import::Lowering(text, parsed.top).run();
  std::string printed;
  llvm::raw_string_ostream out(printed);
  for (mlir::Operation &operation : parsed.top) {
    operation.print(out, mlir::OpPrintingFlags().printGenericOpForm().assumeVerified());
    out << "\n";
  }
  return printed;
}

} // namespace snug
