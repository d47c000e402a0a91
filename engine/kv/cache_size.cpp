#include "engine/kv/cache_size.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "engine/text.h"
#include "kernels/range.h"

namespace quantscope {
namespace {

constexpr auto kTypes = std::to_array<KvType>({
    {"f16", 1, 2, "all"},
    {"bf16", 1, 2, "all"},
    {"f32", 1, 4, "llama.cpp, transformers"},
    {"fp8_e4m3", 1, 1, "vLLM"},
    {"fp8_e5m2", 1, 1, "vLLM"},
    {"q8_0", 32, 34, "llama.cpp"},
    {"q5_1", 32, 24, "llama.cpp"},
    {"q5_0", 32, 22, "llama.cpp"},
    {"q4_1", 32, 20, "llama.cpp"},
    {"q4_0", 32, 18, "llama.cpp"},
    {"iq4_nl", 32, 18, "llama.cpp"},
});

constexpr std::int64_t kKilo = 1024;
constexpr std::int64_t kMega = kKilo * kKilo;

std::int64_t cacheRowBytes(std::int64_t values, const KvType& type) {
  return ceilDiv(values, type.blockValues) * type.blockBytes;
}

/// As "3", or "2 to 8" where the layers differ.
std::string spanOf(const std::vector<KvLayer>& layers, std::int64_t KvLayer::* member) {
  const auto [least, most] = std::ranges::minmax(layers, {}, member);
  return least.*member == most.*member ? std::to_string(most.*member)
                                       : fmt::format("{} to {}", least.*member, most.*member);
}

}  // namespace

std::span<const KvType> kvTypes() { return kTypes; }

const KvType& kvTypeNamed(std::string_view name) {
  std::string wanted = lowerCased(name);
  if (wanted == "fp8") wanted = "fp8_e4m3";
  std::string names;
  for (const KvType& type : kTypes) {
    if (type.name == wanted) return type;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", type.name);
  }
  throw std::invalid_argument(
      fmt::format("{} is no type of KV cache; choose one of {}", inQuotes(name), names));
}

std::string KvShape::text() const {
  if (layers.empty()) return "no layers";
  const std::string depth = formatCount(std::ssize(layers), "layer");
  const std::string keys = spanOf(layers, &KvLayer::keySize);
  const std::string values = spanOf(layers, &KvLayer::valueSize);
  if (values == "0") return fmt::format("{} × a latent vector of {}", depth, keys);
  const std::string heads = spanOf(layers, &KvLayer::heads);
  return fmt::format(
      "{} × {} head{} of {}", depth, heads, heads == "1" ? "" : "s",
      keys == values ? keys : fmt::format("{} (keys) and {} (values)", keys, values));
}

std::string KvShape::contextWarning(std::int64_t tokens) const {
  if (trainedContext == 0 || tokens <= trainedContext) return {};
  return fmt::format("The model is made for at most {}.", formatCount(trainedContext, "token"));
}

std::int64_t kvCacheBytes(const KvShape& shape, std::int64_t tokens, const KvType& type) {
  std::int64_t total = 0;
  const auto add = [&](std::int64_t rows, std::int64_t each) {
    // Leaves room to add the weights, and cannot overflow itself.
    if (each > 0 && rows > ((std::int64_t{1} << 61) - total) / each) {
      throw std::invalid_argument(
          fmt::format("a KV cache of {} tokens is too large to count", formatCount(tokens)));
    }
    total += rows * each;
  };
  for (const KvLayer& layer : shape.layers) {
    add(layer.window > 0 ? std::min(tokens, layer.window) : tokens,
        cacheRowBytes(layer.heads * layer.keySize, type) +
            cacheRowBytes(layer.heads * layer.valueSize, type));
    for (const KvEntry& entry : layer.entries) {
      add(ceilDiv(tokens, entry.tokens), cacheRowBytes(entry.size, type));
    }
  }
  return total;
}

std::int64_t kvBytesPerToken(const KvShape& shape, const KvType& type) {
  std::int64_t total = kvCacheBytes(shape, 1, type);
  for (const KvLayer& layer : shape.layers) {
    for (const KvEntry& entry : layer.entries) {
      const std::int64_t whole = cacheRowBytes(entry.size, type);
      total -= whole - whole / entry.tokens;
    }
  }
  return total;
}

std::int64_t parseContext(std::string_view text) {
  std::string digits = lowerCased(text);
  std::erase(digits, ' ');
  const std::int64_t unit = digits.ends_with('k') ? kKilo : (digits.ends_with('m') ? kMega : 1);
  if (unit > 1) digits.pop_back();
  const bool hasExponent = digits.find('e') != std::string::npos;
  const double tokens = parseNumber<double>(digits).value_or(0) * static_cast<double>(unit);
  if (hasExponent || tokens != std::floor(tokens) || tokens < 1 || tokens > kLongestContext) {
    throw std::invalid_argument(
        fmt::format("{} is no context length; give a whole number of tokens from 1 to {}, such as "
                    "4096 or 32k",
                    inQuotes(text), formatContext(kLongestContext)));
  }
  return static_cast<std::int64_t>(tokens);
}

std::string formatContext(std::int64_t tokens) {
  if (tokens > 0 && tokens % kMega == 0) return fmt::format("{}M", tokens / kMega);
  if (tokens > 0 && tokens % kKilo == 0) return fmt::format("{}k", tokens / kKilo);
  return std::to_string(tokens);
}

}  // namespace quantscope
