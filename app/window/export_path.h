#pragma once

#include <QLineEdit>

namespace quantscope {

/// The field for an export's path. It follows the format and the scheme until the user types a
/// name, and after that only changes an extension that belongs to another format.
class ExportPath : public QLineEdit {
  Q_OBJECT

 public:
  /// Suggestions lie in `folder`.
  explicit ExportPath(QString folder);

  /// Without spaces around it, and with the home folder in place of a tilde.
  QString path() const;

  /// The format's usual one. Empty for a folder.
  const QString& extension() const { return extension_; }

  void suggest(const QString& name, const QString& extension);

  /// For one that the user has typed already.
  void adoptExtension(const QString& extension) { extension_ = extension; }
  void browse(const QString& title);

 signals:
  /// By typing or browsing.
  void chosen();

 private:
  QString folder_;
  QString extension_;
  QString suggestion_;
};

}  // namespace quantscope
