//===- amx_model.c - Carries out AMX instructions on a processor that lacks them -===//
//
// Each raises SIGILL, whose handler does what Intel's manual gives as its operation.
// Linked into the runner, it takes over `dlopen`, and tells the library that it
// has every extension by writing at the offset in $FOUND_EXTENSIONS.
//
//===----------------------------------------------------------------------===//

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <xmmintrin.h>

enum { kTiles = 8, kRows = 16, kWords = 16, kFlushAndReadAsZero = 0x8040 };
enum { kNoPrefix, kPrefix66, kPrefixF3, kPrefixF2 };

typedef union Word {
  float sum;
  uint32_t total;
  uint16_t bf16[2];
  _Float16 f16[2];
  int8_t bytes[4];
} Word;

static _Thread_local struct {
  uint8_t palette, startRow, reserved[14];
  uint16_t rowBytes[16];
  uint8_t rows[16];
} configuration;
static _Thread_local Word tiles[kTiles][kRows][kWords];

static void require(int holds) {
  if (!holds)
    abort();
}

static float widen(Word word, int half, int prefix) {
  return prefix == kPrefixF2 ? (float)word.f16[half] : (Word){.total = (uint32_t)word.bf16[half] << 16}.sum;
}

static void multiply(int opcode, int prefix, int c, int a, int b) {
  require(configuration.palette == 1 && c != a && c != b && a != b);
  require(configuration.rows[c] == configuration.rows[a] && configuration.rowBytes[c] == configuration.rowBytes[b] &&
          configuration.rowBytes[a] == 4 * configuration.rows[b]);
  _mm_setcsr(_MM_MASK_MASK | kFlushAndReadAsZero);
  for (int i = 0; i < configuration.rows[c]; ++i)
    for (int j = 0; j < configuration.rowBytes[c] / 4; ++j) {
      float halves[2] = {0, 0};
      for (int k = 0; k < configuration.rows[b]; ++k) {
        const Word x = tiles[a][i][k], y = tiles[b][k][j];
        for (int byte = 0; opcode == 0x5e && byte < 4; ++byte)
          tiles[c][i][j].total += x.bytes[byte] * y.bytes[byte];
        for (int half = 0; opcode == 0x5c && half < 2; ++half)
          halves[half] = __builtin_fmaf(widen(x, half, prefix), widen(y, half, prefix), halves[half]);
      }
      if (opcode == 0x5c)
        tiles[c][i][j].sum += halves[0] + halves[1];
    }
}

typedef struct Operand {
  char *base;
  int64_t stride;
} Operand;

/// Reads what follows the opcode, and moves `code` past it.
static Operand decodeOperand(const uint8_t **code, int extensionBits, const greg_t *registers) {
  static const int numbered[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                 REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const int mode = **code >> 6;
  int base = *(*code)++ & 7;
  Operand operand = {0};
  if (mode != 3 && base == 4) {
    const int scaled = *(*code)++, index = (scaled >> 3 & 7) | (extensionBits & 2) << 2;
    operand.stride = index == 4 ? 0 : registers[numbered[index]] * (1 << (scaled >> 6));
    base = scaled & 7;
  }
  require(mode != 2 && !(mode == 0 && base == 5));
  operand.base = (char *)registers[numbered[base | (extensionBits & 1) << 3]] + (mode == 1 ? (int8_t)*(*code)++ : 0);
  return operand;
}

static void execute(int signal, siginfo_t *cause, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const uint8_t *start = (const uint8_t *)registers[REG_RIP], *next = start + 4;
  require(start[0] == 0xc4 && (start[1] & 31) == 2);
  const int prefix = start[2] & 3, opcode = start[3], tile = start[4] >> 3 & 7;
  const Operand memory = decodeOperand(&next, ~start[1] >> 5 & 7, registers);
  if (opcode == 0x49 && prefix == kNoPrefix) {
    memset(tiles, 0, sizeof tiles);
    if (start[4] == 0xc0)
      memset(&configuration, 0, sizeof configuration);
    else
      memcpy(&configuration, memory.base, sizeof configuration);
  } else if (opcode == 0x49 && prefix == kPrefixF2) {
    require(configuration.palette == 1);
    memset(tiles[tile], 0, sizeof tiles[tile]);
  } else if (opcode == 0x4b) {
    require(configuration.palette == 1);
    for (int row = 0; row < configuration.rows[tile]; ++row) {
      void *line = memory.base + row * memory.stride, *held = tiles[tile][row];
      memcpy(prefix == kPrefixF3 ? line : held, prefix == kPrefixF3 ? held : line, configuration.rowBytes[tile]);
    }
  } else {
    require((opcode == 0x5c && prefix >= kPrefixF3) || (opcode == 0x5e && prefix == kPrefixF2));
    multiply(opcode, prefix, tile, start[4] & 7, ~start[2] >> 3 & 15);
  }
  registers[REG_RIP] = (greg_t)next;
}

void *dlopen(const char *file, int mode) {
  struct link_map *library = ((__typeof__(dlopen) *)dlsym(RTLD_NEXT, "dlopen"))(file, mode);
  *(uint32_t *)(library->l_addr + strtoul(getenv("FOUND_EXTENSIONS"), NULL, 16)) = UINT32_MAX;
  sigaction(SIGILL, &(struct sigaction){.sa_sigaction = execute, .sa_flags = SA_SIGINFO}, NULL);
  return library;
}
