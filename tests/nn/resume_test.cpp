// Runs that are cut off, by an exception, SIGKILL, Ctrl-C or a full disk, and go on from their checkpoints.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <random>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;

struct CutOff {};

// A run with state of every kind: dropout, batch norm, shuffling, a schedule, a metric and callbacks.
class Resume : public testing::Test {
 protected:
  struct Outcome {
    TensorDict weights;
    History history;
    std::string log;
  };

  Outcome run(const std::string& name, const std::function<void(Training&)>& after_batch = [](Training&) {}) {
    const std::string path = folder / name;
    manual_seed(std::filesystem::exists(path) ? 99 : 1);  // a resumed run owes nothing to its seed
    Sequential model = every_layer();
    model.compile(make_optimizer(), CrossEntropy(), {Accuracy()});
    const auto unfreeze_later = [](Training& training) {
      if (training.updates == 2 || training.updates == 7)
        static_cast<Sequential&>(training.model)[1].freeze(training.updates == 2);
    };
    FitOptions all = options;
    all.validation_data = {x.narrow(0, 0, 5), y.narrow(0, 0, 5)};
    all.callbacks = {
        Checkpoint(path, {.every = 2}), Scheduler(optim::CosineAnnealingLR({.total_steps = 300, .warmup_steps = 3})),
        EarlyStopping(stopping),        CsvLogger(path + ".csv"),
        AfterEachBatch(unfreeze_later), AfterEachBatch(after_batch)};
    all.resume = path;
    all.verbose = false;
    const auto jitter = [](const data::Sample& sample) { return data::Sample{sample.x + randn({6}), sample.y}; };
    const data::DataLoader loader(
        data::TensorDataset(x, y),
        {.batch_size = options.batch_size, .shuffle = true, .workers = 2, .transform = jitter});
    const History history = uses_loader ? model.fit(loader, all) : model.fit(x, y, all);
    return {model.state_dict(), history, text_of(path + ".csv")};
  }

  static void expect_same(const Outcome& got, const Outcome& want) {
    for (const auto& [name, tensor] : want.weights) EXPECT_TRUE(identical(got.weights.at(name), tensor)) << name;
    EXPECT_TRUE(same_history(got.history, want.history));
    EXPECT_EQ(got.log, want.log);
  }

  // Each try gets a few batches further.
  Outcome run_in_pieces(const std::string& name) {
    for (int tries = 0; tries < 100; ++tries) {
      try {
        return run(name, [left = 3 * options.accumulate](Training& /*training*/) mutable {
          if (--left < 0) throw CutOff();
        });
      } catch (const CutOff&) {  // as planned
      }
    }
    throw ValueError("the run makes no progress");
  }

  int count_temporary_files() const {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(folder.path()))
      count += entry.path().extension() == ".tmp";
    return count;
  }

  const TemporaryFolder folder;
  const Tensor x = randn({18, 2, 6, 6});
  const Tensor y = randint(3, {18});
  FitOptions options{.epochs = 3, .batch_size = 4};
  EarlyStoppingOptions stopping{.patience = 1000};
  optim::Optimizer (*make_optimizer)() = []() -> optim::Optimizer { return optim::AdamW({.lr = 0.01}); };
  bool uses_loader = false;
};

TEST_F(Resume, GivesTheBitsOfAnUnbrokenRun) {
  expect_same(run_in_pieces("a"), run("b"));
  expect_same(run("a"), run("b"));  // both are over

  options.accumulate = 2;
  options.mixed_precision = float16;
  expect_same(run_in_pieces("c"), run("d"));

  options = {.epochs = 2, .batch_size = 4};
  using Make = optim::Optimizer (*)();
  for (const Make make : std::initializer_list<Make>{
           []() -> optim::Optimizer { return optim::SGD({.lr = 0.1, .momentum = 0.9}); },
           []() -> optim::Optimizer { return optim::RMSprop({.momentum = 0.5, .centered = true}); },
           []() -> optim::Optimizer { return optim::Adagrad(); }, []() -> optim::Optimizer { return optim::Muon(); },
           []() -> optim::Optimizer { return optim::LBFGS({.lr = 0.1, .max_iter = 2}); }}) {
    make_optimizer = make;
    const std::string name = make().name();
    SCOPED_TRACE(name);
    expect_same(run_in_pieces(name), run(name + " unbroken"));
  }
}

TEST_F(Resume, KeepsAnEarlyStopAndItsBestWeights) {
  options.epochs = 50;
  stopping = {.min_delta = 100, .patience = 2, .restore_best_weights = true};
  const Outcome want = run("unbroken");
  EXPECT_EQ(want.history.epochs(), 3);
  expect_same(run_in_pieces("broken"), want);
  expect_same(run("broken"), want);
  options.epochs = 51;
  EXPECT_EQ(run("broken").history.epochs(), 4);
}

TEST_F(Resume, SurvivesFiftyKills) {
  constexpr int kKills = 50;
  constexpr int kMostUpdatesInALife = 6;
  uses_loader = true;
  options.epochs = kKills * kMostUpdatesInALife / 5 + 1;
  const Outcome want = run("unbroken");
  const auto file_size = std::filesystem::file_size(folder / "unbroken");

  std::mt19937 random(7);
  for (int life = 0; life < kKills; ++life) {
    // A third die within a save, at a random byte. The others are killed a random time after a random update.
    const bool dies_saving = life % 3 == 2;
    const auto fatal_size = static_cast<rlim_t>(file_size / 8 + random() % (file_size / 2));
    const int updates_first = static_cast<int>(random() % 5) + (dies_saving ? 1 : 0);
    int channel[2];
    ASSERT_EQ(pipe(channel), 0);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(100);  // in case the test itself is ended
      int updates = 0;
      const auto report = [&] {
        if (updates == updates_first && dies_saving) {
          std::signal(SIGXFSZ, [](int) { raise(SIGKILL); });
          const rlimit limit{fatal_size, fatal_size};
          setrlimit(RLIMIT_FSIZE, &limit);
        } else if (updates == updates_first && write(channel[1], "!", 1) != 1) {
          _exit(1);
        }
        while (updates == kMostUpdatesInALife && !dies_saving) pause();
        ++updates;
      };
      try {
        report();
        run("killed", [&](Training& /*training*/) { report(); });
      } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
      }
      _exit(1);
    }
    close(channel[1]);
    if (char byte = 0; read(channel[0], &byte, 1) == 1) {
      usleep(random() % 3000);
      kill(child, SIGKILL);
    }
    close(channel[0]);
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "life " << life << " ended with " << status;
  }
  EXPECT_GE(count_temporary_files(), kKills / 3);
  RecordProperty("kills_within_a_save", count_temporary_files());
  EXPECT_GT(io::load_safetensors(folder / "killed").at(".fit.updates").item<int>(), kKills / 2);
  expect_same(run("killed"), want);
}

TEST_F(Resume, AFullDiskLeavesTheEarlierCheckpointWhole) {
  // A limit on the size of files stands in for the disk.
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  std::string earlier;
  const auto fill_the_disk = [&](Training& training) {
    if (training.updates != 7) return;
    earlier = text_of(folder / "run");
    const rlimit tight = {earlier.size() / 2, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
  };
  const auto failed = throws<IOError>([&] { run("run", fill_the_disk); }, {folder / "run"});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(failed);
  EXPECT_TRUE(text_of(folder / "run") == earlier);
  EXPECT_EQ(count_temporary_files(), 0);
  expect_same(run("run"), run("unbroken"));
}

volatile std::sig_atomic_t own_interrupts = 0;
void count_interrupt(int /*signal*/) { own_interrupts = own_interrupts + 1; }

auto interrupt_handler() {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  return action.sa_handler;
}

TEST_F(Resume, CtrlCFinishesTheUpdateSavesAndLeavesTheHandlerAsItWas) {
  const auto usual = std::signal(SIGINT, count_interrupt);
  own_interrupts = 0;
  options.accumulate = 2;
  const auto press = [](std::int64_t batch, int times) {
    return [=](Training& training) {
      for (int i = 0; i < times && training.epoch == 1 && training.batch == batch; ++i) raise(SIGINT);
    };
  };
  const Outcome want = run("unbroken");
  EXPECT_FALSE(want.history.interrupted());
  for (const auto& [batch, updates] : {std::pair{2, 5}, std::pair{4, 6}}) {
    const std::string name = std::to_string(batch);
    EXPECT_TRUE(run(name, press(batch, 1)).history.interrupted());
    EXPECT_EQ(io::load_safetensors(folder / name).at(".fit.updates").item<int>(), updates);
    expect_same(run(name), want);
  }
  EXPECT_EQ(own_interrupts, 0);
  run("twice", press(0, 2));
  EXPECT_EQ(own_interrupts, 1);
  EXPECT_THROW(run("thrown", [](Training&) { throw CutOff(); }), CutOff);
  EXPECT_EQ(interrupt_handler(), &count_interrupt);

  Dense unsaved(1);
  unsaved.compile(optim::SGD(), MeanSquaredError());
  unsaved.fit(ones({1, 1}), ones({1, 1}), {.epochs = 2, .callbacks = {AfterEachBatch(press(0, 1))}, .verbose = false});
  EXPECT_EQ(own_interrupts, 2);
  std::signal(SIGINT, SIG_IGN);
  EXPECT_FALSE(run("ignored", press(0, 1)).history.interrupted());
  EXPECT_EQ(std::signal(SIGINT, usual), SIG_IGN);
}

TEST_F(Resume, RefusesAnotherRunsCheckpoint) {
  const auto cut_off = [](Training& training) {
    if (training.updates == 3) throw CutOff();
  };
  EXPECT_THROW(run("run", cut_off), CutOff);
  const auto refused = [&](Sequential model, const optim::Optimizer& optimizer, FitOptions changed,
                           const std::vector<std::string>& words) {
    model.build(x.shape());
    const TensorDict before = copy_of_state(model);
    model.compile(optimizer, CrossEntropy(), {Accuracy()});
    if (changed.resume.empty()) changed.resume = folder / "run";
    EXPECT_TRUE(throws([&] { model.fit(x, y, changed); }, words));
    EXPECT_TRUE(has_state(model, before));
  };
  refused({Flatten(), Dense(3)}, optim::AdamW(), {}, {"do not fit", folder / "run"});
  refused(every_layer(), optim::SGD(), {}, {"'AdamW'", "'SGD'"});
  refused(every_layer(), optim::AdamW(), {}, {"batch_size = 4", "32"});
  refused(every_layer(), optim::AdamW(), {.batch_size = 4}, {"logged", "'val_loss'"});
  refused(every_layer(), optim::AdamW(),
          {.batch_size = 4, .validation_data = {x, y}, .callbacks = {Scheduler(optim::CosineAnnealingLR({9}))}},
          {"total_steps", "300"});
  refused(every_layer(), optim::AdamW(), {.resume = folder / "typo"}, {"typo"});
}

}  // namespace
}  // namespace reel::test
