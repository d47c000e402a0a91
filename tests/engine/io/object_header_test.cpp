#include "engine/readers/hdf5/object_header.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "engine/io/memory_source.h"
#include "tests/support/files.h"

namespace quantscope::hdf5 {
namespace {

/// The library wrote the file, and so its checksums.
class ObjectHeader : public testing::Test {
 protected:
  Object objectAt(std::int64_t address) const {
    ByteReader reader(inMemory(bytes_), "container.h5");
    return readObject(reader, address);
  }

  std::int64_t root() const {
    ByteReader reader(inMemory(bytes_), "container.h5");
    return rootAddress(reader).value();
  }

  std::string bytes_ = test::readFile(test::dataPath("containers/version1.h5"));
};

TEST_F(ObjectHeader, LeadsToTheManifestOfAStoredContainer) {
  const std::vector<Link> links = objectAt(root()).group.value().links;
  ASSERT_EQ(links.size(), 2U);
  EXPECT_EQ(links[1].name, "tensors");
  EXPECT_TRUE(objectAt(links[1].address).group);
  const ContiguousDataset manifest = objectAt(links[0].address).dataset.value();
  EXPECT_THAT(manifest.shape, testing::IsEmpty());
  EXPECT_THAT(bytes_.substr(manifest.address, manifest.bytes),
              testing::AllOf(testing::StartsWith("{"), testing::EndsWith("\"version\":1}")));
}

TEST_F(ObjectHeader, LeavesEveryDamagedByteToTheLibrary) {
  const std::int64_t address = objectAt(root()).group.value().links.at(0).address;
  for (std::int64_t at = address; at < address + 200; ++at) {
    bytes_[at] ^= 0x10;
    const Object damaged = objectAt(address);
    EXPECT_FALSE(damaged.dataset || damaged.group) << at - address;
    bytes_[at] ^= 0x10;
  }
  for (const std::int64_t outside : {std::int64_t{-1}, std::ssize(bytes_), INT64_MAX}) {
    EXPECT_FALSE(objectAt(outside).dataset);
  }
}

}  // namespace
}  // namespace quantscope::hdf5
