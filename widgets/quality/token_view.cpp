#include "widgets/quality/token_view.h"

#include <QKeyEvent>
#include <QPainter>
#include <QScrollBar>
#include <algorithm>
#include <numeric>
#include <utility>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/quality/damage_scale.h"
#include "widgets/quality/wording.h"

namespace quantscope {
namespace {

/// Of the tokens that are only context, the last few lead into the scored ones.
constexpr std::ptrdiff_t kLeadingTokens = 10;

/// Until the user picks one, the worst of so many is shown.
constexpr std::size_t kTokensInSight = 50;

/// A token must have some width to show its colour.
QString flowingText(const Piece& piece) {
  const QString text = QString::fromStdString(piece.text).replace('\t', "    ");
  if (text.isEmpty()) return piece.divergence ? "·" : "";
  return toQString(text.toStdString()).replace('\n', "↵\n");
}

bool changesPrediction(const Piece& piece) {
  return !piece.top.empty() && !piece.originalTop.empty() &&
         piece.top.front().text != piece.originalTop.front().text;
}

}  // namespace

TokenView::TokenView() {
  setObjectName("tokens");
  setAccessibleName("Scored text");
  setReadOnly(true);
  setUndoRedoEnabled(false);
  setTabChangesFocus(true);
  setFrameShape(QFrame::NoFrame);
  setFont(scaledFont(1.08));
  setMinimumHeight(3 * fontMetrics().height());
  viewport()->setMouseTracking(true);
  viewport()->setCursor(Qt::PointingHandCursor);
}

void TokenView::setDamage(std::shared_ptr<const Damage> damage, Figure figure) {
  if (damage == damage_) return;
  // The tokens still point into the one before, which must outlive them.
  const auto before = std::exchange(damage_, std::move(damage));
  figure_ = figure;
  const auto firstPassage = [](const std::shared_ptr<const Damage>& one) {
    return one && !one->passages.empty() ? std::span(one->passages.front())
                                         : std::span<const Piece>();
  };
  if (!std::ranges::equal(firstPassage(before), firstPassage(damage_), {}, &Piece::text,
                          &Piece::text)) {
    picked_.reset();
    verticalScrollBar()->setValue(0);
  }
  fill();
}

void TokenView::setStale(bool stale) {
  if (std::exchange(stale_, stale) != stale) viewport()->update();
}

const Piece* TokenView::shownPiece() const {
  return tokens_.empty() ? nullptr : tokens_[hovered_.value_or(pickedToken())].piece;
}

QPoint TokenView::pointOf(std::size_t token) const { return linesOf(token).front().center(); }

void TokenView::fill() {
  const int scrolled = verticalScrollBar()->value();
  tokens_.clear();
  hovered_.reset();
  clear();
  QTextCursor cursor(document());
  cursor.beginEditBlock();
  for (const auto& pieces :
       damage_ ? std::span(damage_->passages) : std::span<const std::vector<Piece>>()) {
    if (!cursor.atStart()) cursor.insertText(pieces.size() > 1 ? "\n\n" : "\n", {});
    addPassage(cursor, pieces);
  }
  cursor.endEditBlock();
  verticalScrollBar()->setValue(scrolled);

  ranking_.resize(tokens_.size());
  std::iota(ranking_.begin(), ranking_.end(), 0);
  std::ranges::stable_sort(ranking_, std::greater(),
                           [this](std::size_t token) { return *tokens_[token].piece->divergence; });
  emit shownPieceChanged();
}

void TokenView::addPassage(QTextCursor& cursor, const std::vector<Piece>& pieces) {
  QTextCharFormat context;
  context.setForeground(theme().faint);
  const auto firstScored =
      std::ranges::find_if(pieces, [](const Piece& one) { return one.divergence.has_value(); });
  const auto first = firstScored - std::min(firstScored - pieces.begin(), kLeadingTokens);
  if (first != pieces.begin()) cursor.insertText("…", context);
  for (const Piece& piece : std::span(first, pieces.end())) {
    if (!piece.divergence) {
      cursor.insertText(flowingText(piece), context);
      continue;
    }
    QTextCharFormat scored;
    scored.setBackground(damageColor(figure_, *piece.divergence));
    scored.setFontUnderline(changesPrediction(piece));
    const int begin = cursor.position();
    cursor.insertText(flowingText(piece), scored);
    tokens_.push_back({&piece, begin, cursor.position()});
  }
}

QTextCursor TokenView::cursorAt(int position) const {
  QTextCursor cursor(document());
  cursor.setPosition(position);
  return cursor;
}

/// Where it lies in each line that it spans.
std::vector<QRect> TokenView::linesOf(std::size_t token) const {
  std::vector<QRect> lines{cursorRect(cursorAt(tokens_[token].begin))};
  for (int position = tokens_[token].begin + 1; position <= tokens_[token].end; ++position) {
    const QRect next = cursorRect(cursorAt(position));
    if (next.top() != lines.back().top()) lines.push_back(next);
    lines.back() |= next;
  }
  if (lines.size() > 1 && lines.back().width() <= cursorWidth()) lines.pop_back();
  return lines;
}

std::size_t TokenView::tokenNear(int position) const {
  const auto after = std::ranges::upper_bound(tokens_, position, {}, &Token::end);
  return std::min(static_cast<std::size_t>(after - tokens_.begin()), tokens_.size() - 1);
}

std::optional<std::size_t> TokenView::tokenAt(QPoint point) const {
  if (tokens_.empty()) return std::nullopt;
  // The nearest gap between two characters may lie on either side of the token.
  const int gap = cursorForPosition(point).position();
  for (const std::size_t token : {tokenNear(gap - 1), tokenNear(gap)}) {
    const auto holdsPoint = [&](const QRect& line) { return line.contains(point); };
    if (std::ranges::any_of(linesOf(token), holdsPoint)) return token;
  }
  return std::nullopt;
}

std::size_t TokenView::pickedToken() const {
  return picked_ && *picked_ < tokens_.size()
             ? *picked_
             : *std::ranges::find_if(
                   ranking_, [](std::size_t token) { return token < kTokensInSight; });
}

std::size_t TokenView::rankedBeside(std::size_t token, int step) const {
  const std::ptrdiff_t rank = std::ranges::find(ranking_, token) - ranking_.begin();
  return ranking_[std::clamp<std::ptrdiff_t>(rank + step, 0, std::ssize(ranking_) - 1)];
}

std::optional<std::size_t> TokenView::tokenFor(const QKeyEvent& event) const {
  if (tokens_.empty() || (event.modifiers() & ~Qt::KeypadModifier) != 0) return std::nullopt;
  const std::size_t token = pickedToken();
  const std::size_t previous = token - std::min<std::size_t>(token, 1);
  const std::size_t next = std::min(token + 1, tokens_.size() - 1);
  const auto inLine = [&](QTextCursor::MoveOperation move) {
    QTextCursor cursor = cursorAt((tokens_[token].begin + tokens_[token].end) / 2);
    cursor.movePosition(move);
    return tokenNear(cursor.position());
  };
  switch (event.key()) {
    case Qt::Key_Left:
      return previous;
    case Qt::Key_Right:
      return next;
    case Qt::Key_Up:
      return std::min(previous, inLine(QTextCursor::Up));
    case Qt::Key_Down:
      return std::max(next, inLine(QTextCursor::Down));
    case Qt::Key_Home:
      return 0;
    case Qt::Key_End:
      return tokens_.size() - 1;
    case Qt::Key_N:
      return picked_ ? rankedBeside(token, 1) : ranking_.front();
    case Qt::Key_P:
      return rankedBeside(token, -1);
    default:
      return std::nullopt;
  }
}

void TokenView::pick(std::size_t token) {
  picked_ = token;
  hovered_.reset();
  viewport()->update();
  const Piece& piece = *tokens_[token].piece;
  setAccessibleDescription(quality_wording::visibleToken(piece.text) + ", " +
                           numberText(*piece.divergence));
  emit shownPieceChanged();
}

void TokenView::reveal() {
  setTextCursor(cursorAt(tokens_[pickedToken()].begin + 1));
  ensureCursorVisible();
}

void TokenView::hover(std::optional<std::size_t> token) {
  if (std::exchange(hovered_, token) == token) return;
  viewport()->update();
  emit shownPieceChanged();
}

void TokenView::changeEvent(QEvent* event) {
  QPlainTextEdit::changeEvent(event);
  if (event->type() == QEvent::PaletteChange) {
    QMetaObject::invokeMethod(this, &TokenView::fill, Qt::QueuedConnection);
  }
}

void TokenView::keyPressEvent(QKeyEvent* event) {
  const std::optional<std::size_t> token = tokenFor(*event);
  if (!token) return QPlainTextEdit::keyPressEvent(event);
  pick(*token);
  reveal();
}

void TokenView::leaveEvent(QEvent*) { hover(std::nullopt); }

/// Over a gap the last token stays, so that the predictions do not flicker.
void TokenView::mouseMoveEvent(QMouseEvent* event) {
  QPlainTextEdit::mouseMoveEvent(event);
  if (const auto token = tokenAt(event->pos())) hover(token);
}

void TokenView::mousePressEvent(QMouseEvent* event) {
  QPlainTextEdit::mousePressEvent(event);
  if (const auto token = tokenAt(event->pos())) pick(*token);
}

void TokenView::paintEvent(QPaintEvent* event) {
  QPlainTextEdit::paintEvent(event);
  if (tokens_.empty()) return;
  QPainter painter(viewport());
  const auto outline = [&](std::size_t token, const QPen& pen) {
    painter.setPen(pen);
    for (const QRect& line : linesOf(token)) painter.drawRect(line.adjusted(0, 0, -1, -1));
  };
  outline(pickedToken(), QPen(theme().accent, 2));
  if (hovered_) outline(*hovered_, theme().text);
  if (stale_) painter.fillRect(event->rect(), withOpacity(theme().surface, 1 - kStaleOpacity));
}

}  // namespace quantscope
