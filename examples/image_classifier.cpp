// Trains a small convolutional network on a folder of pictures, with a subfolder for each class.
#include <reel/reel.h>

#include <iomanip>
#include <iostream>
#include <string>

#include "arguments.h"

using namespace reel;

namespace {

constexpr std::int64_t kSide = 32;

nn::Sequential convnet(std::int64_t classes) {
  nn::Sequential model{nn::Standardize(full({3}, 0.5), full({3}, 0.25))};
  for (const int filters : {16, 32, 64}) {
    model.add(nn::Conv2D(filters, 3, {.padding = 1}));
    model.add(nn::ReLU());
    model.add(nn::MaxPool2D(2));
  }
  model.add(nn::Flatten());
  model.add(nn::Dropout(0.25));
  model.add(nn::Dense(classes));
  model.build({1, 3, kSide, kSide});
  return model;
}

data::Sample augment(const data::Sample& sample) {
  return {data::random_flip(data::random_crop(sample.x, kSide, 2)), sample.y};
}

std::string classes_path(const std::string& model_path) { return model_path + ".classes.csv"; }

void train_on_folder(const example::Arguments& arguments) {
  const std::string path = arguments.output.empty() ? "pictures.safetensors" : arguments.output;
  const data::ImageFolder pictures(arguments.data, {.size = kSide});
  if (pictures.classes().size() < 2) throw ValueError("'" + arguments.data + "' has only one class");
  const auto [train, test] = data::stratified_positions(pictures.labels());
  std::cout << train.numel() << " pictures to train on and " << test.numel() << " to test, in "
            << pictures.classes().size() << " classes\n";

  nn::Sequential model = convnet(pictures.classes().size());
  model.to(arguments.device);
  model.compile(optim::Adam({.lr = 2e-3}), nn::CrossEntropy(), {nn::Accuracy()});
  model.fit(data::DataLoader(data::Subset(pictures, train),
                             {.shuffle = true, .workers = num_threads(), .transform = augment}),
            {.epochs = arguments.epochs});

  io::Table classes;
  classes.set("class", pictures.classes().names());
  io::save_csv(classes_path(path), classes);
  model.save(path);
  const double accuracy =
      model.evaluate(data::DataLoader(data::Subset(pictures, test), {.workers = num_threads()}))["accuracy"];
  std::cout << "\nTest accuracy: " << std::fixed << std::setprecision(2) << 100 * accuracy << "%\nSaved the model to "
            << path << '\n';
}

void label_picture(const example::Arguments& arguments, const std::string& model_path) {
  nn::Sequential model = nn::Sequential::load(model_path);
  model.to(arguments.device);
  const data::Categories classes(io::load_csv(classes_path(model_path), {.header = true}).text("class"));
  const Tensor picture = data::load_picture(arguments.data, {.size = kSide});
  const auto [probability, code] = max(softmax(model.predict(picture.unsqueeze(0)), 1), 1);
  std::cout << classes.decode(code)[0] << ", with probability " << std::setprecision(2) << probability.item<double>()
            << '\n';
}

void classify(const example::Arguments& arguments) {
  const std::vector<std::string>& model = arguments.own.at("--model");
  if (arguments.data.empty()) throw ValueError("give --data; --help says more");
  if (model.empty()) {
    train_on_folder(arguments);
  } else {
    label_picture(arguments, model.back());
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(
      argc, argv,
      {.name = "image_classifier",
       .summary = "Trains a classifier on PNG and JPEG files, or names one picture with it:\n"
                  "  image_classifier --data pets    (which holds pets/cat/1.jpg, pets/dog/1.jpg, ...)\n"
                  "  image_classifier --data new.jpg --model pictures.safetensors",
       .epochs = 15,
       .data_help = "a folder with a subfolder for each class; with --model, a picture",
       .output_help = "where to save the model (default: pictures.safetensors)",
       .data_value = "PATH",
       .own = {{"--model", "FILE", "a saved model to predict with"}}},
      classify);
}
