#include <QAbstractItemView>
#include <QApplication>
#include <QClipboard>
#include <QContextMenuEvent>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QLabel>
#include <QPainter>
#include <QProcess>
#include <QSvgRenderer>
#include <QTableView>
#include <QToolTip>
#include <QXmlStreamReader>
#include <algorithm>
#include <typeinfo>

#include "app/window/equivalent_command.h"
#include "app/window/share_menu.h"
#include "engine/analysis/fixed_results.h"
#include "engine/session/open_model.h"
#include "tests/engine/targets/gguf/decoder_folder.h"
#include "tests/support/files.h"
#include "tests/support/hostile_names.h"
#include "tests/window/window_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"
#include "widgets/plots/plot.h"
#include "widgets/share/unmatched_dialog.h"
#include "widgets/sweep/sweep_plot.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr Page kPages[] = {Page::Layers, Page::Explore, Page::Findings, Page::Sweep,
                           Page::Rules,  Page::Budget,  Page::KvCache,  Page::Bytes};

/// The share of an image that has not the colour of its corner.
double inkOf(const QImage& image) {
  int inked = 0;
  for (int y = 0; y < image.height(); ++y) {
    for (int x = 0; x < image.width(); ++x) inked += image.pixel(x, y) != image.pixel(0, 0) ? 1 : 0;
  }
  return inked / (1.0 * image.width() * image.height());
}

class Sharing : public WindowTest {
 protected:
  std::string awaitFile(const char* name) {
    giveFile(folder_ / name);
    waitUntil([&] { return find<QLabel>("notice").text() == QString("Saved ") + name; });
    return readFile(folder_ / name);
  }

  std::string save(const QString& entry, const char* name) {
    openMenu("Share");
    clickEntry(entry);
    return awaitFile(name);
  }

  void visit(Page page) {
    document_.showPage(page);
    // A page may start one request upon another, so it must stay quiet for a moment.
    int quiet = 0;
    waitUntil([&] {
      quiet = isQuiet(document_) ? quiet + 1 : 0;
      return quiet > 10;
    });
  }

  bool showsFailure() const {
    return std::ranges::any_of(window_.findChildren<QWidget*>("banner"), [](const QWidget* banner) {
      return banner->isVisible() && banner->property("look") == "banner";
    });
  }

  TemporaryFolder folder_;
};

TEST_F(Sharing, APlotIsSavedFromItsContextMenu) {
  openFormula();
  auto& plot = dynamic_cast<Plot&>(*savablePlotsIn(window_).at(0));
  const auto saveAs = [&](const QString& format, const char* name) {
    QWidget* canvas = plot.canvasWidget();
    const QPoint point = canvas->rect().center();
    QContextMenuEvent event(QContextMenuEvent::Mouse, point, canvas->mapToGlobal(point));
    QApplication::sendEvent(canvas, &event);
    clickEntry(format);
    return awaitFile(name);
  };
  const QImage png = QImage::fromData(QByteArray::fromStdString(saveAs("PNG", "plot.png")), "PNG");
  EXPECT_GT(png.width(), 2 * plot.canvasWidget()->width());
  EXPECT_GT(inkOf(png), 0.01);
  EXPECT_THAT(saveAs("SVG", "plot.svg"),
              HasSubstr(plot.accessibleName().toStdString() + "</text>"));
  EXPECT_THAT(saveAs("PDF", "plot.pdf"),
              testing::AllOf(testing::StartsWith("%PDF-"), HasSubstr("/Font")));
}

TEST_F(Sharing, TheMenuBarOffersThePlotsInSight) {
  openFormula();
  const QWidget& plot = *savablePlotsIn(window_).last();
  openMenu("Share");
  clickEntry("Save a plot");
  clickEntry(plot.accessibleName());
  clickEntry("Copy");
  EXPECT_GT(inkOf(QApplication::clipboard()->image()), 0.01);
}

TEST_F(Sharing, APlotKeepsItsAreaAfterItIsSaved) {
  openFormula();
  auto& plot = dynamic_cast<Plot&>(*savablePlotsIn(window_).at(0));
  plot.grab();
  ASSERT_LT(plot.canvasWidget()->width(), 640);  // So the file has another size.
  const QRect area = plot.plotArea();
  for (const ImageFormat format : {ImageFormat::Png, ImageFormat::Svg, ImageFormat::Pdf}) {
    encodePlot(plot, format);
    EXPECT_EQ(plot.plotArea(), area);
  }
}

TEST_F(Sharing, ThePlotsOfEveryPageDrawAsSvg) {
  std::filesystem::copy(dataPath("samples/safetensors/transformer_f32.safetensors"),
                        folder_ / "model.safetensors");
  writeFile(folder_ / "config.json", R"({"n_layer": 2, "n_head": 3, "n_embd": 48})");
  open(folder_.path());
  std::string kinds;
  for (const Page page : kPages) {
    visit(page);
    for (QWidget* plot : savablePlotsIn(window_)) {
      SCOPED_TRACE(qPrintable(plot->accessibleName()));
      EXPECT_FALSE(plot->accessibleName().isEmpty());
      EXPECT_THAT(encodePlot(*plot, ImageFormat::Pdf).toStdString(), testing::StartsWith("%PDF-"));
      QSvgRenderer svg(encodePlot(*plot, ImageFormat::Svg));
      QImage drawn(svg.defaultSize(), QImage::Format_RGB32);
      drawn.fill(Qt::white);
      QPainter painter(&drawn);
      svg.render(&painter);
      EXPECT_GT(inkOf(drawn), 0.01);
      kinds += typeid(*plot).name();
    }
  }
  for (const char* kind :
       {"HistogramPlot", "HeatMapPlot", "BlockPlot", "SweepPlot", "HeatTable", "BudgetPlot"}) {
    EXPECT_THAT(kinds, HasSubstr(kind));
  }
}

TEST_F(Sharing, SavesTheTableAndTheReport) {
  openFormula();
  setScheme("kbit3");
  EXPECT_THAT(save("CSV", "table.csv"), HasSubstr("\nlayers.1.weight,float32,64x256,16384,kbit3,"));
  const QJsonObject json = QJsonDocument::fromJson(save("JSON", "table.json").c_str()).object();
  EXPECT_EQ(json["tensors"][kLayer2]["sqnr_db"].toDouble(), statistics(kLayer2).sqnrDb());
  EXPECT_THAT(save("report", "page.html"), HasSubstr("<td>ragged &lt;b&gt;.weight</td>"));
}

TEST_F(Sharing, ASavedAnalysisShowsTheSameWithoutWeights) {
  start({{"layers.1.weight", {16, 256}}, {"layers.2.weight", {8, 256}}});
  setScheme("nf4");
  const QString sqnr = figure("total/sqnr_db");
  const Histogram errors = statistics(1).errors;
  save("Save the analysis…", "analysis.h5");

  setScheme("int8");
  open(folder_ / "analysis.h5");
  EXPECT_EQ(figure("total/sqnr_db"), sqnr);
  EXPECT_EQ(statistics(1).errors, errors);
  for (const Page page : kPages) {
    visit(page);
    if (page == Page::Sweep) {
      EXPECT_TRUE(isSavablePlot(find<SweepPlot>()));
    }
    EXPECT_FALSE(showsFailure()) << static_cast<int>(page);
  }
  EXPECT_THAT(save("report", "page.html"), HasSubstr("Quantized with nf4"));
}

TEST_F(Sharing, ASavedAnalysisKeepsItsMeasure) {
  open(dataPath("saved/version1_calibrated.h5"));
  EXPECT_EQ(find<QLabel>("measure").text(), "Measure: output error");
  EXPECT_FALSE(table().isColumnHidden(columnOf("output_error")));
  clickRow(1);
  EXPECT_EQ(cell(1, columnOf("output_error")), figure("output_error"));
}

TEST_F(Sharing, AnAnalysisSavedWithoutTheSweepSaysSo) {
  openFormula();
  save("without the sweep", "analysis.h5");
  open(folder_ / "analysis.h5");
  showPage("Sweep");
  EXPECT_THAT(find<QLabel>("sweepNote").text(), Says("saved without a sweep"));
}

TEST_F(Sharing, ComparesWithAFolder) {
  open(dataPath("samples/safetensors/transformer_f32.safetensors"));
  openMenu("File");
  clickEntry("quantized folder");
  giveFile(dataPath("samples/safetensors/sharded"));
  waitUntil([&] { return document_.fixed() && results().isComplete(); });
  EXPECT_THAT(find<QLabel>("fixedSetting").text(), Says("sharded"));
  EXPECT_EQ(results().size(), 10);
  EXPECT_EQ(figure("totalBits"), "16.00");
}

TEST_F(Sharing, AComparisonThatComesTooLateSaysSo) {
  open(dataPath("samples/gguf/f16.gguf"));
  find<ShareMenu>().compareWith(dataPath("samples/gguf/q8_0.gguf"));
  document_.setModel(openModel(dataPath("samples/gguf/q4_0.gguf")));
  waitUntil([&] { return !find<ShareMenu>().isBusy(); });
  EXPECT_THAT(find<QLabel>("notice").text(), Says("Nothing was compared"));
  EXPECT_FALSE(document_.fixed());
}

TEST_F(Sharing, StoppingASaveLeavesNoFile) {
  openFormula();
  formula_->hold();
  openMenu("Share");
  clickEntry("report");
  giveFile(folder_ / "page.html");
  QWidget& stop = child(find("shareProgress"), "stop");
  waitUntil([&] { return stop.isVisible(); });
  click(stop);
  formula_->release();
  waitUntil([this] { return isQuiet(document_); });
  EXPECT_TRUE(is_empty(folder_.path()));
}

TEST_F(Sharing, TheWindowStaysOpenUntilASaveIsDone) {
  openFormula();
  formula_->hold();
  press("Ctrl+Shift+R");
  giveFile(folder_ / "page.html");
  press("Ctrl+Q");  // At once, before any progress shows.
  EXPECT_TRUE(window_.isVisible());
  EXPECT_THAT(find<Banner>("banner").message(), Says("still being saved"));

  formula_->release();
  waitUntil([&] { return find<QLabel>("notice").text() == "Saved page.html"; });
  EXPECT_THAT(readFile(folder_ / "page.html"), HasSubstr("</html>"));
  press("Ctrl+Q");
  EXPECT_FALSE(window_.isVisible());
}

TEST_F(Sharing, AGgufComparesWithItsHuggingFaceFolder) {
  const TemporaryFolder source;
  DecoderFolder::llama().save(source.path());
  open(source.path());
  pickItem(find("target"), "gguf");
  settle();
  setScheme("q4_0");
  const std::string query = "model.layers.0.self_attn.q_proj.weight";  // Its rows are reordered.
  const double promised = *statistics(*results().model()->find(query)).sqnrDb();
  const QString overall = figure("total/sqnr_db");
  press("Ctrl+E");
  type(find("path"), fromPath(folder_ / "model.gguf"), false);
  waitUntil([&] { return find("write").isEnabled(); });
  click(find("write"));
  waitUntil([&] { return find<QLabel>("notice").text().startsWith("Exported"); });

  open(source.path());
  press("Ctrl+M");
  giveFile(folder_ / "model.gguf");
  waitUntil([&] { return document_.fixed() && results().isComplete(); });
  EXPECT_THAT(document_.fixed()->unmatched, testing::IsEmpty());
  EXPECT_EQ(figure("total/sqnr_db"), overall);
  const std::size_t tensor = results().model()->find(query).value();
  clickRow(static_cast<int>(tensor));
  EXPECT_EQ(cell(static_cast<int>(tensor), columnOf("scheme")), "q4_0");
  EXPECT_NEAR(*statistics(tensor).sqnrDb(), promised, 1e-4);
  EXPECT_EQ(figure("sqnr_db"), decibelText(promised));
  waitUntil([&] { return document_.pages().byteAt(0, 0).has_value(); });
}

TEST_F(Sharing, ComparesWithAFileAndListsWhatIsUnmatched) {
  const auto other = openModel(dataPath("samples/gguf/q4_0.gguf"));
  FormulaModel::Shapes shapes{{"mine alone", {4}}};
  for (const TensorInfo& tensor : other->tensors()) shapes.emplace_back(tensor.name, tensor.shape);
  start(shapes);
  settle();
  document_.pin();
  press("Ctrl+M");
  giveFile(other->catalogue().path);
  waitUntil([&] { return results().model()->fixed && results().isComplete(); });
  ASSERT_EQ(results().size(), other->tensors().size());
  EXPECT_EQ(results().totals()->bytes, other->originalBytes());
  for (const Page page : kPages) {
    visit(page);
    EXPECT_FALSE(showsFailure()) << static_cast<int>(page);
  }

  openMenu("File");
  clickEntry("Unmatched");
  auto& dialog = dialogOf<UnmatchedDialog>(window_);
  EXPECT_EQ(child<QAbstractItemView>(dialog, "unmatched").model()->index(0, 0).data(),
            "mine alone");
  QTest::keyClick(&dialog, Qt::Key_Escape);

  openMenu("File");
  clickEntry("End the comparison");
  settle();
  EXPECT_EQ(results().model()->weights(), formula_);
  EXPECT_EQ(document_.pinned().model()->weights(), formula_);
}

class HostileNames : public Sharing {
 protected:
  HostileNames() {
    FormulaModel::Shapes shapes;
    for (const std::string& name : hostileNames()) shapes.push_back({name, {32, 64}});
    start(shapes);
    settle();
  }

  /// Of the widget, of its items, and of what it draws.
  static QStringList toolTipsOf(QWidget& widget) {
    QStringList tips{widget.toolTip()};
    if (const auto* view = qobject_cast<QAbstractItemView*>(&widget); view && view->model()) {
      const QAbstractItemModel& items = *view->model();
      for (int cell = 0; cell < items.rowCount() * items.columnCount(); ++cell) {
        tips << items.index(cell % items.rowCount(), cell / items.rowCount())
                    .data(Qt::ToolTipRole)
                    .toString();
      }
    }
    if (!isSavablePlot(widget)) return tips;
    const auto* plot = qobject_cast<Plot*>(&widget);
    QWidget* canvas = plot ? plot->canvasWidget() : &widget;
    for (int step = 1; step < 24; ++step) {
      const QPoint point(canvas->width() * step / 24, canvas->height() * step / 24);
      QHelpEvent event(QEvent::ToolTip, point, canvas->mapToGlobal(point));
      QApplication::sendEvent(canvas, &event);
      tips << QToolTip::text();
    }
    QToolTip::hideText();
    return tips;
  }
};

TEST_F(HostileNames, StayTextInEveryToolTipLabelAndPicture) {
  document_.selection().selectTensor(results().model()->find(hostileNames()[1]));
  QStringList tips;
  for (const Page page : kPages) {
    visit(page);
    for (QWidget* widget : window_.findChildren<QWidget*>()) {
      if (!widget->isVisible() || widget->window() != &window_) continue;
      tips << toolTipsOf(*widget);
      if (const auto* label = qobject_cast<QLabel*>(widget);
          label && label->text().contains("<img")) {
        EXPECT_EQ(label->textFormat(), Qt::PlainText) << qPrintable(label->text());
      }
    }
    for (QWidget* plot : savablePlotsIn(window_)) {
      QXmlStreamReader svg(encodePlot(*plot, ImageFormat::Svg));
      while (!svg.atEnd()) {
        svg.readNext();
        EXPECT_FALSE(svg.name() == u"img" || svg.name() == u"script");
      }
      EXPECT_FALSE(svg.hasError()) << qPrintable(plot->accessibleName());
    }
  }
  EXPECT_THAT(tips.join(' '), Says("&lt;img src=x"));
  for (const QString& tip : tips)
    EXPECT_THAT(tip, Not(testing::AnyOf(Says("<img"), Says("<script"))));
}

TEST_F(HostileNames, ReachAShellAsOneWordEach) {
  for (const std::string& name : hostileNames()) {
    const std::string word = shellQuoted(name);
    EXPECT_EQ(word.find_first_of("\x1b\x07\r\n\t"), std::string::npos);
    QProcess shell;
    shell.setWorkingDirectory(fromPath(folder_.path()));
    shell.start("bash", {"-c", "printf '[%s]' " + QString::fromStdString(word)});
    ASSERT_TRUE(shell.waitForFinished());
    EXPECT_EQ(shell.readAllStandardOutput().toStdString(), '[' + name + ']');
  }
}

}  // namespace
}  // namespace quantscope::test
