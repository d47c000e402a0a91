#pragma once

#include <QPlainTextEdit>
#include <memory>
#include <optional>
#include <vector>

#include "engine/quality/evaluation.h"

namespace quantscope {

/// The scored text, with each token on the colour of its divergence. One token is picked, at first
/// a bad one near the start. The arrow keys pick a neighbour, N the next worst, and P the one
/// before.
class TokenView : public QPlainTextEdit {
  Q_OBJECT

 public:
  TokenView();

  /// Null for none. The user's pick stays where the text is the same.
  void setDamage(std::shared_ptr<const Damage> damage, Figure figure);
  void setStale(bool stale);
  bool isStale() const { return stale_; }

  /// The token under the mouse, or else the picked one. Null while there is none.
  const Piece* shownPiece() const;

  /// Of the scored tokens, in the order of the text.
  std::size_t tokenCount() const { return tokens_.size(); }

  /// A point of the viewport that lies on a token.
  QPoint pointOf(std::size_t token) const;

 signals:
  void shownPieceChanged();

 protected:
  void changeEvent(QEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void leaveEvent(QEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void paintEvent(QPaintEvent* event) override;

 private:
  struct Token {
    const Piece* piece;
    int begin;  ///< Positions in the document.
    int end;
  };

  void fill();
  void addPassage(QTextCursor& cursor, const std::vector<Piece>& pieces);
  QTextCursor cursorAt(int position) const;
  std::vector<QRect> linesOf(std::size_t token) const;
  std::size_t tokenNear(int position) const;
  std::optional<std::size_t> tokenAt(QPoint point) const;
  std::size_t pickedToken() const;
  std::size_t rankedBeside(std::size_t token, int step) const;
  std::optional<std::size_t> tokenFor(const QKeyEvent& event) const;
  void pick(std::size_t token);
  void reveal();
  void hover(std::optional<std::size_t> token);

  std::shared_ptr<const Damage> damage_;
  Figure figure_ = Figure::Kl;
  std::vector<Token> tokens_;
  std::vector<std::size_t> ranking_;   ///< The worst token first.
  std::optional<std::size_t> picked_;  ///< By the user.
  std::optional<std::size_t> hovered_;
  bool stale_ = false;
};

}  // namespace quantscope
