// Trains a new head for a pretrained ResNet-18, on a folder of pictures with a subfolder for each class.
#include <reel/reel.h>

#include <iomanip>
#include <iostream>

#include "../arguments.h"
#include "resnet.h"

using namespace reel;

namespace {

constexpr std::int64_t kSide = 224;

Tensor as_in_imagenet(const Tensor& pictures) {
  return data::normalize_image(pictures, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
}

// The pretrained layers learn nothing, so each picture passes through them only once.
Tensor features_of(nn::Layer& body, const data::ImageFolder& pictures) {
  const auto prepare = [](const data::Sample& sample) -> data::Sample { return {as_in_imagenet(sample.x), sample.y}; };
  return body.predict(data::DataLoader(pictures, {.batch_size = 16, .workers = num_threads(), .transform = prepare}));
}

// From pictures as `data::load_picture` gives them to probabilities, so that a server has nothing to get wrong.
graph::Graph graph_to_serve(nn::Sequential model) {
  nn::Sequential whole;
  whole.add("normalize", nn::Lambda(as_in_imagenet));
  whole.add("resnet", std::move(model));
  whole.add("softmax", nn::Softmax());
  return nn::trace(whole, {{"pictures", {Dim("batch"), 3, kSide, kSide}}});
}

void finetune(const example::Arguments& arguments) {
  const std::vector<std::string>& folder = arguments.own.at("--model");
  if (folder.empty() || arguments.data.empty()) throw ValueError("give --model and --data; --help says more");
  const std::string path = arguments.output.empty() ? "finetuned.safetensors" : arguments.output;
  const data::ImageFolder pictures(arguments.data, {.size = kSide});
  if (pictures.classes().size() < 2) throw ValueError("'" + arguments.data + "' has only one class");

  TensorDict pretrained;
  for (const auto& [name, weight] : io::load_safetensors(folder.back() + "/model.safetensors")) {
    if (!name.starts_with("fc.")) pretrained.set(name, weight);
  }
  nn::Sequential model = example::resnet18_features();
  model.load_state_dict(pretrained);
  model.to(arguments.device);

  std::cout << "Reading " << pictures.size() << " pictures in " << pictures.classes().size() << " classes" << '\n';
  const Tensor features = features_of(model, pictures);
  const Tensor labels = pictures.labels();
  const auto [train, test] = data::stratified_positions(labels);
  nn::Dense& head = model.add("fc", nn::Dense(pictures.classes().size()));
  head.to(arguments.device);
  head.compile(optim::Adam({.lr = 3e-3}), nn::CrossEntropy(), {nn::Accuracy()});
  head.fit(features[train], labels[train], {.epochs = arguments.epochs});

  io::Table classes;
  classes.set("class", pictures.classes().names());
  io::save_csv(path + ".classes.csv", classes);
  model.save_weights(path);
  std::cout << "\nTest accuracy: " << std::fixed << std::setprecision(2)
            << 100 * head.evaluate(features[test], labels[test])["accuracy"] << "%\n";
  io::save_graph(path + ".graph", graph_to_serve(std::move(model)));
  std::cout << "Saved the weights to " << path << ", and beside it the .graph and the .classes.csv for serving\n";
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "finetune",
                       .summary = "Trains a new head for a pretrained ResNet-18 on PNG and JPEG files:\n"
                                  "  finetune --model resnet18.a1_in1k --data pets    (pets/cat/1.jpg, ...)",
                       .epochs = 30,
                       .data_help = "a folder with a subfolder for each class",
                       .output_help = "where to save the weights (default: finetuned.safetensors)",
                       .own = {{"--model", "DIR", "holds the pretrained model.safetensors"}}},
                      finetune);
}
