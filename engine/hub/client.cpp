#include "engine/hub/client.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <new>
#include <thread>

#include "engine/platform/environment.h"
#include "engine/text.h"

namespace quantscope::hub {
namespace {

using namespace std::chrono_literals;

constexpr int kMostRedirects = 10;
constexpr int kMostAttempts = 5;  ///< In a row that bring no new byte.
constexpr auto kFirstWait = 500ms;
constexpr auto kLongestWait = 60s;
constexpr long kSilenceSeconds = 30;
constexpr std::size_t kMostIgnoredBytes = 1 << 20;  ///< Of the body of a redirect or an error.

/// "scheme://host:port", or nothing unless it is a URL of HTTP or HTTPS.
std::string originOf(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return lowerCased(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return {};
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

struct Response {
  CURLcode code = CURLE_OK;
  long status = 0;
  std::string origin;
  std::string location;
  std::chrono::seconds retryAfter{};
  std::int64_t reached = 0;  ///< The offset of the first byte that the receiver lacks.

  bool hasBody() const { return status == 200 || status == 206; }
  bool isRefusal() const { return status >= 300; }

  bool isWorthRetrying() const {
    constexpr CURLcode kCuts[] = {CURLE_PARTIAL_FILE,      CURLE_RECV_ERROR, CURLE_SEND_ERROR,
                                  CURLE_GOT_NOTHING,       CURLE_HTTP2,      CURLE_HTTP2_STREAM,
                                  CURLE_OPERATION_TIMEDOUT};
    return isRefusal() ? status == 429 || status >= 500 : std::ranges::count(kCuts, code) > 0;
  }
};

/// One request, which follows no redirect.
class Exchange {
 public:
  Exchange(const Receiver& receiver, std::int64_t from, Task& task)
      : receiver_(receiver), task_(task), from_(from), response_{.reached = from} {
    if (!curl_ || !multi_) throw std::bad_alloc();
  }

  Response perform(const std::string& url, const std::string& token) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "quantscope");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kSilenceSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kSilenceSeconds);
    set(CURLOPT_WRITEFUNCTION, &Exchange::onBytes);
    set(CURLOPT_WRITEDATA, this);
    if (from_ > 0) set(CURLOPT_RANGE, fmt::format("{}-", from_).c_str());
    if (!token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    if (const std::string file = environment("SSL_CERT_FILE"); !file.empty()) {
      set(CURLOPT_CAINFO, file.c_str());
    }

    response_.code = transfer();
    if (thrown_) std::rethrow_exception(thrown_);
    response_.status = info<long>(CURLINFO_RESPONSE_CODE);
    response_.retryAfter = std::chrono::seconds(info<curl_off_t>(CURLINFO_RETRY_AFTER));
    if (const char* location = info<char*>(CURLINFO_REDIRECT_URL)) response_.location = location;
    return response_;
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  template <class Value>
  Value info(CURLINFO which) const {
    Value value{};
    curl_easy_getinfo(curl_.get(), which, &value);
    return value;
  }

  /// As curl_easy_perform, which would notice a stop only each second while the server is silent.
  CURLcode transfer() {
    constexpr int kPollMilliseconds = 50;
    CURLM* const multi = multi_.get();
    int running = 0;
    curl_multi_add_handle(multi, curl_.get());
    while (curl_multi_perform(multi, &running) == CURLM_OK && running > 0 &&
           curl_multi_poll(multi, nullptr, 0, kPollMilliseconds, nullptr) == CURLM_OK) {
      task_.advance(0);
    }
    int unread = 0;
    const CURLMsg* ending = curl_multi_info_read(multi, &unread);
    return ending ? ending->data.result : CURLE_FAILED_INIT;
  }

  /// An exception must not pass through libcurl.
  static std::size_t onBytes(char* bytes, std::size_t, std::size_t count, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      return exchange.deliver({bytes, count}) ? count : 0;
    } catch (...) {
      exchange.thrown_ = std::current_exception();
      return 0;
    }
  }

  bool deliver(std::string_view bytes) {
    const std::size_t before = std::exchange(seen_, seen_ + bytes.size());
    response_.status = info<long>(CURLINFO_RESPONSE_CODE);
    if (!response_.hasBody()) return seen_ <= kMostIgnoredBytes;
    // A server that knows no ranges starts at the beginning.
    const auto known = static_cast<std::size_t>(response_.status == 200 ? from_ : 0);
    if (before < known) bytes.remove_prefix(std::min(bytes.size(), known - before));
    receiver_.take(bytes);
    response_.reached += std::ssize(bytes);
    return true;
  }

  /// Before the request, which leaves it as it is destroyed.
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
  const Receiver& receiver_;
  Task& task_;
  std::int64_t from_;
  std::size_t seen_ = 0;
  Response response_;
  std::exception_ptr thrown_;
};

Response followRedirects(const Access& access, std::string url, const std::string& subject,
                         const Receiver& receiver, Task& task) {
  const std::string home = originOf(access.endpoint);
  const std::int64_t from = receiver.begin();
  std::string origin = home;
  for (int redirect = 0; redirect <= kMostRedirects; ++redirect) {
    Response response =
        Exchange(receiver, from, task).perform(url, origin == home ? access.token : "");
    response.origin = origin;
    if (response.location.empty()) return response;
    url = response.location;
    origin = originOf(url);
    if (origin.empty() || (response.origin.starts_with("https:") && origin.starts_with("http:"))) {
      throw FileError(subject, response.origin + " redirects it to an address that is not HTTPS");
    }
  }
  throw FileError(subject, fmt::format("is redirected more than {} times", kMostRedirects));
}

/// It names no more of a URL than its origin, as the rest may be signed.
std::string causeOf(const Response& response, const Access& access) {
  if (response.code != CURLE_OK && !response.isRefusal()) {
    return fmt::format("cannot be downloaded from {}: {}", response.origin,
                       curl_easy_strerror(response.code));
  }
  std::string answer = fmt::format("{} answers {}", response.origin, response.status);
  if (response.status == 429) {
    const auto seconds = response.retryAfter.count();
    return answer + ", too many requests; try again " +
           (seconds > 0 ? "in " + formatCount(seconds, "second") : "later");
  }
  if (response.origin != originOf(access.endpoint)) return answer;
  if (response.status == 404) return answer + ", not found; check the name";
  if (response.status != 401 && response.status != 403) return answer;
  return answer + "; check the name. A private or gated model needs " +
         (access.token.empty() ? "a token, in HF_TOKEN or from `hf auth login`"
                               : "its terms accepted, and a valid token that may read it");
}

void waitFor(std::chrono::milliseconds time, Task& task) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(50ms);
    task.advance(0);
  }
}

}  // namespace

void fetch(const Access& access, const std::string& path, const std::string& subject,
           const Receiver& receiver, Task& task) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (originOf(access.endpoint).empty()) {
    throw FileError("HF_ENDPOINT", "must be a URL that starts with https:// or http://");
  }
  std::int64_t furthest = 0;
  for (int attempt = 1;; ++attempt) {
    Response response = followRedirects(access, access.endpoint + path, subject, receiver, task);
    if (response.hasBody() && response.code == CURLE_OK) {
      if (response.reached >= receiver.size.value_or(0)) return;
      response.code = CURLE_PARTIAL_FILE;
    }
    if (receiver.size && response.reached == *receiver.size) return;
    if (receiver.size && response.reached > furthest) attempt = 1;
    furthest = std::max(furthest, response.reached);
    if (!response.isWorthRetrying() || attempt == kMostAttempts ||
        response.retryAfter > kLongestWait) {
      throw FileError(subject, causeOf(response, access));
    }
    const std::chrono::milliseconds asked = std::max(response.retryAfter, 0s);
    waitFor(std::max(asked, kFirstWait * (1 << (attempt - 1))), task);
  }
}

std::string fetchText(const Access& access, const std::string& path, const std::string& subject,
                      std::int64_t mostBytes, Task& task) {
  std::string text;
  const auto begin = [&] {
    text.clear();
    return std::int64_t{0};
  };
  const auto take = [&](std::string_view bytes) {
    text += bytes;
    if (std::ssize(text) <= mostBytes) return;
    throw FileError(subject, fmt::format("the server's answer is longer than the limit of {}",
                                         formatBytes(mostBytes)));
  };
  fetch(access, path, subject, {begin, take, std::nullopt}, task);
  return text;
}

std::string urlEncoded(std::string_view name) {
  std::string encoded;
  for (const std::string_view part : partsOf(name, "/")) {
    const std::unique_ptr<char, decltype(&curl_free)> escaped(
        curl_easy_escape(nullptr, part.data(), static_cast<int>(part.size())), curl_free);
    if (!escaped) throw std::bad_alloc();
    encoded.append(encoded.empty() ? "" : "/").append(escaped.get());
  }
  return encoded;
}

}  // namespace quantscope::hub
