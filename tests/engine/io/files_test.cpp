#include <sys/resource.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "engine/io/checksum.h"
#include "engine/io/input_file.h"
#include "engine/io/json_file.h"
#include "engine/platform/output_file.h"
#include "engine/text.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(InputFile, ReadsAnyRangeAndNoFurther) {
  const TemporaryFolder folder;
  writeFile(folder / "a", "0123456789");
  const InputFile file(folder / "a");
  EXPECT_EQ(file.peek(3, 4), "3456");
  EXPECT_EQ(file.peek(8, 100), "89");
  EXPECT_EQ(file.peek(11, 1), "");
  std::byte three[3];
  EXPECT_THAT(fileErrorOf([&] { file.read(8, three); }), HasSubstr("truncated"));
}

TEST(InputFile, NoticesChangeReplacementAndRemoval) {
  const TemporaryFolder folder;
  const auto errorAfter = [&](const auto& change) {
    writeFile(folder / "a", "0123456789");
    const InputFile file(folder / "a");
    change();
    return fileErrorOf([&] { file.peek(0, 4); });
  };
  EXPECT_THAT(errorAfter([&] { fs::resize_file(folder / "a", 2); }), HasSubstr("changed while"));
  EXPECT_THAT(errorAfter([&] {
                const auto before = fs::last_write_time(folder / "a");
                writeFile(folder / "a", "9876543210");
                fs::last_write_time(folder / "a", before + std::chrono::seconds(2));
              }),
              HasSubstr("changed while"));
  EXPECT_THAT(errorAfter([&] {
                writeFile(folder / "b", "9876543210");
                fs::rename(folder / "b", folder / "a");
              }),
              HasSubstr("changed while"));
  EXPECT_THAT(errorAfter([&] { fs::remove(folder / "a"); }), HasSubstr("deleted"));
}

TEST(InputFile, NoticesARewriteThatKeepsTheSizeAndTheDate) {
  const TemporaryFolder folder;
  writeFile(folder / "a", "0123456789");
  const auto date = fs::last_write_time(folder / "a");
  const InputFile file(folder / "a");
  // The clock of a file system may tick as seldom as every few milliseconds.
  while (fs::last_write_time(folder / "a") == date) writeFile(folder / "a", "9876543210");
  fs::last_write_time(folder / "a", date);
  EXPECT_THAT(fileErrorOf([&] { file.peek(0, 4); }), HasSubstr("changed while"));
}

TEST(Checksum, IsZlibsAcrossPieces) {
  const TemporaryFolder folder;
  Task task;
  writeFile(folder / "check", "123456789");
  EXPECT_EQ(crc32Of(folder / "check", task), 0xCBF43926U);
  resize_file(folder / "check", 130 << 20);
  EXPECT_EQ(crc32Of(folder / "check", task), 0x51B0EFB8U);  // From Python's zlib.crc32.
}

TEST(InputFile, RefusesWhatIsNotAFile) {
  const TemporaryFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  fs::create_symlink("absent", folder / "link");
  EXPECT_THAT(openingError(folder / "pipe"), HasSubstr("pipe or a device"));
  EXPECT_THAT(openingError(folder / "link"), HasSubstr("link to a file that does not exist"));
  EXPECT_THAT(openingError(folder / "absent"), HasSubstr("absent: no such file"));
}

std::string utf16(std::u16string_view text, bool bigEndian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(bigEndian ? unit >> 8 : unit);
    bytes += static_cast<char>(bigEndian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(JsonFile, ReadsEveryEncodingAlike) {
  const TemporaryFolder folder;
  const std::u16string_view marked = u"\uFEFF{\r\n\"k\": \"é🙂\"}\r\n";
  for (const std::string& bytes :
       {std::string("{\"k\": \"é🙂\"}"), std::string("\xEF\xBB\xBF{\r\n\"k\": \"é🙂\"}\r\n"),
        utf16(marked, false), utf16(marked, true), utf16(marked.substr(1), false),
        utf16(marked.substr(1), true)}) {
    writeFile(folder / "a.json", bytes);
    EXPECT_EQ(loadJson(folder / "a.json").dump(), "{\"k\":\"é🙂\"}");
  }
}

TEST(JsonFile, ExplainsBadText) {
  const TemporaryFolder folder;
  const auto errorFor = [&](const std::string& text) {
    writeFile(folder / "a.json", text);
    return fileErrorOf([&] { loadJson(folder / "a.json"); });
  };
  EXPECT_THAT(errorFor(""), HasSubstr("a.json: is empty"));
  EXPECT_THAT(errorFor("{\n\"a\": 1,\n}"), HasSubstr("line 3"));
  EXPECT_THAT(errorFor("{\"a\": [1, 2"), HasSubstr("truncated"));
  EXPECT_THAT(errorFor("[1e999]"), HasSubstr("not valid JSON"));
  EXPECT_THAT(errorFor("\xFF\xFE{"), HasSubstr("UTF-16"));
  EXPECT_THAT(errorFor(std::string(65, '[') + std::string(65, ']')), HasSubstr("more than 64"));
  EXPECT_EQ(errorFor(std::string(64, '[') + std::string(64, ']')), "(no error)");
  EXPECT_EQ(errorFor(R"(["\")" + std::string(99, '[') + "\"]"), "(no error)");
}

TEST(InQuotes, KeepsMessagesPrintableAndShort) {
  EXPECT_EQ(inQuotes("a\x1B[0m\n"), "'a?[0m?'");
  EXPECT_EQ(shortened("aéb", 2), "a");
  EXPECT_EQ(inQuotes(std::string(5000, 'x')).size(), 205U);
}

void fill(OutputFile& file, std::string_view text) {
  file.reserve(std::ssize(text));
  file.write(0, std::as_bytes(std::span(text)));
}

TEST(OutputFile, AppearsOnlyOnCommit) {
  const TemporaryFolder folder;
  {
    OutputFile abandoned(folder / "out", false, {});
    fill(abandoned, "abc");
  }
  EXPECT_THAT(filesIn(folder), IsEmpty());
  OutputFile file(folder / "out", false, {});
  fill(file, "abc");
  EXPECT_FALSE(fs::exists(folder / "out"));
  file.commit();
  EXPECT_THAT(filesIn(folder), ElementsAre("out"));
  EXPECT_EQ(readFile(folder / "out"), "abc");
}

TEST(OutputFile, ReplacesOnlyWhenToldAndKeepsPermissions) {
  const TemporaryFolder folder;
  OutputFile late(folder / "out", false, {});
  fill(late, "late");
  writeFile(folder / "out", "first");
  fs::permissions(folder / "out", fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(fileErrorOf([&] { late.commit(); }), HasSubstr("already exists"));
  EXPECT_EQ(readFile(folder / "out"), "first");

  OutputFile file(folder / "out", true, {});
  fill(file, "new");
  file.commit();
  EXPECT_EQ(readFile(folder / "out"), "new");
  EXPECT_EQ(fs::status(folder / "out").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST(OutputFile, RefusesBadTargetsAtOnce) {
  const TemporaryFolder folder;
  writeFile(folder / "in", "weights");
  fs::create_symlink("in", folder / "soft");
  fs::create_hard_link(folder / "in", folder / "hard");
  fs::create_directory_symlink(".", folder / "here");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const auto errorFor = [&](const fs::path& name) {
    return fileErrorOf(
        [&] { const OutputFile file(folder / name, true, {.files = {folder / "soft"}}); });
  };
  for (const char* alias : {"in", "soft", "hard", "here/in"}) {
    EXPECT_THAT(errorFor(alias), HasSubstr("model's own files")) << alias;
  }
  EXPECT_THAT(errorFor("here"), HasSubstr("is a folder"));
  EXPECT_THAT(errorFor("absent/out"), HasSubstr("absent does not exist"));
  EXPECT_THAT(errorFor("in/out"), HasSubstr("cannot be written"));
  EXPECT_THAT(errorFor("pipe"), HasSubstr("pipe or a device"));
  EXPECT_THAT(errorFor(std::string(300, 'n')), HasSubstr("too long"));
}

TEST(OutputFile, LeavesTheOldFileWhenThereIsNoRoom) {
  const TemporaryFolder folder;
  writeFile(folder / "out", "old");
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{1000, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::string error =
      fileErrorOf([&] { OutputFile(folder / "out", true, {}).reserve(1001); });
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
  EXPECT_THAT(error, HasSubstr("needs 1001 bytes"));
  EXPECT_THAT(filesIn(folder), ElementsAre("out"));
  EXPECT_EQ(readFile(folder / "out"), "old");
}

}  // namespace
}  // namespace quantscope::test
