#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "engine/database.h"
#include "engine/fixture.h"
#include "engine/sqlite.h"
#include "runtime/file.h"

namespace ricci {
namespace {

namespace fs = std::filesystem;

double value_of(const std::string& source, DType type = DType::float32) {
  HostTensor input({2}, {1, 2}, type);
  HostTensor total({}, {}, type);
  define(source)["f"]({input.view()}, {total.view()});
  return total[0];
}

bool multiplies() {
  HostTensor square({2, 2}, {1, 2, 3, 4});
  common_defs()["mm"]({square.view(), square.view()}, {square.view()});
  return square.values() == Numbers{7, 10, 15, 22};
}

/// Stands in for the C compiler, and counts its runs.
class CountingCompiler {
 public:
  explicit CountingCompiler(Sandbox& sandbox) : path_(sandbox / "cc") {
    write_file(path_, "#!/bin/sh\nprintf . >> \"$0.runs\"\nexec cc \"$@\"\n");
    write_file(path_.string() + ".runs", "");
    fs::permissions(path_, fs::perms::owner_all);
    sandbox.set("CC", path_);
  }
  [[nodiscard]] std::size_t runs() const { return fs::file_size(path_.string() + ".runs"); }

 private:
  fs::path path_;
};

TEST(DiskCache, TellsProgramsApartAndSparesTheCompiler) {
  Sandbox sandbox;
  const CountingCompiler compiler(sandbox);
  const auto all_are_right = [] {
    const std::string doubled = "def f<T>(T(N) A) -> (S) { S() +=! A(i) * 2 }";
    return value_of(doubled) == 6 && value_of("def f<T>(T(N) A) -> (S) { S() +=! A(i) * 3 }") == 9 &&
           value_of(doubled, DType::float16) == 6 && value_of(doubled, DType::bfloat16) == 6;
  };
  EXPECT_TRUE(has_passed(start_child(all_are_right)));
  const std::size_t cold_runs = compiler.runs();
  EXPECT_GE(cold_runs, 4);
  EXPECT_TRUE(all_are_right());
  EXPECT_EQ(compiler.runs(), cold_runs);
}

TEST(DiskCache, IsRebuiltWhereDamaged) {
  const Sandbox sandbox;
  ASSERT_TRUE(multiplies());
  for (const fs::path& entry : sandbox.cached_files()) {
    const std::uintmax_t size = fs::file_size(entry);
    fs::resize_file(entry, size / 2);
    EXPECT_TRUE(multiplies());
    EXPECT_EQ(fs::file_size(entry), size);
  }
}

TEST(DiskCache, MayBeReadOnly) {
  const Sandbox sandbox;
  fs::create_directory(sandbox.cache());
  fs::permissions(sandbox.cache(), fs::perms::owner_read | fs::perms::owner_exec);
  EXPECT_TRUE(multiplies());
}

TEST(Forking, AChildComputesAfterItsParentHasUsedThePool) {
  const Sandbox sandbox;
  const Function sum = common_defs()["sum"];
  HostTensor ones({1 << 20}, Numbers(1 << 20, 1));
  const auto sums = [&] {
    HostTensor total({});
    sum({ones.view()}, {total.view()});
    return total[0] == 1 << 20;
  };
  EXPECT_TRUE(sums());
  EXPECT_TRUE(has_passed(start_child(sums)));
}

StoredResult result(const std::string& program, double seconds = 1, const std::string& choice = "first") {
  return {{"it's", "float(4)", "cpu", choice, seconds}, program};
}

TEST(Stores, ServeSixteenProcessesWhileOneIsKilled) {
  const Sandbox sandbox;
  const pid_t victim = start_child([] {
    for (int count = 0; count < 100'000; ++count) store_result(result("victim", count, std::string(100'000, 'x')));
    return true;
  });
  std::vector<pid_t> survivors;
  for (int child = 0; child < 15; ++child) {
    survivors.push_back(start_child([&] {
      for (int count = 0; count < 3; ++count) store_result(result(fmt::format("{} {}", child, count)));
      return multiplies();
    }));
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  kill(victim, SIGKILL);
  EXPECT_FALSE(has_passed(victim));
  for (const pid_t child : survivors) EXPECT_TRUE(has_passed(child));
  EXPECT_EQ(tuning_records().size() - find_results("victim").size(), 45);
}

TEST(Stores, LoseNothingOnAFullDisk) {
  const Sandbox sandbox;
  store_result(result("kept"));
  EXPECT_TRUE(has_passed(start_child([] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{100'000, 100'000};
    setrlimit(RLIMIT_FSIZE, &limit);
    store_result(result("kept", 0.5, std::string(1'000'000, 'x')));
    return multiplies();
  })));
  EXPECT_EQ(find_results("kept").at(0).choice, "first");
}

TEST(Database, ExportsMergesAndPrunes) {
  Sandbox sandbox;
  store_result(result("a", 2));
  store_result(result("b", 2));
  EXPECT_EQ(export_tuning(sandbox / "shipped.db"), 2);

  sandbox.set("RICCI_CACHE_DIR", sandbox / "other");
  store_result(result("a", 1, "faster"));
  store_result(result("b", 3, "slower"));
  EXPECT_EQ(merge_tuning(sandbox / "shipped.db"), 1);
  EXPECT_EQ(find_results("a").at(0).choice, "faster");
  EXPECT_EQ(find_results("b").at(0).choice, "first");
  EXPECT_THAT(report_of([&] { merge_tuning(sandbox / "missing.db"); }), HasSubstr("missing.db"));

  EXPECT_EQ(prune_tuning(1), 0);
  EXPECT_EQ(prune_tuning(0, "another"), 0);
  EXPECT_EQ(prune_tuning(0, "it's"), 2);
  EXPECT_TRUE(tuning_records().empty());
}

// Users keep such files, so these must never be regenerated.
TEST(Format1, ADatabaseAndAScheduleStillOpen) {
  const Sandbox sandbox;
  const fs::path folder = fs::path(RICCI_TESTS) / "engine" / "format_1";
  EXPECT_EQ(merge_tuning(folder / "tuning.sqlite"), 1);
  HostTensor ones({300, 200}, Numbers(300 * 200, 1));
  for (const std::string& schedule : {std::string(), read_file(folder / "rows.schedule")}) {
    const Executor rows = common_defs()["rows"].compile({ones.view()}, {}, {schedule, "cuda:sm_90"});
    EXPECT_EQ(rows.kernels().at(0).grid, 100);
    EXPECT_EQ(rows.kernels().at(0).block, 96);
    HostTensor sums({300});
    rows.simulate({ones.view()}, {sums.view()});
    EXPECT_THAT(sums.values(), Each(200));
  }
}

TEST(Database, NeverOverwritesWhatItCannotRead) {
  const Sandbox sandbox;
  const fs::path file = sandbox.cache() / "tuning.sqlite";
  const auto expect_untouched = [&](const std::string& reason) {
    const std::string before = read_file(file);
    store_result(result("new"));
    EXPECT_TRUE(find_results("new").empty());
    EXPECT_THAT(report_of([] { prune_tuning(0); }), HasSubstr(reason));
    EXPECT_THAT(report_of([&] { export_tuning(file); }), HasSubstr(reason));
    EXPECT_TRUE(multiplies());
    EXPECT_EQ(read_file(file), before);
  };
  store_result(result("old"));
  Sqlite(file, false).query("PRAGMA user_version = 2");
  expect_untouched("it has format 2");
  Sqlite(file, false).query("PRAGMA application_id = 0");
  expect_untouched("not a tuning database");
  write_file(file, std::string(5000, '?'));
  expect_untouched("not a database");
}

}  // namespace
}  // namespace ricci
