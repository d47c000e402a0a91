#include "engine/report/report.h"

#include <cmath>
#include <sstream>

#include "engine/report/chart.h"
#include "engine/report/csv.h"
#include "engine/saved/saved_analysis.h"
#include "engine/session/open_model.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"
#include "tests/support/hostile_names.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

ModelPointer hostileModel() {
  std::vector<MemoryTensor> tensors;
  for (const std::string& name : hostileNames()) {
    std::vector<float> values(std::size_t{32} * 64);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = std::sin(static_cast<float>(i * name.size()));
    values[7] = static_cast<float>(name.size());
    tensors.push_back(memoryTensor(name, DataType::F32, {32, 64}, values));
  }
  return makeMemoryModel(std::move(tensors));
}

/// The names of the elements that a page opens.
std::set<std::string> elementsIn(const std::string& page) {
  std::set<std::string> names;
  for (std::size_t at = page.find('<'); at != std::string::npos; at = page.find('<', at + 1)) {
    if (page[at + 1] != '/')
      names.insert(page.substr(at + 1, page.find_first_of(" >", at) - at - 1));
  }
  return names;
}

std::size_t occurrences(const std::string& text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

class Reporting : public testing::Test {
 protected:
  void analyze(const ModelPointer& model) {
    model_ = model;
    results_ = quantizer_.analyze(model, recipe_, task_);
    totals_ = totalsOf(*model, results_);
  }

  Outcome outcome() const { return {*model_, quantizer_.device(), results_, totals_}; }

  std::string page(const Sweep* sweep = nullptr) {
    std::string text;
    writeReport(outcome(), recipe_, sweep, task_, [&](std::string_view piece) { text += piece; });
    return text;
  }

  std::vector<std::string> csvLines() const {
    std::stringstream text;
    writeResultsCsv(outcome(), [&](std::string_view piece) { text << piece; });
    std::vector<std::string> lines;
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
  }

  Task task_;
  Quantizer quantizer_{{.choice = DeviceChoice::Cpu}};
  Recipe recipe_{parseScheme("int4")};
  ModelPointer model_;
  std::vector<ResultPointer> results_;
  Totals totals_;
};

TEST_F(Reporting, ThePageHasEveryPartAndLoadsNothing) {
  analyze(openModel(dataPath("samples/safetensors/transformer_f32.safetensors")));
  const std::string text = page(sweepToSave(quantizer_, model_, recipe_, false, task_).get());
  for (const char* part : {"SQNR by tensor", "Depth and role", "Weights", "Errors", "Scales",
                           "Use of codes", "Error against size"}) {
    EXPECT_THAT(text, HasSubstr(std::string(">") + part + "<"));
  }
  EXPECT_EQ(occurrences(text, "<tr id="), results_.size());
  EXPECT_EQ(occurrences(text, "href="), occurrences(text, "href=\"#t"));
  for (const char* outside : {"src=", "url(", "@import", "://", "<script", "<link"}) {
    EXPECT_THAT(text, Not(HasSubstr(outside)));
  }
}

TEST_F(Reporting, NamesAddNoMarkupToThePage) {
  recipe_.rules = {{"<i>*", parseScheme("int8")}};
  recipe_.all = true;
  analyze(hostileModel());
  const std::string text = page();
  EXPECT_THAT(elementsIn(text), Not(testing::Contains(testing::AnyOf("script", "img"))));
  EXPECT_EQ(occurrences(text, "<svg"), occurrences(text, "</svg>"));
  EXPECT_THAT(text, Not(HasSubstr("onmouseover='")));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  EXPECT_THAT(text, HasSubstr("<td>&lt;script&gt;alert(1)&lt;/script&gt;.weight</td>"));
  EXPECT_THAT(text,
              HasSubstr("<td>&quot; onmouseover=&#39;alert(1)&#39; &amp;amp; &lt;b&gt;</td>"));
  EXPECT_THAT(text, HasSubstr("<td>&lt;i&gt;*</td>"));
}

TEST_F(Reporting, AwkwardValuesGiveNoBrokenNumbers) {
  for (const auto& entry : std::filesystem::directory_iterator(dataPath("samples/awkward"))) {
    analyze(openModel(entry.path()));
    const std::string text = page();
    EXPECT_THAT(text, Not(testing::ContainsRegex("[\"> ,:M-](nan|inf)[\"< ,%HvV]")))
        << entry.path();
    EXPECT_THAT(text, testing::EndsWith("</html>\n"));
  }
}

TEST_F(Reporting, NamesAreNoFormulasAndBreakNoLineInTheCsv) {
  analyze(hostileModel());
  std::vector<std::string> names;
  for (const std::string& line : csvLines())
    names.push_back(line.substr(0, line.find(",float32,")));
  ASSERT_EQ(names.size(), hostileNames().size() + 1);
  EXPECT_THAT(names, testing::IsSupersetOf({"'=1+2", "' @SUM(A1)", "'-2+3", R"("a;'=1+2,""b""")"}));
  for (const std::string& name : names)
    EXPECT_EQ(name.find_first_of("\t\r\x1b"), std::string::npos);
}

TEST_F(Reporting, TheCsvHasTheFiguresOfAWorkedExample) {
  recipe_ = {parseScheme("bf16"), {}, true};
  analyze(makeMemoryModel({memoryTensor("w", DataType::F32, {1, 2}, std::vector{257.0F, 2.0F}),
                           memoryTensor("x", DataType::I8, {1}, std::vector<std::int8_t>{1})}));
  EXPECT_THAT(
      csvLines(),
      ElementsAre(testing::StartsWith("name,dtype,shape,weights,scheme,original_bytes,bytes,"
                                      "bits_per_weight,mse,sqnr_db,max_abs_error,"),
                  testing::StartsWith("w,float32,1x2,2,bf16,8,4,16,0.5,48.1989"),
                  "x,int8,1,1,keep,1,1,8,,,,,,,,0,,not floating point,,,"));
}

TEST(ReportAxis, TicksAreRoundAndWithinTheRange) {
  EXPECT_THAT((html::Axis{17.3, 23.9}.ticks(5)), ElementsAre(18, 20, 22));
  EXPECT_THAT((html::Axis{-0.5, 2.5, "", false, true}.ticks(7)), ElementsAre(0, 1, 2));
  EXPECT_THAT((html::Axis{2, 400, "", true}.ticks(7)), ElementsAre(3, 10, 30, 100, 300));
  EXPECT_THAT((html::Axis{1, 1}.ticks(5)), testing::IsEmpty());
}

}  // namespace
}  // namespace quantscope::test
