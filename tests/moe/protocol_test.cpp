// The protocol on made-up machines. Values are small integers, whose sums are exact in any order.
#include <gtest/gtest.h>

#include <cstring>
#include <iostream>
#include <latch>
#include <numeric>
#include <random>
#include <set>
#include <span>

#include "tests/moe/cluster.h"
#include "warpshmem/primitives/float16.h"

namespace warpshmem::testing {
namespace {

using moe::Engine;
using moe::Format;
using moe::Layout;

/// One rank's arrays for a dispatch and its combine, with experts that change nothing.
struct Batch {
  Batch(const Engine& engine, int tokens, unsigned seed, Layout layout,
        Format format = Format::plain)
      : c(engine.context()),
        random(seed * 1000 + c.rank),
        capacity(engine.most_rows(layout)),
        memory(divide_up(moe::HandleView::bytes(c), sizeof(Vector))),
        x(size_t{1} * tokens * c.hidden),
        out(x.size()),
        // Its pages stay untouched unless rows arrive in them.
        rows(static_cast<uint16_t*>(std::calloc(capacity, c.row_bytes())), std::free),
        idx(size_t{1} * tokens * c.top_k),
        weights(idx.size()),
        weights_back(idx.size()),
        scales(format == Format::plain ? 0 : capacity * c.scales()),
        row_weights(capacity * c.top_k),
        counts(c.local_experts) {
    for (uint16_t& value : x) value = Bfloat16::narrow(static_cast<float>(random() % 9) - 4).bits;
    for (int& expert : idx) expert = static_cast<int>(random() % (c.experts + 1)) - 1;
    for (float& weight : weights) weight = static_cast<float>(random() % 4);
    dispatch = {{memory.data(), tokens}, x.data(), idx.data(), 4, layout, format, nullptr,
                weights.data()};
    arrivals = {.rows = rows.get(),
                .capacity = capacity,
                .scales = scales.data(),
                .counts = counts.data(),
                .weights = row_weights.data()};
    combine = {dispatch.handle,    rows.get(),         true, weights.data(), out.data(), true, true,
               row_weights.data(), weights_back.data()};
  }

  void run(Engine& engine) const {
    engine.dispatch(dispatch, arrivals);
    engine.combine(combine);
  }

  [[nodiscard]] bool has_right_sums(int dead_rank = -1) const {
    for (size_t token = 0; token < idx.size() / c.top_k; ++token) {
      float total = 0;
      for (size_t i = token * c.top_k; i < (token + 1) * c.top_k; ++i) {
        const bool counts_in =
            idx[i] >= 0 && idx[i] < c.experts && idx[i] / c.local_experts != dead_rank;
        if (combine.has_extras && weights_back[i] != (counts_in ? weights[i] : 0)) return false;
        total += counts_in ? weights[i] : 0;
      }
      for (size_t i = token * c.hidden; i < (token + 1) * c.hidden; ++i) {
        if (Bfloat16{out[i]}.widen() != total * Bfloat16{x[i]}.widen()) return false;
      }
    }
    return true;
  }

  /// All that the dispatch has delivered.
  [[nodiscard]] std::string arrived() const {
    const auto bytes = [](const auto& array) {
      return std::string(reinterpret_cast<const char*>(array.data()),
                         array.size() * sizeof array[0]);
    };
    return bytes(std::span(rows.get(), capacity * c.hidden)) + bytes(scales) + bytes(counts) +
           bytes(row_weights);
  }

  const moe::Context& c;
  std::minstd_rand random;
  size_t capacity;
  std::vector<Vector> memory;
  std::vector<uint16_t> x, out;
  std::unique_ptr<uint16_t, void (*)(void*)> rows;
  std::vector<int> idx;
  std::vector<float> weights, weights_back, scales, row_weights;
  std::vector<int> counts;
  moe::Dispatch dispatch;
  moe::Arrivals arrivals;
  moe::Combine combine;
};

moe::Options options_for(const std::vector<int>& nodes, int hidden, int top_k, int max_tokens) {
  return {.experts = 2 * static_cast<int>(nodes.size()),
          .hidden = hidden,
          .top_k = top_k,
          .max_tokens = max_tokens};
}

/// Gives what has arrived on each rank.
std::vector<std::string> run_each_kind(const moe::Options& options, const std::vector<int>& nodes,
                                       Grid grid) {
  std::vector<std::string> arrived(nodes.size());
  Cluster(options, nodes, grid).run([&](int rank, Engine& engine) {
    const int tokens = rank == 1 ? 2 : options.max_tokens;
    for (const Layout layout : {Layout::padded, Layout::packed, Layout::by_rank}) {
      const Batch batch(engine, tokens, static_cast<unsigned>(layout), layout);
      batch.run(engine);
      EXPECT_TRUE(batch.has_right_sums());
      arrived[rank] += batch.arrived();
    }
    const Batch quantized(engine, tokens, 7, Layout::packed, Format::to_fp8);
    engine.dispatch(quantized.dispatch, quantized.arrivals);
    arrived[rank] += quantized.arrived();
  });
  return arrived;
}

TEST(ModelGpu, GivesWhatOneThreadGivesForLongRows) {
  const std::vector<int> nodes = {0, 0, 1};
  const moe::Options options = options_for(nodes, 4232, 10, 4);
  EXPECT_TRUE(run_each_kind(options, nodes, Grid::model_gpu) ==
              run_each_kind(options, nodes, Grid::one_thread));
}

TEST(ModelGpu, GivesWhatOneThreadGivesForSeveralTilesOfTokens) {
  const std::vector<int> nodes = {0, 1, 0};
  moe::Options options = options_for(nodes, 16, 3, 110);
  options.narrow_sums = true;
  EXPECT_TRUE(run_each_kind(options, nodes, Grid::model_gpu) ==
              run_each_kind(options, nodes, Grid::one_thread));
}

TEST(ModelGpu, TakesABadIndexForNoExpertAndReportsItOnce) {
  Cluster(options_for({0, 1}, 8, 2, 5), {0, 1}, Grid::model_gpu).run([](int rank, Engine& engine) {
    Batch batch(engine, 5, 0, Layout::padded);
    batch.idx[7] = rank == 0 ? 4 : -9;
    engine.dispatch(batch.dispatch, batch.arrivals);
    std::string message;
    try {
      engine.combine(batch.combine);
    } catch (const moe::Error& error) {
      message = error.what();
    }
    EXPECT_TRUE(message.starts_with(rank == 0 ? "topk_idx[3, 1] is 4," : "topk_idx[3, 1] is -9,"));
    engine.combine(batch.combine);
    EXPECT_TRUE(batch.has_right_sums());
  });
}

TEST(ModelGpu, MasksASilentRank) {
  moe::Options options = options_for({0, 0, 1}, 8, 4, 3);
  options.timeout = 4;
  Cluster(options, {0, 0, 1}, Grid::model_gpu).run([](int rank, Engine& engine) {
    if (rank == 1) return;
    const Batch batch(engine, 3, 0, Layout::padded);
    batch.run(engine);
    EXPECT_TRUE(batch.has_right_sums(1));
    EXPECT_EQ(engine.masked_ranks(), std::vector{1});
  });
}

TEST(Protocol, KeepsTwoBatchesInFlightOnAnyNodesWhileRanksLag) {
  for (const std::vector<int>& nodes : {std::vector{0, 0, 0},
                                        {0, 1, 2},
                                        {0, 0, 1, 1, 2, 2},
                                        {0, 1, 1, 1, 1, 2},
                                        {5, 3, 5, 3, 3, 9, 5}}) {
    for (const double timeout : {0, 300}) {
      moe::Options options = options_for(nodes, 24, 5, 6);
      options.timeout = timeout;
      Cluster(options, nodes, Grid::one_thread).run([](int rank, Engine& engine) {
        for (unsigned step = 0; step < 6; ++step) {
          Batch a(engine, 6, step, Layout::padded);
          const Batch b(engine, static_cast<int>(a.random() % 7), step + 50, Layout::by_rank);
          const auto lag = [&] {
            usleep(static_cast<unsigned>(rank) == step % 3 ? a.random() % 3000 : 0);
          };
          engine.send_dispatch(a.dispatch);
          engine.send_dispatch(b.dispatch);
          engine.receive_dispatch(a.arrivals);
          engine.send_combine(a.combine);
          lag();
          engine.receive_dispatch(b.arrivals);
          engine.send_combine(b.combine);
          lag();
          engine.receive_combine();
          engine.receive_combine();
          EXPECT_TRUE(a.has_right_sums() && b.has_right_sums());
        }
      });
    }
  }
}

TEST(Protocol, MasksOnlyTheRelayThatStopsAndTakesNoHarmWhenItWakes) {
  const std::vector<int> nodes = {0, 0, 0, 1, 1, 1, 2};
  constexpr int kStopped = 4;
  moe::Options options = options_for(nodes, 24, 6, 6);
  options.timeout = 4;
  std::latch is_masked(std::ssize(nodes) - 1);
  std::latch is_awake(1);
  Cluster(options, nodes, Grid::one_thread).run([&](int rank, Engine& engine) {
    const Batch first(engine, 6, 0, Layout::padded);
    engine.dispatch(first.dispatch, first.arrivals);
    if (rank == kStopped) is_masked.wait();
    if (rank != kStopped) engine.combine(first.combine);
    if (rank != kStopped) is_masked.count_down();
    // The late rows are for the slot that the second of these steps uses.
    for (unsigned step = 1; step < 4 && rank != kStopped; ++step) {
      const Batch batch(engine, 6, step, Layout::padded);
      engine.dispatch(batch.dispatch, batch.arrivals);
      engine.send_combine(batch.combine);
      if (step == 2) is_awake.wait();
      engine.receive_combine();
      EXPECT_TRUE(batch.has_right_sums(kStopped));
      EXPECT_EQ(engine.masked_ranks(), std::vector{kStopped});
    }
    if (rank != kStopped) return;
    engine.send_combine(first.combine);
    is_awake.count_down();
  });
}

/// Top-8 of 256 experts, evenly, on 8 nodes of 8.
void count_traffic(int tokens, Format format, bool narrow_sums, double most_excess) {
  constexpr int kNodes = 8;
  constexpr int kHidden = 7168;
  std::vector<int> nodes(kNodes * kNodes);
  for (int rank = 0; int& node : nodes) node = rank++ / kNodes;
  Cluster cluster({.experts = 256,
                   .hidden = kHidden,
                   .top_k = 8,
                   .max_tokens = tokens,
                   .narrow_sums = narrow_sums},
                  nodes, Grid::one_thread);
  std::vector<std::unique_ptr<Batch>> batches(nodes.size());
  std::atomic<size_t> crossings = 0;
  std::atomic<size_t> remote_choices = 0;
  cluster.run([&](int rank, Engine& engine) {
    Batch& batch =
        *(batches[rank] = std::make_unique<Batch>(engine, tokens, 1, Layout::packed, format));
    std::vector<int> experts(256);
    std::iota(experts.begin(), experts.end(), 0);
    for (auto choices = batch.idx.begin(); choices != batch.idx.end(); choices += 8) {
      std::sample(experts.begin(), experts.end(), choices, 8, batch.random);
      std::multiset<int> needed;
      for (int k = 0; k < 8; ++k) needed.insert(choices[k] / 32);
      needed.erase(nodes[rank]);
      remote_choices += needed.size();
      crossings += std::set(needed.begin(), needed.end()).size();
    }
    engine.dispatch(batch.dispatch, batch.arrivals);
  });
  const FakeNetwork::Traffic out = cluster.traffic();
  cluster.run([&](int rank, Engine& engine) {
    batches[rank]->combine.has_extras = false;
    engine.combine(batches[rank]->combine);
    EXPECT_TRUE(format != Format::plain || batches[rank]->has_right_sums());
  });
  const FakeNetwork::Traffic back = {cluster.traffic().messages - out.messages,
                                     cluster.traffic().bytes - out.bytes};
  const size_t token_bytes = format == Format::plain ? 2 * kHidden : kHidden + kHidden / 128 * 4;
  const size_t links = nodes.size() * (kNodes - 1);
  for (const auto& [name, sent, row_bytes, messages] :
       {std::tuple{"dispatch", out, token_bytes, links},
        {"combine", back, size_t{kHidden} * (narrow_sums ? 2 : 4), 2 * links}}) {
    const size_t least = crossings * row_bytes;
    std::cout << name << " of " << tokens << " tokens a rank: " << sent.bytes << " bytes in "
              << sent.messages << " messages; the least is " << least << " bytes, for " << crossings
              << " rows of " << remote_choices << " choices\n";
    EXPECT_EQ(sent.messages, messages);
    EXPECT_GE(sent.bytes, least);
    EXPECT_LT(static_cast<double>(sent.bytes), static_cast<double>(least) * (1 + most_excess));
  }
}

TEST(Traffic, IsOneRowForEachTokenAndNode) { count_traffic(4, Format::plain, false, 0.05); }

TEST(Traffic, OfAFullBatchIsNearlyTheLeast) {
  count_traffic(128, Format::plain, false, 0.02);
  count_traffic(128, Format::to_fp8, true, 0.025);
}

}  // namespace
}  // namespace warpshmem::testing
