#include <gmock/gmock.h>

#include <filesystem>
#include <string>

#include "ricci/environment.h"
#include "runtime/binary_cache.h"
#include "runtime/file.h"
#include "support/errors.h"
#include "support/sandbox.h"

namespace ricci {
namespace {

namespace fs = std::filesystem;
using Parts = std::vector<std::string>;

TEST(BinaryCache, GivesBackAnyBytesUnderTheirOwnKey) {
  const Sandbox sandbox;
  const Parts parts{std::string("a\0b", 3), "", "\xff"};
  store_cached("key", parts);
  EXPECT_EQ(load_cached("key"), parts);
  EXPECT_EQ(load_cached("kez"), std::nullopt);
  clear_binary_cache();
  EXPECT_EQ(load_cached("key"), std::nullopt);
}

TEST(BinaryCache, AnyDamageIsAMiss) {
  const Sandbox sandbox;
  store_cached("sm_90 13.0", Parts{"code"});
  const fs::path entry = sandbox.cached_files().at(0);
  const std::string intact = read_file(entry);
  for (std::size_t at = 0; at < intact.size(); ++at) {
    std::string flipped = intact;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, intact.substr(0, at)}) {
      write_file(entry, damaged);
      ASSERT_EQ(load_cached("sm_90 13.0"), std::nullopt) << at;
    }
  }
  store_cached("sm_90 13.0", Parts{"code"});
  EXPECT_EQ(load_cached("sm_90 13.0"), Parts{"code"});
}

TEST(BinaryCache, AnEntryUnderAnothersNameIsAMiss) {
  const Sandbox sandbox;
  store_cached("sm_90", Parts{"new"});
  const fs::path entry = sandbox.cached_files().at(0);
  fs::remove(entry);
  store_cached("sm_80", Parts{"old"});
  fs::rename(sandbox.cached_files().at(0), entry);
  EXPECT_EQ(load_cached("sm_90"), std::nullopt);
}

TEST(BinaryCache, IsPrivateAndLoadsNothingThatOthersCanWrite) {
  const Sandbox sandbox;
  store_cached("key", Parts{"code"});
  EXPECT_EQ(fs::status(sandbox.cache()).permissions(), fs::perms::owner_all);
  for (const fs::path& path : {sandbox.cache(), sandbox.cache() / "binaries", sandbox.cached_files().at(0)}) {
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
    EXPECT_EQ(load_cached("key"), std::nullopt) << path;
    fs::permissions(path, fs::perms::others_write, fs::perm_options::remove);
    EXPECT_EQ(load_cached("key"), Parts{"code"});
  }
}

TEST(BinaryCache, StaysWithinItsLimit) {
  Sandbox sandbox;
  sandbox.set("RICCI_CACHE_MB", "1");
  for (int key = 0; key < 1000; ++key) store_cached(std::to_string(key), Parts{std::string(5000, 'x')});
  std::uintmax_t bytes = 0;
  for (const fs::path& file : sandbox.cached_files()) bytes += fs::file_size(file);
  EXPECT_LE(bytes, 1U << 20U);
  EXPECT_GT(bytes, 1U << 19U);

  sandbox.set("RICCI_CACHE_MB", "lots");
  EXPECT_THAT(report_of([] { store_cached("key", {}); }), testing::HasSubstr("RICCI_CACHE_MB is 'lots'"));
}

TEST(BinaryCache, AFolderThatCannotBeMadeOnlyMisses) {
  Sandbox sandbox;
  write_file(sandbox / "file", "");
  sandbox.set("RICCI_CACHE_DIR", sandbox / "file/cache");
  store_cached("key", Parts{"code"});
  EXPECT_EQ(load_cached("key"), std::nullopt);
}

}  // namespace
}  // namespace ricci
