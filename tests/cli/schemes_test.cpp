// What the commands show of the schemes: fall-backs, aliases, codebooks, annotations and hex text.

#include <gmock/gmock.h>

#include <cmath>

#include "engine/model/model.h"
#include "engine/session/open_model.h"
#include "tests/cli/program.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class CliSchemes : public testing::Test {
 protected:
  /// A file of one float32 tensor named w.
  std::string modelOf(const std::vector<std::int64_t>& shape, const std::vector<float>& values) {
    const std::size_t bytes = values.size() * sizeof(float);
    std::string header =
        json{{"w", {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {0, bytes}}}}}.dump();
    header.resize(120, ' ');
    writeFile(folder_ / "m.safetensors",
              char{120} + std::string(7, '\0') + header +
                  std::string(reinterpret_cast<const char*>(values.data()), bytes));
    return folder_ / "m.safetensors";
  }

  std::string wave(std::int64_t rows, std::int64_t columns, float height = 1) {
    std::vector<float> values(rows * columns);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = height * std::sin(static_cast<float>(i));
    }
    return modelOf({rows, columns}, values);
  }

  std::vector<float> decoded() const {
    const auto model = openModel(out_);
    std::vector<float> values(model->tensors().at(0).elements());
    model->read(0, 0, std::as_writable_bytes(std::span(values)));
    return values;
  }

  Ending decodeHex(std::string_view text, const std::string& scheme, const std::string& shape,
                   std::vector<std::string> flags = {}) {
    writeFile(folder_ / "w.hex", text);
    flags.insert(flags.begin(), {"decode", folder_ / "w.hex", "--hex", "--scheme", scheme,
                                 "--shape", shape, "-o", out_, "--force"});
    return runCli(flags);
  }

  TemporaryFolder folder_;
  std::string out_ = folder_ / "out.safetensors";
};

TEST_F(CliSchemes, AFallbackIsShownWithItsReasonAndCounted) {
  const std::string model = wave(16, 96);
  const json report = cliJson({"analyze", model, "--scheme", "q4_k"});
  EXPECT_EQ(report["tensors"][0]["scheme"], "q5_0");
  EXPECT_EQ(report["tensors"][0]["fallback_from"], "q4_k");
  EXPECT_EQ(report["total"]["fallback_tensors"], 1);
  EXPECT_EQ(report["total"]["bits_per_weight"], 5.5);
  EXPECT_THAT(runCli({"analyze", model, "--scheme", "q4_k"}).out,
              AllOf(HasSubstr("fall-back: q4_k's blocks of 256 do not divide rows of 96"),
                    HasSubstr("1 tensor from q4_k to q5_0")));
  EXPECT_EQ(cliJson({"analyze", model, "--scheme", "q5_0"})["total"]["fallback_tensors"], 0);
}

TEST_F(CliSchemes, AMixedSchemeShowsAndStoresItsChoice) {
  const json tensor =
      cliJson({"export", wave(16, 128), "--scheme", "mixed_fp4", "-o", out_})["tensors"][0];
  EXPECT_EQ(tensor["scheme"], "int4:b64");
  EXPECT_THAT(tensor["reason"].get<std::string>(), HasSubstr("mixed_fp4"));
  EXPECT_TRUE(tensor["fallback_from"].is_null());
  EXPECT_EQ(cliJson({"info", out_})["tensors"][0]["scheme"], "int4:b64");
}

TEST_F(CliSchemes, WarningsFitTheSchemeAndOfferOnlyRemediesThatExist) {
  const auto warning = [&](float height, const char* scheme) {
    return runCli({"analyze", wave(4, 256, height), "--scheme", scheme}).err;
  };
  EXPECT_THAT(warning(1e12F, "f16"),
              HasSubstr("1,023 weights are clipped to the largest f16 value. bf16 has"));
  EXPECT_THAT(warning(1e12F, "kbit4"), HasSubstr("kbit4:scale=f32 has"));
  EXPECT_THAT(warning(1e12F, "q4_k"),
              AllOf(HasSubstr("The scale of 32 groups"), Not(HasSubstr("wider"))));
  EXPECT_THAT(warning(1e-12F, "q4_0"),
              AllOf(HasSubstr("32 scales fell below"), Not(HasSubstr("wider"))));
}

TEST_F(CliSchemes, ListsAliasesWithTheirOwnDefaults) {
  std::map<std::string, json> listed;
  const json report = cliJson({"schemes"});
  for (const json& scheme : report["schemes"]) listed[scheme["name"]] = scheme;
  for (const SchemeAlias& alias : schemeAliases()) {
    EXPECT_EQ(listed.at(std::string(alias.name))["alias_of"], toString(parseScheme(alias.scheme)));
  }
  EXPECT_EQ(listed.at("sym_int8")["block_size"]["default"], 64);
  EXPECT_EQ(listed.at("sym_int8")["scales"][0], "f32");
  EXPECT_THAT(runCli({"schemes"}).out, HasSubstr("asym_int4_rtn"));
}

TEST_F(CliSchemes, BytesExplainsSharedCodes) {
  const auto listing = [&](const char* scheme, std::int64_t rows, std::int64_t columns) {
    return runCli({"bytes", wave(rows, columns), "w", "--scheme", scheme, "--blocks", "0"});
  };
  // The sines of 0, 32, 64, 96 and 128 are 0, 0.55, 0.92, 0.98 and 0.72.
  EXPECT_THAT(listing("tq1_0", 4, 256).out,
              HasSubstr("digits 12222 of weights 0, 32, 64, 96, 128"));
  const Ending lattice = listing("gguf_iq2_xs", 4, 256);
  EXPECT_THAT(lattice.out,
              AllOf(HasSubstr("Grid rows"), HasSubstr("248-255"), Not(HasSubstr("256-263"))));
  // The sines of 8 to 14, but for that of 9, which is near enough to zero to be flipped.
  EXPECT_THAT(lattice.out, testing::ContainsRegex("signs \\+(\\+|−)−−−\\+\\+ of weights 8-15"));
  EXPECT_THAT(lattice.err, HasSubstr("without a calibration or an importance matrix"));
  EXPECT_THAT(listing("trellis2", 128, 128).out,
              AllOf(HasSubstr("steps 64-127 of the tile from [0, 0]"), HasSubstr("of column 15"),
                    Not(HasSubstr("of column 16")), HasSubstr("[15, 15]")));
}

TEST_F(CliSchemes, ACodebookIsFoundBesideItsRecipe) {
  writeFile(folder_ / "Levels.txt", "-1 -0.25 0.5 1");
  writeFile(folder_ / "r.json", R"({"version": 1, "default": "kbit2:codebook=Levels.txt"})");
  const std::string model = wave(16, 96);
  EXPECT_EQ(cliJson({"analyze", model, "--recipe", folder_ / "r.json"})["tensors"][0]["scheme"],
            "kbit2:levels=-1,-0.25,0.5,1");
  EXPECT_EQ(runCli({"analyze", model, "--scheme", "kbit2:codebook=Levels.txt"}).status, 1);
  EXPECT_EQ(runCli({"analyze", model, "--scheme", "int2:codebook=Levels.txt"}).status, 2);
}

TEST_F(CliSchemes, AnnotationsNameTheWeightsOfEveryLayout) {
  const std::string model = wave(256, 256);
  const auto listing = [&](const char* scheme, const char* blocks) {
    return runCli({"bytes", model, "w", "--scheme", scheme, "--blocks", blocks}).out;
  };
  EXPECT_THAT(listing("q5_0", "1"), AllOf(HasSubstr("code bit 4 of weights 32-63"),
                                          HasSubstr("code bits 0-3 of weights 32-47, 48-63")));
  EXPECT_THAT(listing("q4_k", "0"), AllOf(HasSubstr("(bits 4-5) of weights 128-159"),
                                          HasSubstr("code of weights 0-15, 32-47")));
  EXPECT_THAT(listing("nf4:nested", "300"),
              AllOf(HasSubstr("of weights 16384-32767"), HasSubstr("of all weights")));
  EXPECT_THAT(listing("fp8_e4m3:tile128", "263"), HasSubstr("of rows 128-255, columns 128-255"));
  EXPECT_THAT(listing("kbit2:levels=-1,-0.25,0.5,1", "0"), HasSubstr("level -0.25 of code 1"));
  EXPECT_THAT(listing("kbit2:tiled", "1:3"),
              AllOf(HasSubstr("code bit 1 of weights 64-95"), Not(HasSubstr("weights 256-287"))));
  EXPECT_THAT(listing("f16", "0"), HasSubstr("value of weights 8-15"));
}

// Uni-Quant's test vector.
constexpr std::string_view kRecords = "3f800000f4a83e124925f6d8";

TEST_F(CliSchemes, WritesAndReadsUniQuantsHexText) {
  const std::string model = modelOf({7}, {7, -3.5F, 2.5F, 0, 1, -0.25F, 0.75F});
  EXPECT_EQ(runCli({"bytes", model, "w", "--scheme", "uniquant4:b4", "--hex"}).out,
            std::string(kRecords) + "\n");
  EXPECT_THAT(runCli({"bytes", model, "w", "--scheme", "uniquant4:b4"}).out,
              HasSubstr("scale 1 of weights 0-3"));
  EXPECT_EQ(cliJson({"bytes", model, "w", "--scheme", "uniquant4:b4", "--literal"})["values"],
            json({7, -4, 2, 0, 7, -2, 5}));
  EXPECT_EQ(runCli({"bytes", model, "w", "--scheme", "nf4", "--literal"}).status, 2);

  // The last code is the low nibble 0, which reads as zero in every mode.
  const auto read = [&](const std::vector<std::string>& flags) {
    EXPECT_EQ(decodeHex("4000 0000\r\nF400\n", "uniquant4:b4", "1x4", flags).status, 0);
    return decoded();
  };
  EXPECT_THAT(read({}), ElementsAre(14, -8, -16, 0));
  EXPECT_THAT(read({"--literal"}), ElementsAre(7, -4, -8, 0));
  EXPECT_THAT(read({"--unbalanced"}), ElementsAre(30, 8, 0, 0));
  EXPECT_THAT(read({"--unbalanced", "--literal"}), ElementsAre(15, 4, 0, 0));
}

TEST_F(CliSchemes, HexTextDecodesAsAnExportDoes) {
  const std::string model = wave(384, 256);
  for (const char* scheme : {"uniquant8:b6", "q4_k", "nf4:nested", "kbit3:fit:tiled", "bf16"}) {
    SCOPED_TRACE(scheme);
    cliJson({"export", model, "--scheme", scheme, "-o", out_, "--force"});
    const std::vector<float> expected = decoded();
    const std::string text = runCli({"bytes", out_, "w", "--hex"}).out;
    ASSERT_EQ(decodeHex(text, scheme, "384x256").status, 0);
    EXPECT_TRUE(decoded() == expected);
  }
}

TEST_F(CliSchemes, ADryRunOfATrellisSearchesOnlyASampleAndSaysSo) {
  const std::vector<std::string> words{"export",   wave(128, 256), "--scheme",
                                       "trellis5", "-o",           out_};
  std::vector<std::string> dry = words;
  dry.emplace_back("--dry-run");
  EXPECT_THAT(runCli(dry).out, HasSubstr("The errors of 1 tensor are estimated"));
  const json planned = cliJson(dry);
  EXPECT_EQ(planned.at("total").at("sampled_tensors"), 1);
  EXPECT_FALSE(cliJson(words).at("total").contains("sampled_tensors"));
  EXPECT_EQ(planned.at("output").at("bytes"), std::filesystem::file_size(out_));
}

TEST_F(CliSchemes, SomeBlocksOfATrellisAreThoseOfItsExport) {
  const std::string model = wave(128, 256);
  cliJson({"export", model, "--scheme", "trellis5", "-o", out_});
  for (const char* form : {"--hex", "--json"}) {
    const Ending stored = runCli({"bytes", out_, "w", "--blocks", "14:18", form});
    ASSERT_EQ(stored.status, 0);
    EXPECT_EQ(runCli({"bytes", model, "w", "--scheme", "trellis5", "--blocks", "14:18", form}).out,
              stored.out);
  }
}

TEST_F(CliSchemes, BadHexTextIsExplainedAndLeavesNoOutput) {
  const auto expectRefusal = [&](const Ending& ending, int status, const char* cause) {
    EXPECT_EQ(ending.status, status) << cause;
    EXPECT_THAT(ending.err, HasSubstr(cause));
    EXPECT_FALSE(std::filesystem::exists(out_));
  };
  expectRefusal(decodeHex("3g", "uniquant4", "7"), 1, "character 2 is 'g'");
  expectRefusal(decodeHex("3f8", "uniquant4", "7"), 1, "odd number");
  expectRefusal(decodeHex("", "uniquant4", "7"), 1, "holds 0 bytes");
  expectRefusal(decodeHex(kRecords, "uniquant4:b4", "2x7"), 1, "it would be 1 row of 7");
  expectRefusal(decodeHex("7f800000f4a8", "uniquant4:b4", "4"), 1, "NaN or infinite");
  expectRefusal(decodeHex(kRecords, "q4_0", "7"), 2, "do not divide");
  expectRefusal(decodeHex(kRecords, "mixed_fp4", "64"), 2, "no bytes of its own");
  expectRefusal(decodeHex(kRecords, "keep", "7"), 2, "--scheme");
  for (const char* shape : {"7x", "x7", "0x7", "-7"}) {
    expectRefusal(decodeHex(kRecords, "uniquant4:b4", shape), 2, "--shape");
  }
}

}  // namespace
}  // namespace quantscope::test
