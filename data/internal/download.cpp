#include <reel/data/internal/download.h>

#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>

#ifdef REEL_HAS_CURL
#include <curl/curl.h>
#include <dlfcn.h>
#endif

#include <array>
#include <memory>
#include <new>

namespace reel::data {
namespace {

template <class... Parts>
[[noreturn]] void give_up(const std::string& url, const Parts&... reason) {
  fail<IOError>("cannot download ", without_password(url), ": ", reason...);
}

#ifdef REEL_HAS_CURL

struct Curl {
  decltype(&curl_easy_init) open = nullptr;
  decltype(&curl_easy_setopt) set = nullptr;
  decltype(&curl_easy_perform) perform = nullptr;
  decltype(&curl_easy_cleanup) close = nullptr;
  decltype(&curl_easy_strerror) describe = nullptr;
};

template <class Function>
bool find_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// Null if libcurl is not installed. It is never unloaded, as its TLS library leaves exit handlers behind.
const Curl* load_curl() {
  static Curl curl;
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.4.dylib"}) {
    void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    decltype(&curl_global_init) start = nullptr;
    if (library != nullptr && find_symbol(library, "curl_global_init", start) &&
        find_symbol(library, "curl_easy_init", curl.open) && find_symbol(library, "curl_easy_setopt", curl.set) &&
        find_symbol(library, "curl_easy_perform", curl.perform) &&
        find_symbol(library, "curl_easy_cleanup", curl.close) &&
        find_symbol(library, "curl_easy_strerror", curl.describe) && start(CURL_GLOBAL_DEFAULT) == CURLE_OK) {
      return &curl;
    }
  }
  return nullptr;
}

const Curl* libcurl() {
  static const Curl* const curl = load_curl();
  return curl;
}

std::string library_obstacle() {
  return libcurl() != nullptr ? "" : "downloading needs libcurl, which is not installed";
}

struct Body {
  std::size_t max_bytes = 0;
  std::string bytes = {};
  bool too_large = false;
};

// Taking fewer bytes than were offered stops the transfer. No exception may pass through libcurl.
std::size_t receive(const char* bytes, std::size_t /*one*/, std::size_t count, void* destination) noexcept {
  Body& body = *static_cast<Body*>(destination);
  body.too_large = count > body.max_bytes - body.bytes.size();
  if (body.too_large) return 0;
  try {
    body.bytes.append(bytes, count);
  } catch (const std::bad_alloc&) {
    return 0;
  }
  return count;
}

std::string transfer(const std::string& url, const DownloadLimits& limits) {
  const Curl& curl = *libcurl();
  Body body = {.max_bytes = static_cast<std::size_t>(limits.max_bytes)};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::unique_ptr<CURL, decltype(curl.close)> handle(curl.open(), curl.close);
  if (handle == nullptr) give_up(url, "libcurl did not start");

  const auto set = [&](CURLoption option, auto value) { curl.set(handle.get(), option, value); };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_USERAGENT, "reel");
  set(CURLOPT_FOLLOWLOCATION, 1L);  // libcurl never follows a redirect to a local file
  set(CURLOPT_MAXREDIRS, 5L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, long{limits.connect_seconds});
  set(CURLOPT_LOW_SPEED_LIMIT, 1000L);
  set(CURLOPT_LOW_SPEED_TIME, long{limits.stall_seconds});
  set(CURLOPT_MAXFILESIZE_LARGE, curl_off_t{limits.max_bytes});
  set(CURLOPT_WRITEFUNCTION, &receive);
  set(CURLOPT_WRITEDATA, &body);
  set(CURLOPT_ERRORBUFFER, detail.data());
#if LIBCURL_VERSION_NUM >= 0x075700
  set(CURLOPT_PROTOCOLS_STR, "http,https,file");
  set(CURLOPT_QUICK_EXIT, 1L);  // or a name server that never answers would outlast the time-out
#else
  set(CURLOPT_PROTOCOLS, long{CURLPROTO_HTTP | CURLPROTO_HTTPS | CURLPROTO_FILE});
#endif

  const CURLcode status = curl.perform(handle.get());
  if (body.too_large || status == CURLE_FILESIZE_EXCEEDED) {
    give_up(url, "it is past the limit of ", limits.max_bytes, " bytes");
  }
  if (status == CURLE_OPERATION_TIMEDOUT) give_up(url, "timed out (", detail.data(), ")");
  if (status != CURLE_OK) give_up(url, detail[0] != '\0' ? detail.data() : curl.describe(status));
  return std::move(body.bytes);
}

#else

std::string library_obstacle() { return "downloading needs libcurl, and reel was built without it"; }

std::string transfer(const std::string& url, const DownloadLimits& /*limits*/) { give_up(url, library_obstacle()); }

#endif

}  // namespace

std::string download_obstacle() {
  const std::string offline = environment("REEL_OFFLINE");
  if (!offline.empty() && offline != "0") return message("REEL_OFFLINE=", offline, " forbids downloading");
  return library_obstacle();
}

std::vector<std::string> download_sources(const std::string& name, const std::vector<std::string>& defaults) {
  std::string mirror = environment("REEL_DATA_MIRROR");
  if (mirror.empty()) return defaults;
  if (mirror.starts_with('/')) mirror.insert(0, "file://");
  if (mirror.ends_with('/')) mirror.pop_back();
  return {mirror + "/" + name, mirror};
}

std::string download(const std::string& url, const DownloadLimits& limits) {
  if (const std::string obstacle = download_obstacle(); !obstacle.empty()) give_up(url, obstacle);
  return transfer(url, limits);
}

std::string without_password(std::string url) {
  const std::size_t scheme = url.find("://");
  const std::size_t host = scheme == std::string::npos ? 0 : scheme + 3;
  const std::size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url;
}

}  // namespace reel::data
