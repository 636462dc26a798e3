#include "transports/proxy/worker.h"

namespace warpshmem::proxy {
namespace {

/// A sender has the worker woken, so this only bounds the delay if that message is late.
constexpr std::chrono::milliseconds kLongestWorkerSleep(50);

}  // namespace

Worker::Worker(Endpoint& endpoint, std::function<void()> begin)
    : endpoint_(endpoint),
      thread_("warpshmem-work",
              {std::move(begin), [this] { return step(); },
               [this](const Error& error) {
                 const std::lock_guard lock(mutex_);
                 failure_ = error;
                 has_news_ = true;
               }},
              kLongestWorkerSleep) {}

Worker::Job& Worker::free_job() {
  if (!free_.empty()) {
    Job* const job = free_.back();
    free_.pop_back();
    return *job;
  }
  Job& job = jobs_.emplace_back();
  job.done = [this, &job](std::size_t bytes, int error) {
    job.bytes = bytes;
    job.error = error;
    const std::lock_guard lock(mutex_);
    ended_.push_back(&job);
    has_news_ = true;
  };
  return job;
}

void Worker::post(Operation& operation, Start start) {
  Job& job = free_job();
  job.for_whom = &operation;
  job.start = std::move(start);
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(&job);
    has_posts_ = true;
  }
  wake();
}

bool Worker::poll() {
  if (!has_news_) return false;
  std::vector<Job*> ended;
  {
    const std::lock_guard lock(mutex_);
    if (failure_) throw Error(*failure_);
    ended.swap(ended_);
    has_news_ = false;
  }
  for (Job* const job : ended) {
    job->for_whom->done(job->bytes, job->error);
    free_.push_back(job);
  }
  return true;
}

bool Worker::step() {
  if (has_posts_) {
    const std::lock_guard lock(mutex_);
    unstarted_.insert(unstarted_.end(), posted_.begin(), posted_.end());
    posted_.clear();
    has_posts_ = false;
  }
  // A job that fails at once may be posted again before its `start` has returned.
  const auto starts = [&](Job* job) { return Start(job->start)(endpoint_, *job); };
  const bool has_started = std::erase_if(unstarted_, starts) != 0;
  endpoint_.watch_descriptors();
  return endpoint_.poll() || has_started;
}

}  // namespace warpshmem::proxy
