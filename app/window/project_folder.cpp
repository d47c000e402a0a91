#include "app/window/project_folder.h"

#include <QDateTime>
#include <QDir>
#include <QRegularExpression>
#include <QStandardPaths>

#include "engine/saved/project_file.h"
#include "widgets/common/wording.h"

namespace quantscope::project_folder {
namespace {

namespace fs = std::filesystem;

fs::path madeFolder() {
  const QString path = QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) +
                       "/quantscope/projects";
  QDir().mkpath(path);  // If that fails, so does the writing, which says why.
  return locationOf(toPath(path));
}

fs::path projectNamed(const fs::path& name, const QString& ending) {
  constexpr int kMostCharacters = 50;
  static const QRegularExpression kOdd("^\\.|[^\\w.-]");
  const QString stem = fromPath(name).left(kMostCharacters).replace(kOdd, "_");
  return madeFolder() / toPath(stem + '-' + ending + toQString(kProjectSuffix));
}

}  // namespace

fs::path fileOf(const fs::path& location) {
  return projectNamed(location.empty() ? "sample" : location.filename(),
                      toQString(digestOf(location.string())).left(12));
}

fs::path spareFor(const fs::path& file) {
  static const QRegularExpression kEnding("-([0-9a-f]{12}|\\d{4}-\\d\\d-\\d\\d-\\d{6})$");
  const fs::path name = toPath(fromPath(file.stem()).remove(kEnding));
  for (QDateTime time = QDateTime::currentDateTime();; time = time.addSecs(1)) {
    fs::path spare = projectNamed(name, time.toString("yyyy-MM-dd-HHmmss"));
    if (std::error_code ignored; !exists(spare, ignored)) return spare;
  }
}

fs::path setAside(const fs::path& file) {
  const fs::path spare = spareFor(file);
  return QFile::rename(fromPath(file), fromPath(spare)) ? spare : fs::path();
}

bool holds(const fs::path& file) { return file.parent_path() == madeFolder(); }

Claim::Claim(const fs::path& file, Purpose purpose)
    : mark_(madeFolder() /
            ('.' + digestOf(file.string()) + (purpose == Purpose::Writing ? ".lock" : ".trial"))) {
  wasThere_ = !QFile(fromPath(mark_)).open(QIODevice::NewOnly) && statusOf(mark_).has_value();
  lock_ = openForReading(mark_);
  isTaken_ = lock_ && !tryLock(lock_) && errno == EWOULDBLOCK;
}

Claim::~Claim() {
  if (std::error_code ignored; !isTaken_) remove(mark_, ignored);
}

}  // namespace quantscope::project_folder
