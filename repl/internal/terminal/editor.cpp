// The whole input is in libedit's one buffer, so that any line of it can be edited. libedit has no prompt for later
// lines: each starts with a margin of spaces instead, which the keys step over and which is taken off at the end.
#include <reel/repl/internal/terminal/editor.h>

#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/terminal/history.h>
#include <reel/repl/internal/text/tokens.h>

#include <histedit.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <clocale>
#include <cstdio>
#include <cwchar>
#include <functional>
#include <iostream>
#include <utility>

namespace reel::repl {
namespace {

constexpr int kHistorySize = 10'000;
constexpr char kUnprinted = '\1';  // encloses the parts of a prompt that take no room

std::wstring widened(std::string_view text) {
  std::wstring wide;
  while (!text.empty()) {
    std::mbstate_t state = {};
    wchar_t letter = L'?';
    const std::size_t length = std::mbrtowc(&letter, text.data(), text.size(), &state);
    wide += letter;
    text.remove_prefix(length >= 1 && length <= text.size() ? length : 1);
  }
  return wide;
}

std::string narrowed(std::wstring_view wide) {
  std::string text;
  for (const wchar_t letter : wide) {
    std::mbstate_t state = {};
    std::array<char, MB_LEN_MAX> bytes = {};
    const std::size_t length = std::wcrtomb(bytes.data(), letter, &state);
    if (length <= bytes.size()) text.append(bytes.data(), length);
  }
  return text;
}

winsize window() {
  winsize size = {};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return {24, 80, 0, 0};
  return size;
}

// As many as fit in the window, with the prompt.
std::string in_columns(const std::vector<std::string>& names) {
  std::size_t width = 0;
  for (const std::string& name : names) width = std::max(width, widened(name).size() + 2);
  const std::size_t columns = std::max<std::size_t>(1, window().ws_col / width);
  const std::size_t count = std::min(names.size(), columns * std::max(1, window().ws_row - 3));
  const std::size_t rows = (count + columns - 1) / columns;
  std::string text;
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t i = row; i < count; i += rows)
      text += names[i] + std::string(i + rows < count ? width - widened(names[i]).size() : 0, ' ');
    text += '\n';
  }
  return count < names.size() ? text + "and " + std::to_string(names.size() - count) + " more\n" : text;
}

std::string common_start(const std::vector<std::string>& sorted) {
  const std::wstring first = widened(sorted.front());
  const std::wstring last = widened(sorted.back());
  return narrowed({first.begin(), std::ranges::mismatch(first, last).in1});
}

std::size_t line_start(std::string_view text, std::size_t offset) { return text.substr(0, offset).rfind('\n') + 1; }
std::size_t line_end(std::string_view text, std::size_t offset) {
  return std::min(text.find('\n', offset), text.size());
}

// The input without its margins, and the cursor's byte in it.
struct Draft {
  std::string text;
  std::size_t cursor = 0;

  std::string_view before() const { return std::string_view(text).substr(0, cursor); }
  std::string_view line_so_far() const { return before().substr(line_start(text, cursor)); }
  void replace(std::size_t from, const std::string& with) {
    text.replace(from, cursor - from, with);
    cursor = from + with.size();
  }
  // The bytes of the character before or after the cursor.
  std::size_t behind() const { return cursor == 0 ? 0 : narrowed({&widened(before()).back(), 1}).size(); }
  std::size_t ahead() const { return narrowed(widened(text.substr(cursor, MB_LEN_MAX)).substr(0, 1)).size(); }
};

}  // namespace

class Editor::Impl {
 public:
  Impl(Engine& engine, bool color) : engine_(engine), color_(color), history_(history_file()) {
    // NOLINTBEGIN(concurrency-mt-unsafe): no other thread is at work yet
    if (std::setlocale(LC_CTYPE, "") == nullptr || MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
    // NOLINTEND(concurrency-mt-unsafe)
    line_ = el_init("reel", stdin, stdout, stderr);
    HistEventW event;
    history_w(recalled_, &event, H_SETSIZE, kHistorySize);
    el_wset(line_, EL_HIST, history_w, recalled_);
    el_set(line_, EL_CLIENTDATA, this);
    el_set(line_, EL_EDITOR, "emacs");
    el_set(line_, EL_SIGNAL, 1);
    el_set(line_, EL_SETTY, "-d", "-intr", nullptr);  // while editing, Ctrl-C is a key like any other
    el_set(line_, EL_PROMPT_ESC, +[](EditLine* line) { return of(line).prompt_.data(); }, kUnprinted);
    bind<&Impl::enter>(L"reel-enter", {L"^J", L"^M"});
    bind<&Impl::break_line>(L"reel-break-line", {L"\\e^J", L"\\e^M"});
    bind<&Impl::complete>(L"reel-complete", {L"^I"});
    bind<&Impl::cancel>(L"reel-cancel", {L"^C"});
    bind<&Impl::paste>(L"reel-paste", {L"\\e[200~"});
    bind<&Impl::close_brace>(L"reel-close-brace", {L"}"});
    bind<&Impl::erase>(L"reel-erase", {L"^?", L"^H"});
    bind<&Impl::erase_ahead>(L"reel-erase-ahead", {L"\\e[3~"});
    bind<&Impl::left>(L"reel-left", {L"^B", L"\\e[D", L"\\eOD"});
    bind<&Impl::right>(L"reel-right", {L"^F", L"\\e[C", L"\\eOC"});
    bind<&Impl::up>(L"reel-up", {L"^P", L"\\e[A", L"\\eOA"});
    bind<&Impl::down>(L"reel-down", {L"^N", L"\\e[B", L"\\eOB"});
    bind<&Impl::home>(L"reel-home", {L"^A", L"\\e[H", L"\\eOH", L"\\e[1~"});
    bind<&Impl::end>(L"reel-end", {L"^E", L"\\e[F", L"\\eOF", L"\\e[4~"});
    bind<&Impl::take_second_step>(L"reel-second-step", {L"^]"});
    for (const auto& [key, action] : {std::pair{L"^R", L"em-inc-search-prev"},
                                      {L"^W", L"ed-delete-prev-word"},
                                      {L"\\e[1;5D", L"ed-prev-word"},
                                      {L"\\e[1;5C", L"em-next-word"}}) {
      el_wset(line_, EL_BIND, key, action, nullptr);
    }
    el_source(line_, nullptr);
  }

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    el_end(line_);
    history_wend(recalled_);
  }

  std::optional<std::string> read() {
    set_prompt();
    steps_back_ = 0;
    answer_.reset();
    const bool takes_pastes = environment_variable("TERM") != "dumb";
    // libedit would show the prompt first, and a Ctrl-D that came just then would be lost.
    el_set(line_, EL_PREP_TERM, 1);
    std::cout << (takes_pastes ? "\n\x1b[?2004h" : "\n") << std::flush;
    el_resize(line_);
    int count = 0;
    const wchar_t* line = el_wgets(line_, &count);
    if (!answer_ && count < 0 && errno == EINTR) answer_ = "";
    if (line != nullptr && !answer_) answer_ = narrowed(line);  // on a terminal that cannot edit
    std::cout << (takes_pastes ? "\x1b[?2004l" : "") << (answer_ ? "" : "\n") << std::flush;
    if (answer_ && !trimmed(*answer_).empty() && history_.add(*answer_)) remember(*answer_);
    return answer_;
  }

 private:
  using Action = unsigned char;

  static std::filesystem::path history_file() {
    const std::filesystem::path folder = user_folder("XDG_STATE_HOME", ".local/state");
    return folder.empty() ? folder : folder / "history";
  }

  static Impl& of(EditLine* line) {
    void* data = nullptr;
    el_get(line, EL_CLIENTDATA, &data);
    return *static_cast<Impl*>(data);
  }

  // A key's function changes the draft, which is then shown.
  template <Action (Impl::*Function)(Draft&)>
  void bind(const wchar_t* name, std::initializer_list<const wchar_t*> keys) {
    const auto press = [](EditLine* line, wint_t /*key*/) {
      Impl& editor = of(line);
      Draft draft = editor.draft();
      const Action action = (editor.*Function)(draft);
      editor.put(draft);
      return action;
    };
    el_wset(line_, EL_ADDFN, name, name, +press);
    for (const wchar_t* key : keys) el_wset(line_, EL_BIND, key, name, nullptr);
  }

  void set_prompt() {
    const std::string label = "In [" + std::to_string(engine_.next_number()) + "]:";
    const auto escape = [&](const char* code) { return color_ ? kUnprinted + std::string(code) + kUnprinted : ""; };
    prompt_ = escape("\x1b[32m") + label + escape("\x1b[0m") + ' ';
    if (std::exchange(margin_, label.size() + 1) == label.size() + 1) return;
    HistEventW event;
    history_w(recalled_, &event, H_CLEAR);
    for (const std::string& input : history_.inputs()) remember(input);
  }

  // libedit's own history serves its search.
  void remember(const std::string& input) {
    HistEventW event;
    history_w(recalled_, &event, H_ENTER, with_margins(input).c_str());
  }

  std::wstring with_margins(std::string_view text) const {
    std::wstring wide;
    for (const wchar_t letter : widened(text)) wide.append(1, letter).append(letter == L'\n' ? margin_ : 0, L' ');
    return wide;
  }

  std::string without_margins(std::wstring_view wide) const {
    std::wstring plain;
    std::size_t skipped = margin_;
    for (const wchar_t letter : wide) {
      if (letter == L' ' && skipped++ < margin_) continue;
      plain += letter;
      skipped = letter == L'\n' ? 0 : margin_;
    }
    return narrowed(plain);
  }

  Draft draft() const {
    const LineInfoW& info = *el_wline(line_);
    return {without_margins({info.buffer, info.lastchar}), without_margins({info.buffer, info.cursor}).size()};
  }

  void put(const Draft& draft) {
    const LineInfoW& info = *el_wline(line_);
    const std::wstring wide = with_margins(draft.text);
    if (wide != std::wstring_view(info.buffer, info.lastchar)) {
      el_cursor(line_, static_cast<int>(info.lastchar - info.cursor));
      el_deletestr(line_, static_cast<int>(info.lastchar - info.buffer));
      el_winsertstr(line_, wide.c_str());
    }
    el_cursor(line_, static_cast<int>(std::ssize(with_margins(draft.before())) - (info.cursor - info.buffer)));
  }

  // Runs `step` once the draft has been drawn with the cursor at its end, where printing cannot overwrite it.
  Action at_end(Draft& draft, std::function<Action(Draft&)> step) {
    draft.cursor = draft.text.size();
    second_step_ = std::move(step);
    el_wpush(line_, L"\x1d");
    return CC_REFRESH;
  }

  Action take_second_step(Draft& draft) { return second_step_ ? std::exchange(second_step_, {})(draft) : CC_NORM; }

  Action finish(Draft& draft, const std::string& answer, const char* mark) {
    return at_end(draft, [this, answer, mark](Draft& /*draft*/) {
      answer_ = answer;
      std::cout << mark << '\n' << std::flush;
      return CC_NEWLINE;
    });
  }

  Action cancel(Draft& draft) { return finish(draft, "", "^C"); }

  // A blank line also ends an input that only looks unfinished.
  Action enter(Draft& draft) {
    const Tokens tokens(draft.text);
    const bool insists = tokens.unclosed().empty() && tokens.unfinished() == kNone &&
                         trimmed(draft.text.substr(line_start(draft.text, draft.text.size()))).empty();
    if (!insists && !is_complete(draft.text)) return break_line(draft);
    return finish(draft, draft.text.substr(0, draft.text.find_last_not_of(" \n") + 1), "");
  }

  Action break_line(Draft& draft) {
    draft.replace(draft.cursor, '\n' + std::string(indentation_after(draft.before()), ' '));
    return CC_REFRESH;
  }

  Action close_brace(Draft& draft) {
    const bool starts_line = trimmed(draft.line_so_far()).empty() && Tokens(draft.before()).unfinished() == kNone;
    draft.replace(draft.cursor - (starts_line && draft.line_so_far().ends_with("  ") ? 2 : 0), "}");
    return CC_REFRESH;
  }

  // Pasted text goes in as it is, and waits for Enter.
  Action paste(Draft& draft) {
    constexpr std::wstring_view kEnd = L"\x1b[201~";
    std::wstring pasted;
    for (wchar_t letter = 0, last = 0; !pasted.ends_with(kEnd) && el_wgetc(line_, &letter) == 1; last = letter) {
      if (letter != L'\n' || last != L'\r') pasted += letter == L'\r' ? L'\n' : letter;
    }
    if (pasted.ends_with(kEnd)) pasted.resize(pasted.size() - kEnd.size());
    draft.replace(draft.cursor, narrowed(pasted));
    return CC_REFRESH;
  }

  Action complete(Draft& draft) {
    if (trimmed(draft.line_so_far()).empty()) {
      draft.replace(draft.cursor, "  ");
      return CC_REFRESH;
    }
    const Completions found = engine_.complete(draft.text, draft.cursor);
    if (found.matches.empty()) return CC_ERROR;
    const std::string common = common_start(found.matches);
    if (found.matches.size() == 1 || common.size() > draft.cursor - found.start) {
      draft.replace(found.start, common);
      return CC_REFRESH;
    }
    return at_end(draft, [this, list = in_columns(found.matches), cursor = draft.cursor](Draft& same) {
      std::cout << '\n' << list << std::flush;
      el_set(line_, EL_REFRESH);
      same.cursor = cursor;
      return CC_REFRESH;
    });
  }

  Action erase(Draft& draft) {
    draft.replace(draft.cursor - draft.behind(), "");
    return CC_REFRESH;
  }

  Action erase_ahead(Draft& draft) {
    draft.text.erase(draft.cursor, draft.ahead());
    return CC_REFRESH;
  }

  static Action move(Draft& draft, std::size_t cursor) {
    draft.cursor = cursor;
    return CC_REFRESH;
  }

  Action left(Draft& draft) { return move(draft, draft.cursor - draft.behind()); }
  Action right(Draft& draft) { return move(draft, draft.cursor + draft.ahead()); }
  Action home(Draft& draft) { return move(draft, line_start(draft.text, draft.cursor)); }
  Action end(Draft& draft) { return move(draft, line_end(draft.text, draft.cursor)); }

  // To the same column of the line that holds `offset`.
  static Action move_to_line(Draft& draft, std::size_t offset) {
    const std::size_t start = line_start(draft.text, offset);
    const std::wstring line = widened(draft.text.substr(start, line_end(draft.text, offset) - start));
    return move(draft, start + narrowed(line.substr(0, widened(draft.line_so_far()).size())).size());
  }

  Action up(Draft& draft) {
    const std::size_t start = line_start(draft.text, draft.cursor);
    return start > 0 ? move_to_line(draft, start - 1) : recall(draft, 1);
  }

  Action down(Draft& draft) {
    const std::size_t end = line_end(draft.text, draft.cursor);
    return end < draft.text.size() ? move_to_line(draft, end + 1) : recall(draft, -1);
  }

  // Steps through the inputs that start with what had been typed.
  Action recall(Draft& draft, int step) {
    const std::vector<std::string>& inputs = history_.inputs();
    if (steps_back_ == 0) typed_ = draft.text;
    for (std::ptrdiff_t back = steps_back_ + step; back >= 0 && back <= std::ssize(inputs); back += step) {
      const std::string& input = back == 0 ? typed_ : inputs[inputs.size() - back];
      if (!input.starts_with(typed_) || (back > 0 && input == draft.text)) continue;
      steps_back_ = back;
      draft = {input, input.size()};
      return CC_REFRESH;
    }
    return CC_ERROR;
  }

  Engine& engine_;
  bool color_;
  InputHistory history_;
  EditLine* line_ = nullptr;
  HistoryW* recalled_ = history_winit();
  std::string prompt_;
  std::size_t margin_ = 0;
  // Of the input that is being edited.
  std::optional<std::string> answer_;
  std::function<Action(Draft&)> second_step_;
  std::ptrdiff_t steps_back_ = 0;
  std::string typed_;
};

Editor::Editor(Engine& engine, bool color) : impl_(std::make_unique<Impl>(engine, color)) {}
Editor::~Editor() = default;

std::optional<std::string> Editor::read() { return impl_->read(); }

}  // namespace reel::repl
