#include <fmt/core.h>
#include <sys/resource.h>

#include "engine/session/open_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::string entry(std::string_view name, std::string_view type, std::string_view shape,
                  std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, type, shape,
                     offsets);
}

std::string fileOf(const std::string& entries, const std::string& data) {
  return safetensorsBytes(fmt::format("{{{}}}", entries), data);
}

void writeByte(const fs::path& path, std::string_view tensor, char value = 0) {
  fs::create_directories(path.parent_path());
  writeFile(path, fileOf(entry(tensor, "U8", "1", "0,1"), std::string(1, value)));
}

void writeIndex(const fs::path& path, const std::string& entries) {
  writeFile(path, fmt::format(R"({{"weight_map":{{{}}}}})", entries));
}

TEST(Safetensors, RefusesDamagedHeaders) {
  std::string manyAxes = "1";
  for (int axis = 0; axis < 32; ++axis) manyAxes += ",1";
  const std::string first = entry("a", "U8", "2", "0,2") + ",";
  const std::pair<std::string, const char*> cases[] = {
      {entry("a", "F32", "2", "0,4"), "4 bytes for 2 elements"},
      {entry("a", "F32", "-1", "0,4"), "whole numbers"},
      {entry("a", "F32", "1.5", "0,4"), "whole numbers"},
      {entry("a", "float32", "7", "0,4"), "instead of 'F32'"},
      {entry("a", "F32", "4294967296,4294967296", "0,0"), "beyond the limit"},
      {entry("a", "F32", "0,4294967296,4294967296", "0,0"), "beyond the limit"},
      {entry("a", "F32", manyAxes, "0,4"), "33 axes"},
      {entry("a", "F32", "1", "4,0"), "impossible data offsets"},
      {entry("a", "F32", "1", "4"), "impossible data offsets"},
      {entry("a", "NEW", "1", "0,9223372036854775807"), "impossible data offsets"},
      {entry("a", "F32", "2", "0,8"), "truncated"},
      {entry("a", "U8", "3", "0,3"), "last 1 bytes"},
      {first + entry("b", "U8", "3", "1,4"), "overlaps"},
      {first + entry("a", "U8", "2", "2,4"), "belong to no tensor"},
      {R"("a":7)", "not a JSON object"},
      {R"("a":{"shape":[],"data_offsets":[0,4]})", "lacks 'dtype'"},
      {R"("a":)", "not valid JSON"},
  };
  const TemporaryFolder folder;
  for (const auto& [entries, message] : cases) {
    writeFile(folder / "m", fileOf(entries, "1234"));
    EXPECT_THAT(openingError(folder / "m"), HasSubstr(message)) << entries;
  }
  writeFile(folder / "m", std::string("\0\0\0\x7F\0\0\0\0{}", 10));
  EXPECT_THAT(openingError(folder / "m"), HasSubstr("the limit is 100000000"));
}

TEST(Safetensors, RefusesEveryTruncation) {
  const TemporaryFolder folder;
  const std::string whole = fileOf(entry("a", "F32", "1", "0,4"), "1234");
  for (std::size_t size = 1; size < whole.size(); ++size) {
    writeFile(folder / "m", whole.substr(0, size));
    EXPECT_THAT(openingError(folder / "m"), HasSubstr("truncated")) << size;
  }
}

TEST(Safetensors, ListsTypesThatItCannotCompute) {
  const TemporaryFolder folder;
  writeFile(folder / "any name.txt",
            fileOf(R"("__metadata__":{"k":"v","n":1},)" + entry("a", "F4", "2,2", "0,2") + "," +
                       entry("b", "NEW", "5", "2,4"),
                   "\1\2\3\4"));
  const auto model = openModel(folder / "any name.txt");
  EXPECT_THAT(model->catalogue().metadata, ElementsAre(Pair("k", "v"), Pair("n", "1")));
  EXPECT_EQ(model->tensors()[0].typeName, "float4_e2m1fn");
  EXPECT_EQ(model->tensors()[1].typeName, "NEW");
  EXPECT_EQ(model->tensors()[1].type, DataType::Other);
  EXPECT_THAT(readWhole(*model, "b"), ElementsAre(3, 4));
}

TEST(Safetensors, ReadsBeyondFourGibibytes) {
  constexpr std::int64_t kBytes = (std::int64_t{1} << 32) + 2;
  const TemporaryFolder folder;
  const std::string header =
      fileOf(entry("a", "U8", std::to_string(kBytes), fmt::format("0,{}", kBytes)), "");
  writeFile(folder / "m", header + "xy");
  fs::resize_file(folder / "m", header.size() + kBytes);
  std::string last = "??";
  openModel(folder / "m")->read(0, kBytes - 2, std::as_writable_bytes(std::span(last)));
  EXPECT_EQ(last, std::string(2, '\0'));
}

TEST(Shards, StayWithinTheFolder) {
  const TemporaryFolder folder;
  writeByte(folder / "outside", "a");
  fs::create_directories(folder / "model/sub");
  for (const std::string& name : {std::string("../outside"), std::string("sub/../../outside"),
                                  (folder / "outside").string(), std::string()}) {
    writeIndex(folder / "model/i.json", fmt::format(R"("a":"{}")", name));
    EXPECT_THAT(openingError(folder / "model/i.json"), HasSubstr("within the model's folder"));
  }
}

TEST(Shards, MustAgreeWithTheIndexAndEachOther) {
  const TemporaryFolder folder;
  writeByte(folder / "1", "a");
  writeFile(folder / "2",
            fileOf(entry("a", "U8", "1", "0,1") + "," + entry("b", "U8", "1", "1,2"), "12"));
  const auto errorFor = [&](const std::string& entries) {
    writeIndex(folder / "i.json", entries);
    return openingError(folder / "i.json");
  };
  EXPECT_THAT(errorFor(R"("a":"1","b":"1")"), HasSubstr("'b', which '1' does not hold"));
  EXPECT_THAT(errorFor(R"("a":"1","a2":"3","b":"4")"), HasSubstr("'3' and 1 more are missing"));
  EXPECT_THAT(errorFor(R"("a":"1","b":"2")"), HasSubstr("two tensors named 'a'"));
  EXPECT_THAT(errorFor(R"("a":1)"), HasSubstr("no shard for"));
  EXPECT_THAT(errorFor(R"("a":"i.json")"), HasSubstr("not a model"));
  EXPECT_THAT(errorFor(""), HasSubstr("lists no shards"));
}

TEST(Shards, MayOutnumberTheDescriptors) {
  const TemporaryFolder folder;
  for (int i = 1; i <= 120; ++i) {
    writeByte(folder / fmt::format("m-{:05}-of-00120.safetensors", i), std::to_string(i),
              static_cast<char>(i));
  }
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit few{60, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  int sum = 0;
  const std::string error = fileErrorOf([&] {
    const auto model = openModel(folder.path());
    for (const TensorInfo& tensor : model->tensors()) sum += readWhole(*model, tensor.name)[0];
  });
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
  EXPECT_EQ(sum, 120 * 121 / 2) << error;

  fs::remove(folder / "m-00001-of-00120.safetensors");
  EXPECT_THAT(openingError(folder.path()), HasSubstr("'m-00001-of-00120.safetensors' is missing"));
}

TEST(ModelFolder, FollowsTheLinksOfACacheSnapshot) {
  const TemporaryFolder folder;
  const fs::path repository = folder / "models--org--name";
  const fs::path snapshot = repository / "snapshots/0123";
  writeByte(repository / "blobs/aa", "w", 7);
  writeIndex(repository / "blobs/bb", R"("w":"part.safetensors")");
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/aa", snapshot / "part.safetensors");
  fs::create_symlink("../../blobs/bb", snapshot / "model.safetensors.index.json");
  for (const fs::path& path :
       {snapshot, snapshot / "", snapshot / "model.safetensors.index.json"}) {
    const auto model = openModel(path);
    EXPECT_EQ(model->catalogue().title, "org/name");
    EXPECT_EQ(model->catalogue().files.size(), 2U);
    EXPECT_THAT(readWhole(*model, "w"), ElementsAre(7));
  }
}

TEST(ModelFolder, TakesTheUsualNameAndDoesNotGuess) {
  const TemporaryFolder folder;
  EXPECT_THAT(openingError(folder.path()), HasSubstr("holds no model"));
  writeByte(folder / "a.SafeTensors", "a");
  EXPECT_TRUE(openModel(folder.path())->find("a"));
  writeByte(folder / "b.safetensors", "b");
  EXPECT_THAT(openingError(folder.path()), HasSubstr("holds 2 models"));
  writeByte(folder / "model.safetensors", "m");
  EXPECT_TRUE(openModel(folder.path())->find("m"));
}

}  // namespace
}  // namespace quantscope::test
