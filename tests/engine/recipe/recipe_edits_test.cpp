#include "engine/recipe/recipe_edits.h"

#include <gmock/gmock.h>

#include <random>

#include "engine/recipe/rule_index.h"
#include "engine/session/open_model.h"

namespace quantscope {
namespace {

using testing::ElementsAre;

class RecipeEdits : public testing::Test {
 protected:
  std::vector<std::size_t> matching(const std::string& pattern) const {
    std::vector<std::size_t> tensors;
    for (std::size_t tensor = 0; tensor < model_->tensors().size(); ++tensor) {
      if (patternMatches(pattern, model_->tensors()[tensor].name)) tensors.push_back(tensor);
    }
    return tensors;
  }

  const ModelPointer model_ = openSampleModel();
};

TEST_F(RecipeEdits, GroupsGetOnePatternAndSpareTheirNorms) {
  EXPECT_THAT(patternsFor(*model_, weightsAmong(*model_, {}, matching("model.layers.1.*"))),
              ElementsAre("model.layers.1.*_proj.weight"));
  EXPECT_THAT(patternsFor(*model_, matching("*.[qk]_proj.weight")),
              ElementsAre("model.layers.*.self_attn.k_proj.weight",
                          "model.layers.*.self_attn.q_proj.weight"));
  EXPECT_EQ(weightsAmong(*model_, {}, matching("*norm*")), matching("*norm*"));
  EXPECT_EQ(patternOfRole("layer1.0/conv[2]_10"), "layer1.*/conv\\[2]_*");
}

TEST_F(RecipeEdits, ChangeTheChosenTensorsAndNoOthersAndLeaveNoRuleIdle) {
  std::mt19937 random(1);
  const std::vector<std::string> groups{"*.q_proj.*", "*.mlp.*", "*.layers.0.*", "*.1.*", "*"};
  std::vector<std::string> expected(model_->tensors().size(), "default");
  Recipe recipe;
  for (int step = 0; step < 200; ++step) {
    std::vector<std::size_t> chosen = matching(groups[random() % groups.size()]);
    if (random() % 2 == 0) std::erase_if(chosen, [&](std::size_t) { return random() % 4 > 0; });
    const std::string scheme = step % 3 == 2 ? "default" : "int" + std::to_string(2 + step % 7);
    recipe = scheme == "default" ? withoutRulesFor(recipe, *model_, chosen)
                                 : withScheme(recipe, *model_, chosen, parseChoice(scheme));
    for (const std::size_t tensor : chosen) expected[tensor] = scheme;

    for (std::size_t tensor = 0; tensor < expected.size(); ++tensor) {
      const Recipe::Rule* rule = recipe.ruleFor(model_->tensors()[tensor].name);
      ASSERT_EQ(rule ? toString(rule->scheme) : "default", expected[tensor]) << step;
    }
    for (const RuleUse use : useOfRules(recipe, *model_)) ASSERT_GT(use.decided, 0) << step;
  }
}

}  // namespace
}  // namespace quantscope
