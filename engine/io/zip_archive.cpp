#include "engine/io/zip_archive.h"

#include <fmt/core.h>
#include <zip.h>

#include <algorithm>
#include <exception>
#include <map>
#include <utility>

#include "engine/errors.h"
#include "engine/io/byte_reader.h"
#include "engine/io/inflater.h"
#include "engine/io/limits.h"
#include "engine/text.h"
#include "kernels/platform/resources.h"

namespace quantscope {
namespace {

struct ZipError : zip_error_t {
  ZipError() { zip_error_init(this); }
  ZipError(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(this); }
};

}  // namespace

/// libzip, reading through an InputFile so that a file that changes is noticed.
class ZipArchive::Directory {
 public:
  explicit Directory(const std::shared_ptr<const InputFile>& file)
      : reader_(file), size_(file->size()) {
    ZipError error;
    zip_source_t* source = zip_source_function_create(serve, this, &error);
    if (source != nullptr) zip_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    if (!zip_) {
      zip_source_free(source);
      fail(error);
    }
  }

  std::vector<std::string> list() {
    const zip_int64_t count = zip_get_num_entries(zip_.get(), 0);
    if (count > limits::kArchiveMembers) {
      throw FileError(reader_.file(), fmt::format("has more members than the limit of {}",
                                                  limits::kArchiveMembers));
    }
    std::vector<std::string> names;
    for (zip_int64_t index = 0; index < count; ++index) {
      const char* name = zip_get_name(zip_.get(), index, ZIP_FL_ENC_GUESS);
      if (name == nullptr) fail(*zip_get_error(zip_.get()));
      if (std::string_view(name).ends_with('/')) continue;
      // As in Python's zipfile, a member that was appended later hides the earlier one.
      if (indices_.insert_or_assign(name, index).second) names.emplace_back(name);
    }
    return names;
  }

  bool contains(std::string_view name) const { return indices_.contains(name); }

  zip_stat_t entry(std::string_view name) {
    const auto found = indices_.find(name);
    if (found == indices_.end()) {
      throw FileError(reader_.file(), "is damaged: it lacks its member " + inQuotes(name));
    }
    zip_stat_t status;
    if (zip_stat_index(zip_.get(), found->second, 0, &status) != 0) {
      fail(*zip_get_error(zip_.get()));
    }
    return status;
  }

  /// A member's bytes as they lie in the file. libzip does not say where that is, so we have it
  /// read the first byte and see where it went.
  Extent locate(const zip_stat_t& entry) {
    if (entry.comp_size > 0) {
      const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
          zip_fopen_index(zip_.get(), entry.index, ZIP_FL_COMPRESSED), zip_fclose);
      if (!member) fail(*zip_get_error(zip_.get()));
      char first = 0;
      if (zip_fread(member.get(), &first, 1) != 1) fail(*zip_file_get_error(member.get()));
      reader_.seek(lastRead_);
    }
    return reader_.skip(static_cast<std::int64_t>(entry.comp_size));
  }

 private:
  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& directory = *static_cast<Directory*>(self);
    try {
      return directory.answer(data, length, command);
    } catch (...) {  // Nothing may be thrown through C.
      directory.thrown_ = std::current_exception();
      zip_error_set(&directory.error_, ZIP_ER_READ, EIO);
      return -1;
    }
  }

  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN:
        reader_.seek(0);
        return 0;
      case ZIP_SOURCE_READ: {
        lastRead_ = reader_.position();
        const auto count = static_cast<std::int64_t>(
            std::min(length, static_cast<zip_uint64_t>(reader_.remaining())));
        reader_.take(count).copy(static_cast<char*>(data), count);
        return count;
      }
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t position =
            zip_source_seek_compute_offset(reader_.position(), size_, data, length, &error_);
        if (position < 0) return -1;
        reader_.seek(position);
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return reader_.position();
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        status->size = size_;
        status->valid |= ZIP_STAT_SIZE;
        return sizeof *status;
      }
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, length);
      default:
        return 0;
    }
  }

  [[noreturn]] void fail(zip_error_t& error) const {
    if (zip_error_code_zip(&error) == ZIP_ER_MEMORY && memoryCap()) throw std::bad_alloc();
    if (thrown_) std::rethrow_exception(thrown_);
    const std::string problem =
        zip_error_code_zip(&error) == ZIP_ER_NOZIP
            ? "is truncated: a zip archive ends with its directory, and this one has none"
            : fmt::format("is a damaged zip archive ({})", zip_error_strerror(&error));
    throw FileError(reader_.file(), problem + "; download or copy it again");
  }

  ByteReader reader_;
  std::int64_t size_;
  std::int64_t lastRead_ = 0;
  ZipError error_;
  std::exception_ptr thrown_;
  std::map<std::string, zip_uint64_t, std::less<>> indices_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
};

ZipArchive::ZipArchive(std::shared_ptr<const InputFile> file)
    : file_(std::move(file)),
      directory_(std::make_unique<Directory>(file_)),
      names_(directory_->list()) {}

ZipArchive::~ZipArchive() = default;

bool ZipArchive::contains(std::string_view name) const { return directory_->contains(name); }

Extent ZipArchive::member(std::string_view name) const {
  const zip_stat_t entry = directory_->entry(name);
  const auto refusal = [&](std::string_view problem) {
    return FileError(path(), fmt::format("its member {} {}", inQuotes(name), problem));
  };
  if (entry.encryption_method != ZIP_EM_NONE) {
    throw refusal("is encrypted; unpack the archive with its password");
  }
  if (entry.comp_method == ZIP_CM_DEFLATE) {
    return inflated({directory_->locate(entry), static_cast<std::int64_t>(entry.size), entry.crc,
                     path(), std::string(name)});
  }
  if (entry.comp_method != ZIP_CM_STORE) {
    throw refusal("is compressed by another method than deflate; pack the archive again");
  }
  if (entry.size != entry.comp_size) throw refusal("is damaged: it claims two sizes");
  return directory_->locate(entry);
}

std::string ZipArchive::text(std::string_view name) const {
  const Extent bytes = member(name);
  if (bytes.size > limits::kHeaderBytes) {
    throw FileError(path(), fmt::format("its member {} has {} bytes; the limit is {}",
                                        inQuotes(name), bytes.size, limits::kHeaderBytes));
  }
  return bytes.text();
}

}  // namespace quantscope
