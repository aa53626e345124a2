#include <reel/io/internal/csv_sample.h>

#include <reel/core/internal/log.h>
#include <reel/io/internal/csv_cell.h>

#include <algorithm>
#include <map>
#include <optional>

namespace reel::io {
namespace {

using Row = CsvSample::Row;

// In the order that settles a tie, as a tab is seldom part of the text.
constexpr std::string_view kDelimiters = "\t;|,";

// How well a delimiter explains a sample. Comments are left out.
struct Fit {
  explicit Fit(const CsvSample& sample) {
    for (const Row& row : sample.rows) {
      if (row.is_comment()) continue;
      const bool matches = row.cells.size() == sample.width;
      if (row.cells.size() == 1) ++(matching == 0 ? titles : unsplit);
      if (!matches && matching > 0) ++ragged;
      if (matches) add(row);
    }
    // One row that splits, below others that do not, is more likely a name with a comma in it.
    const bool is_supported = titles == 0 || matching > 1 || words == 0 || first_is_apart;
    plausible = sample.width > 1 && 2 * unsplit <= matching + ragged && is_supported;
  }

  void add(const Row& row) {
    if (row.after_gap && matching <= 2) has_loose_comma = false;  // that was in a title
    bool leftover = false;
    for (const Cell& cell : row.cells) {
      const CellKind kind = kind_of(cell);
      numbers += kind == CellKind::number ? 1 : 0;
      words += kind == CellKind::word ? 1 : 0;
      quoted += cell.quoted ? 1 : 0;
      if (cell.quoted || (kind != CellKind::word && !cell.text.ends_with(','))) continue;
      leftover |= cell.text.starts_with('"') || cell.text.find_first_of(kDelimiters) != std::string::npos;
      has_loose_comma |= cell.text.find(',') != std::string::npos;
    }
    if (++matching == 1) {
      first_is_mixed = words > 0 && numbers == 1;
      first_is_apart = row.after_gap;
    }
    clean += leftover ? 0 : 1;
  }

  auto rank() const { return std::tuple(clean, matching, -words); }

  int matching = 0;  // rows of the usual width
  int clean = 0;     // of those, the ones with no other delimiter left in a bare word
  int titles = 0;    // rows of one cell above them
  int ragged = 0;    // rows of another width among them
  int unsplit = 0;   // of those, the ones of one cell
  int numbers = 0;   // cells of the matching rows
  int words = 0;
  int quoted = 0;
  bool has_loose_comma = false;  // outside numbers and quotes
  bool first_is_mixed = false;   // like "12 Main Street"
  bool first_is_apart = false;
  bool plausible = false;
};

// Runs of spaces align columns. Single spaces can leave a cell empty, and are chosen only if that explains more.
CsvSample split_by_spaces(Place start, std::span<const std::int64_t> skipped) {
  CsvSample runs(start, {' ', true}, skipped);
  if (Fit(runs).ragged == 0) return runs;
  CsvSample singles(start, {' ', false}, skipped);
  return Fit(singles).ragged == 0 && Fit(singles).matching > Fit(runs).matching ? singles : runs;
}

// Spaces also occur in text, so they need numbers or quotes to show that they part columns.
bool is_spaced_table(const Fit& fit) {
  return fit.plausible && 2 * fit.clean > fit.matching && 2 * (fit.numbers + fit.quoted) >= fit.matching &&
         !(fit.titles > 0 && fit.first_is_mixed);
}

// A name right above numbers such as 1,5.
bool is_column_of_decimals(const CsvSample& whole_lines) {
  const std::vector<Row>& rows = whole_lines.rows;
  const auto is_value = [](const Row& row) {
    return kind_of(row.cells[0]) == CellKind::missing || read_number(row.cells[0].text, ',').has_value();
  };
  const auto first = std::ranges::find_if(rows, is_value);
  if (first == rows.begin() || first == rows.end() || first->after_gap) return false;
  // A comma in the name, or in a line that joins it from above, is a delimiter.
  for (auto row = first; row != rows.begin() && !row->after_gap;) {
    --row;
    if (!row->is_comment() && !row->cells[0].quoted && row->source.find(',') != std::string::npos) return false;
  }
  return !first[-1].is_comment() && kind_of(first[-1].cells[0]) == CellKind::word &&
         std::all_of(first, rows.end(), is_value);
}

}  // namespace

CellKind kind_of(const Cell& cell) {
  if (is_missing_among_numbers(cell.text)) return CellKind::missing;
  return is_number(cell.text) || read_formatted(cell.text) ? CellKind::number : CellKind::word;
}

CsvSample::CsvSample(Place start, Dialect split_by, std::span<const std::int64_t> skipped) : dialect(split_by) {
  constexpr std::size_t kLeastRows = 8;
  constexpr std::size_t kMostRows = 1000;
  constexpr std::size_t kMostWithComments = 100'000;
  constexpr std::size_t kMostBytes = 1 << 17;
  Records records(start, dialect, skipped);
  std::map<std::size_t, std::size_t> rows_by_width;
  std::size_t counted = 0;
  std::size_t bytes = 0;
  Row row;
  while (counted < kMostRows && (counted < kLeastRows || bytes < kMostBytes) && rows.size() < kMostWithComments &&
         records.next(row)) {
    if (row.is_empty()) {
      row.after_gap = true;
      continue;
    }
    if (!row.is_comment()) {
      ++counted;
      bytes += row.source.size();
      ++rows_by_width[row.cells.size()];
      if (width == 1) width = row.cells.size();
    }
    rows.push_back(row);
    row.after_gap = false;
  }
  fault = records.fault();
  too_wide = row.cells.size() >= kMaxColumns && !fault.empty();

  // Cells are counted, not rows, so that a few lines of notes do not outweigh a short table.
  std::size_t most_cells = 0;
  for (const auto& [cells, count] : rows_by_width) {
    if (cells < 2 || count < 2 || cells * count <= most_cells) continue;
    most_cells = cells * count;
    width = cells;
  }
}

CsvSample sample_csv(const InputFile& file, Place start, char delimiter, std::span<const std::int64_t> skipped) {
  if (delimiter == ' ') return split_by_spaces(start, skipped);
  if (delimiter != 0) return {start, {delimiter}, skipped};

  std::optional<CsvSample> best;
  std::optional<Fit> best_fit;
  char rival = 0;
  for (const char candidate : kDelimiters) {
    CsvSample sample(start, {candidate}, skipped);
    if (sample.too_wide) file.reject(sample.fault);
    const Fit fit(sample);
    if (!fit.plausible) continue;
    if (best && fit.rank() == best_fit->rank() && best->dialect.delimiter != '\t') rival = candidate;
    if (best && fit.rank() <= best_fit->rank()) continue;
    best = std::move(sample);
    best_fit = fit;
    rival = 0;
  }
  const bool has_commas = best && best->dialect.delimiter == ',';
  if (!best || has_commas || best_fit->clean == 0) {
    CsvSample spaced = split_by_spaces(start, skipped);
    const Fit fit(spaced);
    // Another delimiter gives way only where it is always inside quotes or numbers, as in "1,5 2,5".
    const bool explains_all = !best || (best_fit->clean == 0 && fit.clean == fit.matching) ||
                              (has_commas && !fit.has_loose_comma && fit.matching + 1 >= best_fit->matching);
    if (is_spaced_table(fit) && explains_all) return spaced;
  }
  if (rival != 0) {
    file.reject("line ", best->rows.back().start.line, " and those above it split as well at '", std::string(1, rival),
                "' as at '", std::string(1, best->dialect.delimiter), "'; choose with the option delimiter");
  }
  if (best && !has_commas) return *best;

  CsvSample whole_lines(start, {}, skipped);
  if (!best) return whole_lines;
  // Quoted cells that span lines leave fewer rows than lines, and settle it.
  if (whole_lines.rows.size() > best->rows.size() || !is_column_of_decimals(whole_lines)) return *best;
  if (best_fit->ragged == 0) {
    logging::warn(message("'", file.path(), "' is read as one column with decimal commas (option delimiter)"));
  }
  return whole_lines;
}

}  // namespace reel::io
