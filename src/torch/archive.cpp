#include "torch/archive.h"

#include <caffe2/serialize/inline_container.h>
#include <array>
#include <cstdint>
#include <sstream>
#include <stdexcept>

namespace nnmix::torch_engine {
namespace {

std::uint32_t crc32(const unsigned char* bytes, std::size_t size) {
  static const std::array<std::uint32_t, 256> kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t i = 0; i < 256; ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xedb88320U;
    }
    return table;
  }();
  std::uint32_t sum = ~0U;
  for (std::size_t i = 0; i < size; ++i) sum = sum >> 8 ^ kTable[(sum ^ bytes[i]) & 0xff];
  return ~sum;
}

void require(bool holds, const char* fault) {
  if (!holds) throw std::runtime_error(fault);
}

}  // namespace

// The offsets are those of the zip format's central directory and its end record.
void verify_archive(const std::string& bytes) {
  const auto number = [&](std::size_t at, std::size_t width) {
    require(at + width <= bytes.size(), "its directory is cut short");
    std::size_t value = 0;
    while (width-- > 0) value = value << 8 | static_cast<unsigned char>(bytes[at + width]);
    return value;
  };
  const std::size_t end = bytes.rfind("PK\5\6");
  require(end != std::string::npos, "it is not a complete zip archive");
  std::istringstream stream(bytes);
  caffe2::serialize::PyTorchStreamReader reader(&stream);
  std::size_t entry = number(end + 16, 4);
  for (std::size_t left = number(end + 10, 2); left > 0; --left) {
    const std::size_t next =
        entry + 46 + number(entry + 28, 2) + number(entry + 30, 2) + number(entry + 32, 2);
    require(number(entry, 4) == 0x02014b50 && next <= end, "its directory is broken");
    const std::string name = bytes.substr(entry + 46, number(entry + 28, 2));
    const std::size_t wanted = number(entry + 16, 4);
    // A checksum of zero marks a folder, or a file saved without checksums.
    if (wanted != 0) {
      const auto [record, size] = reader.getRecord(name.substr(name.find('/') + 1));
      require(crc32(static_cast<const unsigned char*>(record.get()), size) == wanted,
              "a part of it fails its checksum");
    }
    entry = next;
  }
}

}  // namespace nnmix::torch_engine
