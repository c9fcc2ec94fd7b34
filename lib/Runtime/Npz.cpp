//===- Npz.cpp - Streams arrays out of and into numpy's .npz files --------===//

#include "snug/Runtime/Npz.h"

#include "Zip.h"
#include "snug/Graph/Tensor.h"
#include "snug/Runtime/Description.h"
#include "snug/Support/Arithmetic.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <cmath>
#include <cstring>
#include <set>
#include <span>

namespace snug {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// numpy itself refuses a longer header.
constexpr uint32_t kLongestHeader = 10000;
/// A multiple of every element's width.
constexpr int64_t kChunkBytes = 256 * kKiB;

/// numpy's code for a type, without the byte order: "f4".
std::string codeOf(DType type) { return fmt::format("{}{}", infoOf(type).numpyKind, byteWidth(type)); }

/// Steps through a port's memory in the order in which a file lists the elements.
class Walk {
public:
  Walk(const Port &port, bool fortranOrder) : extents(port.shape.dims), strides(stridesOf(port)) {
    if (fortranOrder) {
      std::reverse(extents.begin(), extents.end());
      std::reverse(strides.begin(), strides.end());
    }
    index.resize(extents.size());
  }

  bool isInOrder() const { return strides == stridesOf(extents); }

  int64_t next() {
    int64_t current = offset;
    for (size_t d = extents.size(); d-- > 0;) {
      offset += strides[d];
      if (++index[d] < extents[d])
        break;
      offset -= strides[d] * extents[d];
      index[d] = 0;
    }
    return current;
  }

private:
  Dims extents, strides, index;
  int64_t offset = 0;
};

struct Header {
  /// "<f4"
  std::string type;
  bool fortranOrder = false;
  Dims dims;
};

/// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::optional<Header> readHeader(ZipReader::Stream &stream) {
  char start[8];
  uint32_t length = 0;
  stream.read(start, sizeof start);
  stream.read(reinterpret_cast<char *>(&length), start[kMagic.size()] == 1 ? 2 : 4);
  if (std::string_view(start, kMagic.size()) != kMagic || length > kLongestHeader)
    return std::nullopt;
  std::string text(length, 0);
  stream.read(text.data(), length);
  auto valueOf = [&](llvm::StringRef key) { return llvm::StringRef(text).split(key).second.ltrim("'\": "); };

  Header header;
  header.type = valueOf("descr").take_until([](char c) { return c == '\'' || c == '"'; });
  header.fortranOrder = valueOf("fortran_order").starts_with("True");
  llvm::StringRef shape = valueOf("shape");
  if (header.type.size() < 2 || !shape.consume_front("("))
    return std::nullopt;
  for (; !shape.starts_with(")"); shape = shape.ltrim(", L"))
    if (shape.consumeInteger(10, header.dims.emplace_back()))
      return std::nullopt;
  return header;
}

std::string shapeText(const Header &header) {
  for (int type = 0; type <= int(DType::C128); ++type)
    if (header.type.substr(1) == codeOf(DType(type)))
      return Shape{DType(type), header.dims}.str();
  return fmt::format("numpy's '{}' [{}]", header.type, fmt::join(header.dims, ","));
}

const ZipMember &findArgument(const ZipReader &zip, int argument, const Shape &shape) {
  auto member = zip.members.find(fmt::format("arg{}.npy", argument));
  if (member == zip.members.end())
    zip.fail(fmt::format("it has no array named arg{}, which must be {}\n"
                         "note: name the arrays when saving: numpy.savez(path, arg0=..., arg1=...)",
                         argument, shape.str()));
  return member->second;
}

/// The 64-bit type that JAX narrows to `type`, unless its x64 option is set; else `type`.
DType numpyDefaultFor(DType type) {
  if (type == DType::F32 || type == DType::C64)
    return type == DType::F32 ? DType::F64 : DType::C128;
  return isInteger(type) && byteWidth(type) == 4 ? integerType(8, isSigned(type)) : type;
}

/// The elements of an argument that has been found to have the right shape, in its own type or in NumPy's default.
struct ArgumentStream : ZipReader::Stream {
  ArgumentStream(const ZipReader &zip, int argument, const Shape &shape)
      : Stream(zip, findArgument(zip, argument, shape)), zip(zip), argument(argument), shape(shape),
        header(readHeader(*this)) {
    if (!header)
      zip.fail(fmt::format("arg{} is not a numpy array", argument));
    Shape stored{numpyDefaultFor(shape.type), shape.dims};
    isWide = stored != shape && shapeText(*header) == stored.str();
    // numpy saves the small types as opaque bytes, and one of them as a float.
    bool holdsCodes = llvm::is_contained({"V1", "f1"}, header->type.substr(1)) && header->dims == shape.dims;
    if (!isWide && (isSmall(shape.type) ? !holdsCodes : shapeText(*header) != shape.str()))
      failToMatch();
    if (stored = isWide ? stored : shape; int64_t(remaining()) != stored.bytes())
      zip.fail(fmt::format("arg{} has {} bytes, but {} takes {}", argument, remaining(), stored.str(), stored.bytes()));
  }

  [[noreturn]] void failToMatch() const {
    zip.fail(fmt::format("arg{} is {}, but the module takes {}", argument, shapeText(*header), shape.str()));
  }

  /// Gives `bytes` of elements in the argument's type and this machine's byte order.
  void readElements(char *data, int64_t bytes) {
    std::string wide(isWide ? 2 * bytes : 0, 0);
    std::span stored(isWide ? wide.data() : data, bytes << isWide);
    read(stored.data(), stored.size());
    int64_t width = byteWidth(realType(shape.type)) << isWide;
    for (size_t at = 0; header->type.front() == '>' && at < stored.size(); at += width)
      std::ranges::reverse(stored.subspan(at, width));
    for (int64_t at = 0; isWide && at < bytes; at += 4) {
      uint64_t bits = 0;
      std::memcpy(&bits, &stored[2 * at], 8);
      bits = narrowed(bits);
      std::memcpy(data + at, &bits, 4);
    }
  }

  uint64_t narrowed(uint64_t bits) const {
    DType type = realType(shape.type);
    double number = decodeNumber(numpyDefaultFor(type), bits);
    uint64_t result = isFloat(type) ? encodeNumber(type, number) : uint32_t(bits);
    if (double kept = decodeNumber(type, result);
        isFloat(type) ? std::isinf(kept) && !std::isinf(number) : kept != number)
      zip.fail(fmt::format("arg{} holds {}, which is outside the range of {}", argument, number, nameOf(type)));
    return result;
  }

  const ZipReader &zip;
  int argument;
  const Shape &shape;
  std::optional<Header> header;
  bool isWide = false;
};

std::string headerFor(const Shape &shape) {
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 byteWidth(shape.type) == 1 || infoOf(shape.type).numpyKind == 'V' ? '|' : '<',
                                 codeOf(shape.type), fmt::join(shape.dims, ", "), shape.rank() == 1 ? "," : "");
  // The magic, the version and the length take 10 bytes; with a final newline, the whole is a multiple of 64.
  int64_t length = roundUp(10 + int64_t(text.size()) + 1, 64) - 10;
  text.resize(length - 1, ' ');
  return std::string(kMagic) + std::string{1, 0, char(length), char(length >> 8)} + text + '\n';
}

} // namespace

NpzReader::NpzReader(const std::string &path) : zip(std::make_unique<ZipReader>(path)) {}
NpzReader::~NpzReader() = default;

int NpzReader::check(ArrayRef<Port> arguments) const {
  std::set<DType> exact;
  std::vector<int> wide;
  for (auto [i, port] : llvm::enumerate(arguments))
    if (ArgumentStream(*zip, int(i), port.shape).isWide)
      wide.push_back(int(i));
    else
      exact.insert(port.shape.type);
  // A file that has both widths of a kind was not simply saved with NumPy's defaults.
  for (int i : wide)
    if (DType type = arguments[i].shape.type; exact.contains(type) || exact.contains(numpyDefaultFor(type)))
      ArgumentStream(*zip, i, arguments[i].shape).failToMatch();
  if (zip->members.contains(fmt::format("arg{}.npy", arguments.size())))
    zip->fail(fmt::format("it has an arg{0}, but the module takes only {0} arguments\n"
                          "note: JAX drops unused arguments, unless jit is given keep_unused=True",
                          arguments.size()));
  return int(wide.size());
}

void NpzReader::read(int argument, const Port &port, void *data) const {
  const Shape &shape = port.shape;
  ArgumentStream stream(*zip, argument, shape);
  const std::optional<Header> &header = stream.header;
  auto *bytes = static_cast<char *>(data);
  int64_t total = shape.bytes(), width = byteWidth(shape.type);
  if (Walk walk(port, header->fortranOrder); walk.isInOrder() && !isPacked(shape.type)) {
    for (int64_t done = 0; done < total; done += kChunkBytes)
      stream.readElements(bytes + done, std::min(kChunkBytes, total - done));
  } else {
    std::string chunk;
    int bits = bitWidth(shape.type);
    std::fill_n(bytes, isPacked(shape.type) ? port.bytes() : 0, 0);
    for (int64_t done = 0; done < total; done += kChunkBytes) {
      chunk.resize(std::min(kChunkBytes, total - done));
      stream.readElements(chunk.data(), int64_t(chunk.size()));
      for (size_t at = 0; at < chunk.size(); at += width)
        if (int64_t bit = walk.next() * bits; isPacked(shape.type))
          bytes[bit / 8] = char(bytes[bit / 8] | (chunk[at] & ((1 << bits) - 1)) << bit % 8);
        else
          std::memcpy(bytes + bit / 8, &chunk[at], width);
    }
  }
  if (shape.type == DType::Pred)
    std::transform(bytes, bytes + total, bytes, [](char byte) { return char(byte != 0); });
}

void writeNpz(OutputFile &file, ArrayRef<Port> ports, ArrayRef<void *> arrays) {
  ZipWriter zip(file);
  for (size_t i = 0; i < ports.size(); ++i)
    zip.add(fmt::format("out{}.npy", i), [&](ZipWriter::Sink sink) {
      const Shape &shape = ports[i].shape;
      const auto *bytes = static_cast<const char *>(arrays[i]);
      int64_t total = shape.bytes(), width = byteWidth(shape.type);
      sink(headerFor(shape));
      Walk walk(ports[i], /*fortranOrder=*/false);
      if (walk.isInOrder() && !isPacked(shape.type))
        return sink({bytes, size_t(total)});
      std::string chunk;
      for (int64_t done = 0; done < total; done += kChunkBytes) {
        chunk.resize(std::min(kChunkBytes, total - done));
        for (size_t at = 0; at < chunk.size(); at += width)
          if (isPacked(shape.type))
            chunk[at] = char(packedElement(shape.type, bytes, walk.next()));
          else
            std::memcpy(&chunk[at], bytes + walk.next() * width, width);
        sink(chunk);
      }
    });
  zip.finish();
}

} // namespace snug
