#include <reel/nn/options.h>

#include <memory>
#include <utility>

namespace reel::nn {

ValidationData::ValidationData() = default;
ValidationData::ValidationData(Tensors inputs, Tensors targets, Tensor sample_weight)
    : samples{std::move(inputs), std::move(targets), std::move(sample_weight)} {}
ValidationData::ValidationData(const data::Samples& part) : samples{part.x, part.y} {}
ValidationData::ValidationData(const data::DataLoader& batches) : loader(std::make_shared<data::DataLoader>(batches)) {}
ValidationData::ValidationData(const ValidationData& other) = default;
ValidationData& ValidationData::operator=(const ValidationData& other) = default;
ValidationData::~ValidationData() = default;

LoadReport::LoadReport() = default;
LoadReport::LoadReport(const LoadReport& other) = default;
LoadReport& LoadReport::operator=(const LoadReport& other) = default;
LoadReport::~LoadReport() = default;

}  // namespace reel::nn
