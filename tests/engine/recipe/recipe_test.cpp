#include "engine/recipe/recipe.h"

#include <gmock/gmock.h>

#include <clocale>
#include <random>

#include "engine/analysis/assignment.h"
#include "engine/errors.h"
#include "engine/platform/glob.h"
#include "engine/recipe/default_rule.h"
#include "engine/recipe/rule_index.h"
#include "engine/saved/recipe_json.h"
#include "engine/session/open_model.h"
#include "tests/support/files.h"

namespace quantscope {
namespace {

TEST(Recipe, Version1StaysReadableAndItsFirstMatchingRuleWins) {
  const auto model = openModel(test::dataPath("samples/safetensors/transformer_f32.safetensors"));
  Recipe recipe = loadRecipe(test::dataPath("recipes/version1.json"));
  const auto schemeOf = [&](const char* name) {
    return toString(assignSchemes(*model, recipe)[model->find(name).value()].scheme);
  };
  EXPECT_EQ(schemeOf("model.layers.0.self_attn.q_proj.weight"), "int8");
  EXPECT_EQ(schemeOf("model.layers.1.self_attn.q_proj.weight"), "int3:b64:asym");
  EXPECT_EQ(schemeOf("model.layers.1.mlp.up_proj.weight"), "kbit4");
  EXPECT_EQ(schemeOf("model.layers.1.input_layernorm.weight"), "keep");
  recipe.all = true;
  EXPECT_EQ(schemeOf("model.layers.1.input_layernorm.weight"), "kbit4");
  EXPECT_EQ(schemeOf("lm_head.weight"), "keep");
}

TEST(Recipe, NamesTheFileAndWhatIsWrong) {
  const test::TemporaryFolder folder;
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"[]", "is not a recipe"},
           {R"({"version": 2, "novelty": 1})", "version 2"},
           {R"({"version": "1"})", "the number 1"},
           {R"({"version": 1})", R"(needs "default")"},
           {R"({"version": 1, "default": "int9"})", "int9"},
           {R"({"version": 1, "default": "int4", "rule": []})", "unknown key"},
           {R"({"version": 1, "default": "int4", "all": 1})", "true or false"},
           {R"({"version": 1, "default": "int4", "rules": [{"match": "*"}]})", "rule 1 needs"}}) {
    test::writeFile(folder / "mix.json", text);
    EXPECT_THAT([&] { loadRecipe(folder / "mix.json"); },
                testing::ThrowsMessage<FileError>(
                    testing::AllOf(testing::HasSubstr("mix.json"), testing::HasSubstr(cause))));
  }
}

TEST(Recipe, IsSavedWholeAndReadsBackTheSame) {
  const test::TemporaryFolder folder;
  const auto path = folder / "mix.json";
  const Recipe recipe{.defaultScheme = parseChoice("kbit2:levels=-1,-0.3333333,0.1,1"),
                      .rules = {{exactPattern("a\"[0]\\\n模"), parseChoice("int3:b64:asym")},
                                {"*.bias", std::nullopt}},
                      .all = true};
  saveSetting({recipe}, path, false);
  EXPECT_EQ(loadRecipe(path), recipe);
  EXPECT_EQ(parseRecipe(recipeText({}), path), Recipe());

  EXPECT_THROW(saveSetting({}, path, false), FileError);
  EXPECT_THROW(saveSetting({}, path, true, {.files = {path}}), FileError);
  EXPECT_THROW(saveSetting({{.rules = {{"\xff", std::nullopt}}}}, path, true), FileError);
  EXPECT_EQ(loadRecipe(path), recipe);
}

TEST(Recipe, AnExactPatternMatchesOnlyItsName) {
  using namespace std::string_literals;
  const std::vector<std::string> names{"",   "a",  "*",   "?",     "[a]",  "\\a",
                                       "a*", "ab", "a\\", "a\0b"s, "*\0b"s};
  for (const std::string& name : names) {
    EXPECT_EQ(exactName(exactPattern(name)), name);
    for (const std::string& other : names) {
      EXPECT_EQ(patternMatches(exactPattern(name), other), name == other) << name << ' ' << other;
    }
  }
}

TEST(Recipe, PatternsMeanTheSameInEveryLocale) {
  const std::string before = std::setlocale(LC_ALL, nullptr);
  ASSERT_TRUE(std::setlocale(LC_ALL, "C.UTF-8"));
  EXPECT_FALSE(patternMatches("?", "é"));
  std::setlocale(LC_ALL, before.c_str());
  EXPECT_FALSE(patternMatches("?", "é"));
}

TEST(RuleIndex, KeepsTheOrderOfNamesAndWildcardsAndCountsTheirUse) {
  const auto model = openModel(test::dataPath("samples/safetensors/transformer_f32.safetensors"));
  Recipe recipe;
  for (const char* pattern :
       {"model.layers.0.self_attn.q_proj.weight", "*.q_proj.weight",
        "model.layers.1.self_attn.q_proj.weight", "lm_head.weight", "lm_head\\.weight", "none*"}) {
    recipe.rules.push_back({pattern, std::nullopt});
  }
  const RuleIndex index(recipe);
  for (const TensorInfo& tensor : model->tensors()) {
    EXPECT_EQ(index.ruleFor(tensor.name), recipe.ruleFor(tensor.name)) << tensor.name;
  }
  using testing::FieldsAre;
  EXPECT_THAT(useOfRules(recipe, *model),
              testing::ElementsAre(FieldsAre(1, 1), FieldsAre(2, 1), FieldsAre(1, 0),
                                   FieldsAre(1, 1), FieldsAre(1, 0), FieldsAre(0, 0)));
}

TEST(RuleIndex, FindsWhatFnmatchFindsForAnyPatterns) {
  std::mt19937 random(1);
  const auto textOf = [&](const std::vector<std::string>& pieces) {
    std::string text;
    for (auto left = random() % 6; left > 0; --left) text += pieces[random() % pieces.size()];
    return text;
  };
  Recipe recipe;
  for (int i = 0; i < 2000; ++i) {
    recipe.rules.push_back({textOf({"a", "b", "*", "*", "?", "[", "]", "!", "\\", "[ab]", "[!a]",
                                    "[]a]", "[[:alpha:]]", "[a-", "é"})});
  }
  const RuleIndex index(recipe);
  for (int i = 0; i < 300; ++i) {
    const std::string name = textOf({"a", "a", "b", "b", "*", "[", "]", "!", "\\", "é"});
    std::vector<std::size_t> expected;
    for (std::size_t rule = 0; rule < recipe.rules.size(); ++rule) {
      if (globMatches(recipe.rules[rule].match, name)) expected.push_back(rule);
    }
    ASSERT_EQ(index.matchesOf(name), expected) << name;
  }
}

TEST(DefaultRule, KeepsByNameWithoutFalseHits) {
  for (const auto& [name, reason] :
       std::map<std::string, std::string>{{"h.0.attn.c_attn.bias", "bias"},
                                          {"h.0.ln_1.weight", "norm"},
                                          {"bert.LayerNorm.gamma", "norm"},
                                          {"decoder.causal_mask", "mask"},
                                          {"mlp.weight_scale_inv", "scale of another tensor"},
                                          {"state.0.exp_avg_sq", "optimizer state"},
                                          {"optimizer/vars/3", "optimizer state"},
                                          {"bn1.running_mean", "running statistic"},
                                          {"normal_proj.weight", ""},
                                          {"norm1.linear.weight", ""},
                                          {"mask_decoder.weight", ""},
                                          {"upscale.weight", ""},
                                          {"dense/kernel:0", ""},
                                          {"", ""}}) {
    EXPECT_EQ(reasonToKeepByDefault({.name = name, .shape = {64, 64}}), reason) << name;
  }
}

TEST(DefaultRule, KeepsPositionTablesUnderAllTheirNames) {
  for (const char* name :
       {"model.encoder.embed_positions.weight", "model.decoder.embed_positions.weights",
        "transformer.wpe.weight", "position_embd.weight", "embeddings.position_embeddings.weight",
        "vit.embeddings.position_embeddings", "vision_model.embeddings.position_embedding.weight",
        "pos_embed", "visual.positional_embedding", "pos_encoder.pe", "pos_emb.weight",
        "tokens.positions_embed.weight", "positional_encoding", "blocks.0.attn.rel_pos_h",
        "encoder.rel_embeddings.weight", "embeddings.x_position_embeddings.weight",
        "position_embedding.row_embeddings.weight", "rotary_emb.cos_cached",
        "PositionEmbedding/embedding"}) {
    EXPECT_EQ(reasonToKeepByDefault({.name = name, .shape = {1, 64, 64}}), "position table")
        << name;
  }
  EXPECT_EQ(reasonToKeepByDefault({.name = "layers/embedding_1/vars/0",
                                   .shape = {64, 64},
                                   .label = {"position_embedding", "Embedding", "embeddings"}}),
            "position table");
  for (const char* name :
       {"embed_tokens.weight", "encoder.pos_conv_embed.conv.weight", "pos_embed.proj.weight",
        "attention.self.pos_proj.weight", "self_attn.linear_pos.weight", "pose_head.weight",
        "position_embedding_mlp.weight", "pos_embed.mlp.0.weight"}) {
    EXPECT_EQ(reasonToKeepByDefault({.name = name, .shape = {64, 64}}), "") << name;
  }
}

TEST(DefaultRule, KeepsByShape) {
  EXPECT_EQ(reasonToKeepByDefault({.name = "h.0.attn.bias", .shape = {1, 1, 1024, 1024}}), "mask");
  EXPECT_EQ(reasonToKeepByDefault({.name = "w", .shape = {1, 4096}}), "not a matrix");
  EXPECT_EQ(reasonToKeepByDefault({.name = "w", .shape = {31, 33}}), "fewer than 1,024 weights");
  EXPECT_EQ(reasonToKeepByDefault({.name = "w", .shape = {32, 32}}), "");
}

}  // namespace
}  // namespace quantscope
