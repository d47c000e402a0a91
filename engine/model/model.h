#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data_type.h"
#include "kernels/schemes/layout.h"

namespace quantscope {

class ModelSpec;
struct ActOrder;

/// The error against the original weights, as an export records it.
struct StoredError {
  double mse = 0;
  std::optional<double> sqnrDb;
  double maxAbsError = 0;
  double cosineSimilarity = 1;
};

/// How a tensor that is already quantized lies in its file.
struct PackedForm {
  Scheme scheme;
  Matrix matrix;
  DataType originalType = DataType::F32;
  std::optional<StoredError> error;
  bool outputsFirst = false;  ///< Its library packs [outputs, inputs], whatever the layer stores.
};

/// How a tensor gets from its source's order of axes to [outputs, inputs]. See turn.h.
struct Turn {
  std::vector<std::int64_t> sourceShape;
  std::vector<std::int64_t> axes;   ///< The source's, in their new order.
  std::vector<std::int64_t> shape;  ///< Of the result, in which neighbouring axes may be joined.
  bool operator==(const Turn&) const = default;
};

/// What a format itself says of a tensor. The default rule follows it before name and shape.
enum class Purpose { Unknown, Weights, Thresholds, Variances };

/// What a tensor is to its layer, where the file tells more than the tensor's name does.
struct Label {
  std::string layer;
  std::string layerClass;  ///< As "Dense". Empty if it is not known.
  std::string part;        ///< As "kernel". Empty where there is no label.

  /// As "Dense kernel".
  std::string text() const { return layerClass.empty() ? part : layerClass + " " + part; }
};

/// Whether a tensor holds quantized codes that could not be joined with their scales.
enum class BareCodes {
  No,
  OnePerWeight,
  Packed  ///< Its shape may not be that of the weights.
};

struct TensorInfo {
  std::string name;
  DataType type = DataType::F32;  ///< What Model::read gives: F32 for a packed tensor.
  std::string typeName;           ///< For people: the stored type's name, or the scheme.
  std::vector<std::int64_t> shape;
  std::int64_t storedBytes = 0;
  bool channelsFirst = true;  ///< Whether this format's convolution weights are [out, in, ...].
  std::optional<PackedForm> packed;
  Purpose purpose = Purpose::Unknown;
  /// Quantized in a way that no scheme describes. It reads as F32 and has no planes.
  bool dequantized = false;
  std::shared_ptr<const ActOrder> actOrder;  ///< The stored bytes of such a tensor, if it has any.
  Label label;
  std::string note;  ///< Why its values cannot be used, if the type alone does not say so.
  BareCodes bareCodes = BareCodes::No;
  std::optional<Turn> turn;  ///< Only where the source does not have the inputs last.
  bool turned = false;       ///< Whether `shape` and the values are those after `turn`.
  std::string tiedTo;        ///< An earlier tensor whose very bytes the file uses for this one too.

  // These are set where a target has arranged the tensors.
  std::string exportName;               ///< What the target calls it, if not `name`.
  std::string rearranged;               ///< For people: how it differs from the source's tensor.
  std::int64_t rotaryHeads = 0;         ///< Unless zero, its rows are in RotaryOrder::Neighbours.
  std::optional<std::size_t> fusedSet;  ///< Its place in Catalogue::fusedSets.
  /// The source's tensor, if this is one of its parts. Once they are turned back, the parts are
  /// [heads, rows, columns], and follow each other along the rows in the order of their names.
  std::string partOf;

  std::int64_t elements() const;

  const std::vector<std::int64_t>& sourceShape() const {
    return turned ? turn->sourceShape : shape;
  }

  /// Whether a convolution's weight, in its present shape, is [out, in, ...].
  bool hasFiltersFirst() const { return channelsFirst || turned; }

  /// The size of what Model::read offers.
  std::int64_t readableBytes() const;
};

/// What opening a model finds out from its headers.
struct Catalogue {
  std::filesystem::path path;  ///< As it was opened. Empty for the built-in sample.
  std::string title;
  std::string format;  ///< As "safetensors".
  bool synthetic = false;
  std::vector<std::filesystem::path> files;  ///< Every file that it reads.
  std::map<std::string, std::string> metadata;
  std::vector<TensorInfo> tensors;        ///< By name, with layer 2 before layer 10.
  std::shared_ptr<const ModelSpec> spec;  ///< Ask through specOf, since it may be null.
  /// Tensors that a runtime joins into one, so that they share a scheme and a tensor scale.
  std::vector<std::vector<std::size_t>> fusedSets;
  std::vector<std::string> notices;  ///< What the user should know about these tensors.

  /// What an error about the model names.
  std::filesystem::path subject() const {
    return path.empty() ? std::filesystem::path(title) : path;
  }
};

/// Tensors and their bytes. Tensors are identified by their index. Any thread may call any member.
class Model {
 public:
  explicit Model(Catalogue catalogue);
  virtual ~Model() = default;

  const Catalogue& catalogue() const { return *catalogue_; }
  const std::vector<TensorInfo>& tensors() const { return catalogue_->tensors; }
  std::optional<std::size_t> find(std::string_view name) const;

  /// Within a process, models with one id have the same tensors and bytes.
  std::uint64_t id() const { return id_; }

  /// Fills `out` with whole elements from byte `offset` of the tensor on, row-major and
  /// little-endian. A packed tensor gives its decoded values. Throws FileError.
  virtual void read(std::size_t tensor, std::int64_t offset, std::span<std::byte> out) const = 0;

  /// The stored bytes of a packed tensor, as its Layout numbers them.
  virtual void readPlane(std::size_t tensor, int plane, std::int64_t offset,
                         std::span<std::byte> out) const;

 protected:
  Model(const Model&) = default;
  static std::uint64_t newId();

 private:
  std::shared_ptr<const Catalogue> catalogue_;
  std::uint64_t id_;
};

}  // namespace quantscope
