#include "engine/io/zip_archive.h"

#include <random>
#include <thread>

#include "tests/engine/io/zip_bytes.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Zip : public testing::Test {
 protected:
  ZipArchive open(const std::vector<ZipEntry>& entries) {
    writeFile(folder / "a.zip", zipBytes(entries));
    return ZipArchive(std::make_shared<const InputFile>(folder / "a.zip"));
  }

  std::string errorOf(const ZipEntry& entry) {
    return fileErrorOf([&] { open({entry}).text(entry.name); });
  }

  TemporaryFolder folder;
};

TEST_F(Zip, ListsFilesAndReadsStoredOnesInPlace) {
  const ZipArchive archive =
      open({{"d/"}, {"d/a", "old"}, {"empty"}, {"b", "bbbb", 8}, {"d/a", "new"}, {"none", "", 8}});
  EXPECT_THAT(archive.names(), ElementsAre("d/a", "empty", "b", "none"));
  EXPECT_EQ(archive.text("d/a"), "new");
  EXPECT_EQ(archive.text("b"), "bbbb");
  EXPECT_EQ(archive.text("empty") + archive.text("none"), "");
  EXPECT_NE(dynamic_cast<const InputFile*>(archive.member("d/a").source.get()), nullptr);
  EXPECT_THAT(fileErrorOf([&] { archive.member("c"); }), HasSubstr("lacks its member 'c'"));
}

TEST_F(Zip, InflatesAnyRangeOnAnyThread) {
  std::string content(3'500'000, '\0');
  std::minstd_rand noise(1);
  for (char& c : content) c = static_cast<char>('a' + noise() % 5);
  const Extent member = open({{"m", content, 8}}).member("m");
  const auto readAround = [&](unsigned seed) {
    std::minstd_rand random(seed);
    for (int i = 0; i < 20; ++i) {
      const auto offset = static_cast<std::int64_t>(random() % content.size());
      const std::string expected = content.substr(offset, 1 + random() % 600'000);
      EXPECT_TRUE((Extent{member.source, offset, std::ssize(expected)}.text() == expected));
    }
  };
  const std::jthread other(readAround, 2);
  readAround(3);
  EXPECT_TRUE(member.text() == content);
}

TEST_F(Zip, RefusesMembersThatAreWrongOrBeyondTheLimits) {
  const std::string data(5000, 'x');
  EXPECT_THAT(errorOf({"m", data, 8, {}, 1}), HasSubstr("'m' fails its checksum"));
  EXPECT_THAT(errorOf({"m", data, 8, 4999}), HasSubstr("fails its checksum"));
  EXPECT_THAT(errorOf({"m", data, 8, 5001}), HasSubstr("cannot be decompressed"));
  EXPECT_THAT(errorOf({"m", data, 8, 1 << 30}), HasSubstr("cannot hold"));
  EXPECT_THAT(errorOf({"m", data, 8, 1ULL << 60}), HasSubstr("limit"));
  EXPECT_THAT(errorOf({"m", data, 0, 5001}), HasSubstr("two sizes"));
  EXPECT_THAT(errorOf({"m", data, 12}), HasSubstr("another method"));
  EXPECT_THAT(errorOf({"m", data, 0, {}, 0, 1}), HasSubstr("is encrypted"));
}

TEST_F(Zip, NoticesThatItsFileChanged) {
  const Extent member = open({{"m", "content", 8}}).member("m");
  writeFile(folder / "a.zip", zipBytes({{"m", "other content", 8}}));
  EXPECT_THAT(fileErrorOf([&] { member.text(); }), HasSubstr("changed while it was open"));
}

TEST_F(Zip, OfOtherFilesIsNotAModel) {
  open({{"models/net.safetensors", "x"}});
  EXPECT_THAT(openingError(folder / "a.zip"), HasSubstr("'models/net.safetensors', not a model"));
}

}  // namespace
}  // namespace quantscope::test
