#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>

#include "engine/analysis/prepared_model.h"
#include "engine/session/open_model.h"
#include "tests/cli/program.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

std::string sample(const std::string& name) { return dataPath("samples/" + name); }
const std::string kModel = sample("safetensors/transformer_f32.safetensors");

template <class Element>
std::vector<Element> valuesOf(const PreparedModel& model, const std::string& name) {
  const std::size_t tensor = model.find(name).value();
  std::vector<Element> values(model.tensors()[tensor].readableBytes() / sizeof(Element));
  model.read(tensor, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

json entryOf(const json& report, const std::string& name) {
  for (const json& tensor : report.at("tensors")) {
    if (tensor.at("name") == name) return tensor;
  }
  throw std::out_of_range(name);
}

TEST(Cli, BytesAreThoseOfTheOriginalKbitEncoder) {
  const auto golden = openModel(dataPath("golden/outputs.safetensors"));
  for (int bits = 2; bits <= 5; ++bits) {
    for (const char* tensor : {"matrix", "ragged"}) {
      const auto hexOf = [&](const char* key, std::size_t surplus) {
        auto bytes =
            valuesOf<std::uint8_t>(*golden, fmt::format("kbit{}.{}.{}", bits, tensor, key));
        bytes.resize(bytes.size() - surplus);
        std::string hex;
        for (const std::uint8_t byte : bytes) hex += fmt::format("{:02x}", byte);
        return hex;
      };
      const json planes = cliJson({"bytes", dataPath("golden/inputs.safetensors"), tensor,
                                   "--scheme", fmt::format("kbit{}", bits)})["planes"];
      EXPECT_EQ(planes.at(0).at("hex"), hexOf("packed", bits * sizeof(std::uint32_t)));
      EXPECT_EQ(planes.at(1).at("hex"), hexOf("absmax_e4m4", 1));
    }
  }
}

TEST(Cli, TheReportedErrorIsThatOfTheDecodedExport) {
  const TemporaryFolder folder;
  const std::string packed = folder / "packed.h5";
  const std::string name = "model.layers.1.mlp.up_proj.weight";
  const json report = cliJson({"export", kModel, "--scheme", "int3:asym", "-o", packed});
  cliJson({"decode", packed, "-o", folder / "decoded.safetensors"});

  const auto before = valuesOf<float>(*openModel(kModel), name);
  const auto after = valuesOf<float>(*openModel(folder / "decoded.safetensors"), name);
  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    signal += std::pow(before[i], 2);
    noise += std::pow(before[i] - after.at(i), 2);
  }
  EXPECT_NEAR(entryOf(report, name).at("sqnr_db"), 10 * std::log10(signal / noise), 1e-4);
  EXPECT_EQ(entryOf(report, name).at("bits_per_weight"), 4);

  const json stored = cliJson({"bytes", packed, name, "--blocks", "2:5"});
  EXPECT_EQ(stored, cliJson({"bytes", kModel, name, "--blocks", "2:5", "--scheme", "int3:asym"}));
  EXPECT_EQ(stored["planes"][0]["hex"].get<std::string>().size(), 72);
  EXPECT_THAT(runCli({"analyze", packed}).err, HasSubstr("Already quantized as int3:asym"));
  EXPECT_EQ(runCli({"export", kModel, "-o", packed}).status, 1);
  EXPECT_EQ(runCli({"export", kModel, "-o", packed, "--force"}).status, 0);
}

TEST(Cli, AwkwardSamplesGoThroughWithFiniteFigures) {
  const json expected = json::parse(readFile(sample("expected.json")));
  for (const auto& file : std::filesystem::directory_iterator(sample("awkward"))) {
    for (const char* scheme : {"int4", "int8:asym:row", "kbit3"}) {
      SCOPED_TRACE(file.path().string() + " " + scheme);
      const TemporaryFolder folder;
      const json report = cliJson({"analyze", file.path(), "--all", "--scheme", scheme});
      cliJson({"export", file.path(), "--all", "--scheme", scheme, "-o", folder / "q.safetensors"});
      cliJson({"decode", folder / "q.safetensors", "-o", folder / "d.safetensors"});
      const json decoded = cliJson({"analyze", folder / "d.safetensors"});
      EXPECT_TRUE(report["total"]["mse"].is_number());
      for (const json& wanted :
           expected.at("awkward/" + file.path().filename().string())["tensors"]) {
        const json tensor = entryOf(report, wanted["name"]);
        const int nonFinite = wanted.value("non_finite", 0);
        const bool kept = nonFinite > 0 || !wanted.contains("sum") || wanted["dtype"] == "float64";
        EXPECT_EQ(tensor["scheme"] == "keep", kept) << wanted["name"];
        EXPECT_TRUE(tensor["mse"].is_number()) << wanted["name"];
        EXPECT_EQ(tensor["non_finite"], nonFinite) << wanted["name"];
        EXPECT_EQ(entryOf(decoded, wanted["name"])["non_finite"], nonFinite) << wanted["name"];
      }
    }
  }
}

TEST(Cli, WarnsOfSaturatedScalesWithARemedy) {
  EXPECT_THAT(runCli({"analyze", sample("awkward/huge_values.safetensors")}).err,
              testing::AllOf(HasSubstr("largest f16"), HasSubstr("int4:scale=bf16")));
  EXPECT_THAT(runCli({"analyze", sample("awkward/tiny_values.safetensors")}).err,
              HasSubstr("smallest f16"));
}

TEST(Cli, BrokenSamplesAreNamedAndLeaveNoOutput) {
  const TemporaryFolder folder;
  for (const auto& file : std::filesystem::directory_iterator(sample("broken"))) {
    const Ending ending = runCli({"export", file.path(), "-o", folder / "out.h5"});
    EXPECT_EQ(ending.status, 1);
    EXPECT_EQ(ending.out, "");
    EXPECT_THAT(ending.err, HasSubstr(file.path().filename().string()));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(Cli, BadUsageExitsWithTwo) {
  for (const std::vector<std::string>& arguments : std::vector<std::vector<std::string>>{
           {},
           {"analyse"},
           {"analyze"},
           {"analyze", kModel, "--sample"},
           {"analyze", kModel, "--scheme", "int9"},
           {"analyze", kModel, "--scheme", "int4", "--recipe", "mix.json"},
           {"analyze", kModel, "--threads", "-1"},
           {"analyze", kModel, "--backend", "tpu"},
           {"bytes", kModel},
           {"bytes", kModel, "lm_head.weight", "--blocks", "4:2"},
           {"export", kModel},
           {"export", kModel, "-o", "out.zip"},
           {"decode", kModel, "-o", "out.safetensors", "--dtype", "i8"}}) {
    const Ending ending = runCli(arguments);
    EXPECT_EQ(ending.status, 2) << testing::PrintToString(arguments);
    EXPECT_EQ(ending.out, "");
  }
}

TEST(Cli, ExplainsItself) {
  EXPECT_THAT(runCli({"--version"}).out, testing::StartsWith("quantscope-cli "));
  EXPECT_THAT(runCli({"export", "--help"}).out, HasSubstr("--force"));
  EXPECT_THAT(runCli({"analyze", "--sample"}).out, HasSubstr("synthetic"));
  EXPECT_THAT(runCli({"bytes", kModel, "lm_head.weight", "--scheme", "kbit2"}).out,
              HasSubstr("bit 1 of weights 32-63"));
  const json schemes = cliJson({"schemes"})["schemes"];
  EXPECT_EQ(schemes.size(), schemeTable().size() + schemeAliases().size() + 1);
  EXPECT_EQ(schemes.back()["name"], "keep");
}

TEST(Cli, NamesCannotSteerTheTerminal) {
  const TemporaryFolder folder;
  const std::string header = R"({"a\u001b[2J":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})";
  test::writeFile(folder / "m.safetensors", static_cast<char>(header.size()) +
                                                std::string(7, '\0') + header + "\xff\xff\xff\xff");
  for (const char* command : {"info", "analyze"}) {
    const Ending ending = runCli({command, folder / "m.safetensors"});
    EXPECT_THAT(ending.out, HasSubstr(R"(a\x1b[2J)"));
    EXPECT_THAT(ending.out + ending.err, testing::Not(HasSubstr("\x1b")));
  }
}

TEST(Cli, AClosedPipeIsQuietAndAFullDiskIsNot) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  close(ends[0]);
  const Ending closed = runCli({"info", kModel}, ends[1]);
  close(ends[1]);
  EXPECT_EQ(closed.status, 0);
  EXPECT_EQ(closed.err, "");

  const int device = open("/dev/full", O_WRONLY);
  const Ending full = runCli({"info", kModel}, device);
  close(device);
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("standard output"));
}

}  // namespace
}  // namespace quantscope::test
