#include "perftest/rendezvous.h"

#include <sys/stat.h>

#include <climits>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>

#include "runtime/base/deadline.h"
#include "runtime/base/parse.h"
#include "runtime/base/text.h"

namespace warpshmem::perf {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kTimeout{60};
constexpr std::chrono::microseconds kPollInterval{50};

}  // namespace

Rendezvous::Rendezvous(fs::path folder) : folder_(std::move(folder)) {
  for (const std::string prefix : {"WARPSHMEM_", "OMPI_COMM_WORLD_", "PMI_"}) {
    const auto rank_text = environment((prefix + "RANK").c_str());
    if (!rank_text) continue;
    const long rank = parse_integer(*rank_text).value_or(-1);
    const long size =
        parse_integer(environment((prefix + "SIZE").c_str()).value_or("")).value_or(0);
    if (rank < 0 || rank >= size || size > INT_MAX) {
      throw std::runtime_error(concat(prefix, "RANK and ", prefix, "SIZE do not name a rank"));
    }
    rank_ = static_cast<int>(rank);
    size_ = static_cast<int>(size);
    break;
  }
  if (mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    throw std::system_error(errno, std::generic_category(), concat("cannot make ", folder_));
  }
}

void Rendezvous::barrier() {
  ++step_;
  publish("");
  for (int rank = 0; rank < size_; ++rank) std::ignore = await(rank);
}

std::string Rendezvous::broadcast(const std::string& bytes) {
  ++step_;
  if (rank_ == 0) publish(bytes);
  return await(0);
}

void Rendezvous::remove_own_files() {
  for (const fs::path& file : std::exchange(own_files_, {})) fs::remove(file);
}

fs::path Rendezvous::file_of(int rank) const {
  return folder_ / concat("step", step_, ".rank", rank);
}

void Rendezvous::publish(const std::string& bytes) {
  const fs::path file = file_of(rank_);
  if (fs::exists(file)) {
    throw std::runtime_error(concat(file, " is from another run; give --rendezvous a new folder"));
  }
  const fs::path draft = fs::path(file) += ".draft";
  std::ofstream out(draft, std::ios::binary);
  // A unique id admits its holder to the job.
  if (out) fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write);
  if (!(out << bytes << std::flush)) throw std::runtime_error(concat("cannot write ", draft));
  fs::rename(draft, file);
  own_files_.push_back(file);
}

std::string Rendezvous::await(int rank) const {
  const Deadline deadline = Deadline::after(kTimeout);
  while (!fs::exists(file_of(rank))) {
    if (deadline.passed()) {
      throw std::runtime_error(
          concat("rank ", rank, " did not reach ", folder_, " in ", kTimeout.count(), " s"));
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  std::ostringstream bytes;
  bytes << std::ifstream(file_of(rank), std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace warpshmem::perf
