// CRC-32, as zlib computes it.
#pragma once
#include <stddef.h>
#include <stdint.h>

namespace opkiln::cpu {

struct ChecksumTable {
  uint32_t entry[256] = {};
  constexpr ChecksumTable() {
    for (uint32_t i = 0; i < 256; ++i) {
      entry[i] = i;
      for (int bit = 0; bit < 8; ++bit) entry[i] = entry[i] >> 1 ^ (entry[i] & 1 ? 0xedb88320 : 0);
    }
  }
};

class Checksum {
 public:
  void Add(const void* data, size_t size) {
    static constexpr ChecksumTable kTable;
    const uint8_t* bytes = static_cast<const uint8_t*>(data);
    for (size_t i = 0; i < size; ++i) state_ = kTable.entry[(state_ ^ bytes[i]) & 255] ^ state_ >> 8;
  }
  uint32_t value() const { return ~state_; }

 private:
  uint32_t state_ = ~0u;
};

}  // namespace opkiln::cpu
