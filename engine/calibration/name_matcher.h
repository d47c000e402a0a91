#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/architecture/model_spec.h"

namespace quantscope {

/// Where a calibration file holds what concerns one expert: part `index` of `parts` of an entry.
struct Source {
  std::optional<std::size_t> entry;  ///< Nothing for an expert that the file leaves out.
  std::int64_t index = 0;
  std::int64_t parts = 1;
};

/// What llama.cpp calls a weight or a module of the decoder. The model need not have that tensor.
std::optional<std::string> decoderNameOf(const ModelSpec& spec, std::string_view name);

/// `ggufName`, and then what it is called where layers with the same input are fused, or are not.
std::vector<std::string> alternativesOf(const std::string& ggufName);

/// Finds the entries of a calibration file for a model's tensors, whether either side has the names
/// of transformers or of GGUF, and whether it stacks its experts or not.
class NameMatcher {
 public:
  NameMatcher(const ModelSpec& spec, std::span<const std::string> entries,
              std::span<const TensorInfo* const> tensors);

  /// One source for each of the tensor's experts, or none if the file says nothing of it.
  std::vector<Source> sourcesOf(const TensorInfo& tensor, std::int64_t experts) const;

 private:
  /// A name that several things have leads to none of them.
  class Index {
   public:
    void add(const std::string& name, std::size_t number);
    std::optional<std::size_t> find(const std::string& name) const;

   private:
    std::map<std::string, std::optional<std::size_t>> numbers_;
  };

  std::vector<Source> sourcesUnder(const std::string& ggufName, std::optional<int> expert,
                                   std::int64_t experts, std::int64_t layerExperts) const;

  const ModelSpec& spec_;
  Index byName_;
  Index byModule_;
  Index byGgufName_;
  Index tensorsByGgufName_;
  std::map<std::string, std::int64_t> expertsByGgufName_;
  std::optional<std::string> head_;
};

}  // namespace quantscope
