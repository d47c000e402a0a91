#include "engine/hub/blob_hash.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <span>
#include <stdexcept>

namespace quantscope::hub {

BlobHash::BlobHash(const Blob& blob)
    : expected_(blob.hash), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool isGits = blob.hash.size() == kSha1Digits;
  if (!context_ ||
      !EVP_DigestInit_ex(context_.get(), isGits ? EVP_sha1() : EVP_sha256(), nullptr)) {
    throw std::runtime_error("OpenSSL cannot compute the hash of a download");
  }
  if (isGits) add(fmt::format("blob {}", blob.size) + '\0');
}

void BlobHash::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

bool BlobHash::matches() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), "")) == expected_;
}

}  // namespace quantscope::hub
