// Learns to predict one column of any CSV file from the others, and labels new files with the saved model.
#include <reel/reel.h>

#include <algorithm>
#include <cctype>
#include <iomanip>
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include "arguments.h"

using namespace reel;

namespace {

// Every cell as it is spelled, so that a label may be "None" and a postal code keeps its zeros.
io::Table load_as_text(const std::string& path, const io::Table& table) {
  return io::load_csv(path, {.text_columns = table.columns(), .usual_missing = false});
}

// pandas and R write the rows' numbers as a first column with no name. In a sorted file they would give the class away.
bool has_index(const io::Table& table) {
  const std::vector<std::string> names = table.columns();
  return names.size() > 1 && names[0] == "0" && names[1] != "1";
}

void train_on_table(const example::Arguments& arguments, const std::string& target) {
  const std::string path = arguments.output.empty() ? "table.safetensors" : arguments.output;
  std::vector<std::string> text = arguments.own.at("--text");
  text.push_back(target);
  io::Table all = io::load_csv(arguments.data, {.text_columns = text});
  std::vector<std::string> labels = load_as_text(arguments.data, all).text(target);
  std::vector<bool> has_label;
  has_label.reserve(labels.size());
  for (const std::string& label : labels)
    has_label.push_back(!std::set<std::string>{"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "?"}.contains(label));
  const std::string name = all.select({target}).columns()[0];
  all.set(name, labels);
  std::vector<std::string> ignored = arguments.own.at("--ignore");
  if (has_index(all) && name != "0") {
    std::cout << "Leaving out the first column, which has no name\n";
    ignored.emplace_back("0");
  }
  all = all.drop(ignored);
  const auto [train, test] = data::stratified_split(all.take(tensor(has_label)), target);

  // The encoder sees only the training rows, so that nothing of the test rows leaks into the model.
  const data::TableEncoder encoder(train, {.target = target});
  const std::int64_t classes = encoder.classes().size();
  if (classes < 2 || (classes > 20 && classes > train.rows() / 2)) {
    throw ValueError("'" + target + "' does not hold classes: the number of different values is " +
                     std::to_string(classes));
  }
  std::cout << train.rows() << " rows to train on, " << test.rows() << " to test and "
            << all.rows() - train.rows() - test.rows() << " with no label; " << encoder.features().size()
            << " features and " << classes << " classes\n";

  nn::Sequential model{nn::TableInput(encoder), nn::Dense(64), nn::ReLU(), nn::Dropout(0.1), nn::Dense(classes)};
  model.to(arguments.device);
  model.build({1, encoder.features().size()});
  model.compile(optim::Adam({.lr = 3e-3}), nn::CrossEntropy(), {nn::Accuracy()});
  model.fit(encoder.inputs(train), encoder.targets(train), {.epochs = arguments.epochs});

  const double accuracy = model.evaluate(encoder.inputs(test), encoder.targets(test))["accuracy"];
  model.save(path);
  std::cout << "\nTest accuracy: " << std::fixed << std::setprecision(2) << 100 * accuracy << "%\nSaved the model to "
            << path << '\n';
}

// The model brings its columns, categories and figures with it.
void label_table(const example::Arguments& arguments, const std::string& model_path) {
  const std::string path = arguments.output.empty() ? "predictions.csv" : arguments.output;
  nn::Sequential model = nn::Sequential::load(model_path);
  model.to(arguments.device);
  const data::TableEncoder encoder = nn::table_encoder(model);

  io::Table table = io::load_csv(arguments.data, encoder.csv_options());
  const auto [probability, code] = max(softmax(model.predict(encoder.inputs(table)), 1), 1);
  const io::Table spelled = load_as_text(arguments.data, table);
  for (const std::string& name : table.columns()) {
    const std::vector<std::string> cells = spelled.text(name);
    const auto is_code = [](const std::string& cell) {
      return cell.size() > 1 && (cell[0] == '+' || (cell[0] == '0' && std::isdigit(cell[1] & 0xFF) != 0));
    };
    if (std::ranges::any_of(cells, is_code) || !table.is_numeric(name)) table.set(name, cells);
  }
  table.set("predicted " + encoder.target(), encoder.classes().decode(code));
  table.set("probability of predicted " + encoder.target(), probability);
  io::save_csv(path, table);
  std::cout << table << "\nSaved the predictions to " << path << '\n';
}

void classify(const example::Arguments& arguments) {
  const std::vector<std::string>& target = arguments.own.at("--target");
  const std::vector<std::string>& model = arguments.own.at("--model");
  if (arguments.data.empty() || target.size() + model.size() != 1) {
    throw ValueError("give --data, and either --target to train or --model to predict; --help says more");
  }
  if (target.empty()) {
    label_table(arguments, model[0]);
  } else {
    train_on_table(arguments, target[0]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "csv_classifier",
                       .summary = "Trains a classifier on a table, or labels a table with one that it has trained:\n"
                                  "  csv_classifier --data penguins.csv --target species\n"
                                  "  csv_classifier --data new.csv --model table.safetensors",
                       .epochs = 40,
                       .data_help = "a CSV or TSV file",
                       .output_help = "where to save (default: table.safetensors, or predictions.csv)",
                       .data_value = "FILE",
                       .own = {{"--target", "NAME", "the column to learn"},
                               {"--ignore", "NAME", "a column to leave out, such as a row number; may be repeated"},
                               {"--text", "NAME", "a column whose numbers are only names; may be repeated"},
                               {"--model", "FILE", "a saved model to predict with"}}},
                      classify);
}
