#include "widgets/bytes/copy_button.h"

#include <QApplication>
#include <QClipboard>
#include <QMenu>

#include "engine/inspect/hex_text.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMostBytes = 32 << 20;

}  // namespace

CopyButton::CopyButton(PackedPages& pages, const BitMarks& marks) : pages_(pages) {
  setObjectName("copyHex");
  setLook(this, "small");
  setToolTip("Copies hex text, a line for each plane, up to " + bytesText(kMostBytes) +
             ". quantscope-cli bytes --hex has no limit.");
  auto* choices = new QMenu(this);
  const auto pickedBlock = [this, &marks] {
    const std::int64_t block = pages_.layout()->blockOf(marks.weight);
    return Range{block, block + 1};
  };
  const auto allBlocks = [this] { return Range{0, pages_.layout()->blockCount()}; };
  QAction* block = choices->addAction("This block", this, [=, this] { copy(pickedBlock()); });
  QAction* tensor = choices->addAction("Whole tensor", this, [=, this] { copy(allBlocks()); });
  block->setObjectName("copyBlock");
  tensor->setObjectName("copyTensor");
  setMenu(choices);

  connect(&pages, &PackedPages::resultChanged, this, [=, this] {
    reset();
    const Layout* layout = pages_.layout();
    block->setEnabled(layout && layout->totalBytes() / layout->blockCount() <= kMostBytes);
    tensor->setEnabled(layout && layout->totalBytes() <= kMostBytes);
  });
  connect(&pages, &PackedPages::runArrived, this, &CopyButton::receive);
  reset();
}

void CopyButton::copy(Range blocks) {
  if (!blocks_.empty()) return;
  blocks_ = blocks;
  setText("Copying…");
  emit pages_.runWanted(0, pages_.layout()->recordsOf(0, blocks_));
}

void CopyButton::receive(const BytePage& page) {
  lines_ << QString::fromStdString(toHex(page.bytes));
  if (const int next = page.plane + 1; next < std::ssize(page.layout->planes())) {
    emit pages_.runWanted(next, page.layout->recordsOf(next, blocks_));
    return;
  }
  QApplication::clipboard()->setText(lines_.join('\n'));
  reset();
}

void CopyButton::reset() {
  blocks_ = {};
  lines_.clear();
  setText("Copy hex");
}

}  // namespace quantscope
