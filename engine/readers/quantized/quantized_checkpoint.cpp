#include "engine/readers/quantized/quantized_checkpoint.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "engine/readers/quantized/bitsandbytes.h"
#include "engine/readers/quantized/compressed_tensors.h"

namespace quantscope {
namespace {

/// A way to store a quantized weight, told by the end of one tensor's name.
struct Convention {
  std::string_view marker;
  std::string_view codes;  ///< What ends the name of the codes in place of the marker.
  /// Takes the codes and the marking tensor. Throws Misfit.
  void (*join)(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& marked);
};

void refuseGptq(Checkpoint&, StoredTensor&, StoredTensor&) {
  throw Misfit("GPTQ and AWQ are not supported");
}

void refuseInt8(Checkpoint&, StoredTensor&, StoredTensor&) {
  throw Misfit("8-bit bitsandbytes is not supported");
}

void refuseModelOpt(Checkpoint&, StoredTensor&, StoredTensor&) {
  throw Misfit("ModelOpt's 4-bit formats are not supported");
}

constexpr auto kConventions = std::to_array<Convention>({
    {".quant_state.bitsandbytes__nf4", "", joinBitsandbytes},
    {".quant_state.bitsandbytes__fp4", "", joinBitsandbytes},
    {"weight_packed", "weight_packed", joinPackedWeight},
    {"_scale", "", joinScaledWeight},
    {"_scale_inv", "", joinScaledWeight},
    {"scale_weight", "weight", joinScaledWeight},
    {".qzeros", ".qweight", refuseGptq},
    {".SCB", ".weight", refuseInt8},
    {"weight_scale_2", "weight", refuseModelOpt},
});

const Convention* conventionOf(const StoredTensor& tensor) {
  const auto* const found = std::ranges::find_if(kConventions, [&](const Convention& known) {
    return tensor.info.name.ends_with(known.marker);
  });
  return found == kConventions.end() ? nullptr : found;
}

}  // namespace

void joinQuantizedWeights(Contents& contents, const std::filesystem::path& folder) {
  if (std::ranges::none_of(contents.tensors, conventionOf)) return;
  Checkpoint checkpoint(contents, folder);
  for (StoredTensor& marked : contents.tensors) {
    const Convention* convention = conventionOf(marked);
    const std::string& name = marked.info.name;
    if (convention == nullptr || checkpoint.find(name) != &marked) continue;
    StoredTensor* codes = checkpoint.find(
        name.substr(0, name.size() - convention->marker.size()).append(convention->codes));
    if (codes == nullptr || codes->info.elements() == 0) continue;
    try {
      convention->join(checkpoint, *codes, marked);
    } catch (const Misfit& misfit) {
      codes->info.note = std::string("quantized, but not decoded: ") + misfit.what();
    }
  }
  checkpoint.finish();
}

}  // namespace quantscope
