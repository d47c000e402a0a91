#include <gmock/gmock.h>

#include "engine/kv/cache_error.h"
#include "tests/cli/program.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

const std::string kCapture = dataPath("kv/keys_values_v1.safetensors");

TEST(KvCacheCommand, GivesTheSizeFromAConfigAlone) {
  const TemporaryFolder folder;
  const std::string config = folder / "config.json";
  writeFile(config, R"({"num_hidden_layers": 32, "num_attention_heads": 32, "hidden_size": 4096,
                        "num_key_value_heads": 8, "max_position_embeddings": 8192})");
  EXPECT_EQ(cliJson({"kv-cache", config}).at("bytes"), 1 << 30);
  const Ending longer = runCli({"kv-cache", config, "--context", "32k", "--kv-type", "fp8"});
  EXPECT_THAT(longer.out, HasSubstr("32,768 tokens of context take 2.00 GiB in fp8_e4m3"));
  EXPECT_THAT(longer.err, HasSubstr("at most 8,192 tokens"));
  EXPECT_THAT(runCli({"kv-cache", config, "--keys-values", kCapture}).err,
              HasSubstr("are of 2 layers × 3 heads of 16"));
}

TEST(KvCacheCommand, GivesErrorsScalesAndPages) {
  Task task;
  const KvErrors errors = measureKvErrors(KvCapture(kCapture), {KvElement::E5M2}, {}, task);
  const auto report = cliJson({"kv-cache", "--sample", "--keys-values", kCapture, "--kv-type",
                               "fp8_e5m2", "--layout", "split", "--page", "1:1"});
  const auto& values = report.at("layers").at(1).at("values");
  EXPECT_EQ(values.at("scale"), errors.layers[1].values.scale);
  EXPECT_EQ(values.at("heads").at(2).at("sqnr_db"), *errors.layers[1].values.heads[2].sqnrDb());
  // Each column's four tokens, and twelve empty slots.
  EXPECT_THAT(report.at("page").at("values"), testing::MatchesRegex("([0-9a-f]{8}0{24}){48}"));
}

TEST(KvCacheCommand, RefusesWhatItCannotDo) {
  using Words = std::vector<std::string>;
  for (auto [words, status, message] : std::vector<std::tuple<Words, int, std::string>>{
           {{}, 1, "neither a config.json"},
           {{"--context", "long"}, 2, "no context length"},
           {{"--kv-type", "int4"}, 2, "no type of KV cache"},
           {{"--layout", "split"}, 2, "--layout needs --keys-values"},
           {{"--keys-values", kCapture, "--kv-type", "q8_0"}, 2, "fp8_e5m2 with --keys-values"},
           {{"--keys-values", kCapture, "--key-scale", "0"}, 2, "--key-scale takes"},
           {{"--keys-values", kCapture, "--kv-type", "f16", "--key-scale", "2"}, 2, "only an FP8"},
           {{"--keys-values", kCapture, "--page", "2:0"}, 1, "holds no layer 2"},
           {{"--keys-values", kCapture, "--page", "1:2"}, 1, "the pages 0 to 1"}}) {
    words.insert(words.begin(), {"kv-cache", "--sample"});
    const Ending ending = runCli(words);
    EXPECT_EQ(ending.status, status) << message;
    EXPECT_THAT(ending.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace quantscope::test
