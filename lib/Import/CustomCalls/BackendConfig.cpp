//===- BackendConfig.cpp - The JSON that configures a library call --------===//

#include "BackendConfig.h"

#include "snug/Graph/Limits.h"

#include <llvm/ADT/StringExtras.h>

#include <cmath>

namespace snug::import {
namespace {

const llvm::json::Value *findNested(const llvm::json::Value &value, StringRef key) {
  const llvm::json::Object *object = value.getAsObject();
  if (!object)
    return nullptr;
  if (const llvm::json::Value *own = object->get(key))
    return own;
  for (const llvm::json::Object::value_type *field : llvm::json::sortedElements(*object))
    if (const llvm::json::Value *found = findNested(field->second, key))
      return found;
  return nullptr;
}

} // namespace

BackendConfig::BackendConfig(const Instruction &op) : op(op) {
  StringRef text = op.text("backend_config");
  if (text.empty() && op.has("backend_config"))
    return;
  // LLVM's parser recurses.
  op.require(text.count('{') + text.count('[') <= kMaxNesting, "its backend_config is too complex");
  std::optional<llvm::json::Value> parsed = llvm::expectedToOptional(llvm::json::parse(text));
  op.require(parsed.has_value(), "needs a backend_config in JSON");
  root = std::move(*parsed);
}

ArrayRef<llvm::json::Value> BackendConfig::list(StringRef path) const {
  const llvm::json::Value *value = &root;
  for (StringRef key : llvm::split(path, '.'))
    if (value = findNested(*value, key); !value)
      return {};
  const llvm::json::Array *array = value->getAsArray();
  return array ? ArrayRef(array->data(), array->size()) : ArrayRef(*value);
}

SmallVector<double> BackendConfig::numbers(StringRef path) const {
  SmallVector<double> values;
  for (const llvm::json::Value &item : list(path)) {
    double value = item.getAsNumber().value_or(item.getAsBoolean().value_or(false));
    op.require(item.getAsNumber() || item.getAsBoolean() || !item.getAsString().value_or("?").getAsDouble(value),
               "{} must be numbers", path);
    values.push_back(value);
  }
  return values;
}

double BackendConfig::number(StringRef path, double otherwise) const {
  SmallVector<double> values = numbers(path);
  return values.empty() ? otherwise : values.front();
}

Dims BackendConfig::integers(StringRef path) const {
  Dims values;
  for (double value : numbers(path)) {
    op.require(std::abs(value) <= UINT32_MAX, "{} is out of range in {}", value, path);
    values.push_back(int64_t(value));
  }
  return values;
}

int64_t BackendConfig::integer(StringRef path) const {
  Dims values = integers(path);
  return values.empty() ? 0 : values.front();
}

SmallVector<StringRef> BackendConfig::words(StringRef path) const {
  SmallVector<StringRef> values;
  for (const llvm::json::Value &item : list(path))
    values.push_back(item.getAsString().value_or("?"));
  return values;
}

StringRef BackendConfig::word(StringRef path) const {
  SmallVector<StringRef> values = words(path);
  return values.empty() ? "" : values.front();
}

} // namespace snug::import
