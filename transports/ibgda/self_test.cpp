#include "transports/ibgda/self_test.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "transports/ibgda/completion_entry.h"

namespace warpshmem::ibgda {
namespace {

using Verb = Wqe::Verb;

struct NamedOp {
  AtomicOp op;
  const char* name;
};
constexpr NamedOp kAtomics[] = {{AtomicOp::read, "fetch"},
                                {AtomicOp::swap, "swap"},
                                {AtomicOp::add, "add"},
                                {AtomicOp::bit_and, "and"},
                                {AtomicOp::bit_or, "or"},
                                {AtomicOp::bit_xor, "xor"},
                                {AtomicOp::compare_swap, "compare-and-swap"}};

// No two bytes are alike, and their sum carries between bytes and out of each half.
constexpr std::uint64_t kBefore = 0xf1e2d3c4b5a69788;
constexpr std::uint64_t kOperand = 0x8f7e6d5c4b7a69f8;

}  // namespace

SelfTest::SelfTest(const QueueSet& set, Deadline deadline, std::function<bool()> is_called_off,
                   std::function<std::string(int pe)> name_of)
    : set_(set),
      deadline_(deadline),
      is_called_off_(std::move(is_called_off)),
      name_of_(std::move(name_of)),
      posted_(set.size()) {}

void SelfTest::read_from_all(int first_pe,
                             const std::function<Region(std::uint32_t endpoint)>& readable) {
  const IbgdaQueues& queues = set_.queues();
  std::map<std::uint32_t, std::uint32_t> under_way;  // the endpoint on each pair
  for (std::uint32_t step = 0; step < set_.endpoints(); ++step) {
    if (step % queues.pairs_per_pe >= queues.rails) continue;
    const std::uint32_t endpoint =
        (static_cast<std::uint32_t>(first_pe) * queues.pairs_per_pe + step) % set_.endpoints();
    const auto [last, is_idle] = under_way.try_emplace(set_.pair_of(endpoint), endpoint);
    if (!is_idle) await(std::exchange(last->second, endpoint), "a read");
    post(endpoint, {Verb::read, readable(endpoint), 8});
  }
  for (const auto& [pair, endpoint] : under_way) await(endpoint, "a read");
}

void SelfTest::test_verbs(std::uint32_t endpoint, Region scratch, bool has_atomics) {
  try_copies(endpoint, scratch);
  if (!has_atomics) return;
  for (const unsigned width : {4U, 8U}) {
    for (const NamedOp& atomic : kAtomics) try_atomic(endpoint, scratch, atomic.op, width, true);
    try_atomic(endpoint, scratch, AtomicOp::compare_swap, width, false);
  }
}

void SelfTest::try_copies(std::uint32_t endpoint, Region scratch) {
  Bytes image(kScratchBytes);
  for (std::size_t i = 0; i < image.size(); ++i) image[i] = static_cast<std::byte>(i * 7 + 1);
  set_.staging().write(set_.staging().data(), image);
  run(endpoint, {Verb::write, scratch, kScratchBytes}, "a write");
  if (fetch(endpoint, scratch, kScratchBytes) != image) {
    throw failure(endpoint, "a write", "reading it back gives other bytes");
  }
  const Vector payload = {kBefore, kOperand};
  for (const unsigned bytes : {16U, 5U}) {
    const unsigned offset = 100 - 4 * bytes + bytes % 2;
    run(endpoint, {Verb::write_inline, {scratch.address + offset, scratch.key}, bytes, payload},
        "an inline write");
    std::memcpy(&image[offset], &payload, bytes);
  }
  if (fetch(endpoint, scratch, kScratchBytes) != image) {
    throw failure(endpoint, "an inline write", "reading it back gives other bytes");
  }
}

// The whole 8-byte word is compared, so a 4-byte atomic must leave its neighbour alone.
void SelfTest::try_atomic(std::uint32_t endpoint, Region scratch, AtomicOp op, unsigned width,
                          bool matches) {
  const std::string what = concat("an atomic ", std::ranges::find(kAtomics, op, &NamedOp::op)->name,
                                  " of ", width, " bytes");
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 8 * width);
  std::uint64_t after = kBefore;
  const Atomic atomic = {&after,
                         kOperand & mask,
                         (matches ? kBefore : ~kBefore) & mask,
                         op,
                         static_cast<std::uint8_t>(width),
                         true};
  const std::uint64_t before = read_modify_write(atomic, &after);

  run(endpoint, {Verb::write_inline, scratch, 8, {kBefore, 0}}, "an inline write");
  set_.staging().write(set_.staging().data(), to_wire(std::uint64_t{0}));
  run(endpoint, {Verb::atomic, scratch, width, {atomic.operand, atomic.expected}, {}, op}, what);
  std::uint64_t reply = 0;
  set_.staging().read(&reply, set_.staging().data(), width);
  reply = decode_reply(reply, width, set_.queues().has_big_endian_replies);
  if (reply != before) {
    throw failure(endpoint, what, concat(std::hex, "it gave 0x", reply, " for 0x", before));
  }
  if (const auto found = from_wire<std::uint64_t>(fetch(endpoint, scratch, 8)); found != after) {
    throw failure(endpoint, what, concat(std::hex, "it left 0x", found, " for 0x", after));
  }
}

Bytes SelfTest::fetch(std::uint32_t endpoint, Region remote, std::uint32_t bytes) {
  Bytes image(bytes);
  set_.staging().write(set_.staging().data(), image);
  run(endpoint, {Verb::read, remote, bytes}, "a read");
  set_.staging().read(image.data(), set_.staging().data(), bytes);
  return image;
}

// The local buffer is the start of the staging area, which no poster ever holds.
void SelfTest::post(std::uint32_t endpoint, Wqe wqe) {
  wqe.local = {0, set_.staging_key(endpoint)};
  set_.post(endpoint, wqe);
  posted_[set_.pair_of(endpoint)] +=
      static_cast<std::uint16_t>(wqe.wqebbs(set_.queues().address_wqebbs));
}

void SelfTest::await(std::uint32_t endpoint, std::string_view what) const {
  for (Backoff backoff;; backoff.pause()) {
    const bool is_late = deadline_.passed() || is_called_off_();
    const std::uint32_t* const entry =
        CompletionEntry::place_in(set_.queues().status[set_.pair_of(endpoint)]);
    CompletionEntry completion = {};
    set_.rings().read(&completion, entry, sizeof completion);
    if (completion.tail().is_error()) {
      set_.rings().read(&completion, entry, sizeof completion);  // it may have come in mid-read
      throw failure(endpoint, what, completion.cause());
    }
    if (completion.tail().news_since(0, set_.queues().address_wqebbs) ==
        posted_[set_.pair_of(endpoint)])
      return;
    if (is_late) {
      throw failure(
          endpoint, what,
          concat("it did not complete within ", deadline_.span().count(),
                 " s; check the link, NVSHMEM_HCA_LIST and NVSHMEM_IB_GID_INDEX, or raise "
                 "WARPSHMEM_TIMEOUT"));
    }
  }
}

void SelfTest::run(std::uint32_t endpoint, const Wqe& wqe, std::string_view what) {
  post(endpoint, wqe);
  await(endpoint, what);
}

Error SelfTest::failure(std::uint32_t endpoint, std::string_view what, std::string_view how) const {
  return Error(Status::not_supported, "the self-test failed at ", what, " by ",
               set_.initiator().is_gpu() ? "a kernel" : "the host", " through ",
               set_.nic_of(endpoint).description(), " to ", name_of_(set_.peer_of(endpoint)), ": ",
               how);
}

}  // namespace warpshmem::ibgda
