// Pe::run: the code of the library's kernels, on CPU threads.
#include "core/collectives/run_work.h"
#include "tests/protocol/machine.h"

namespace warpshmem::testing {
namespace {

using Block = std::function<void(const ThreadGroup& group, Crew crew, std::uint32_t patience)>;

void launch(const Pe& pe, Player player, unsigned stripes, const Block& block) {
  pe.group.sync();
  if (player == Player::one_block) {
    // In falling order, so that it does not rest on the order in which a GPU starts blocks.
    for (unsigned index = stripes; index-- > 0; pe.group.sync())
      block(pe.group, {index, stripes}, 0);
  } else if (pe.is_first_thread() && player == Player::cpu) {
    block({}, {}, kEndless);
  } else if (pe.is_first_thread()) {
    std::vector<std::jthread> blocks;
    blocks.reserve(stripes);
    for (unsigned index = 0; index < stripes; ++index) {
      blocks.emplace_back([&, index] {
        try {
          block({}, {index, stripes}, 4);
        } catch (const WaitAborted&) {  // NOLINT(bugprone-empty-catch): see run_to_error
        }
      });
    }
  }
  pe.group.sync();
}

}  // namespace

void Pe::run(const CollectiveWork& work, Player player) const {
  launch(*this, player, work.plan.stripes,
         [&](const ThreadGroup& threads, Crew crew, std::uint32_t patience) {
           CollectiveWork own = work;
           own.patience = patience;
           const Algorithm algorithm = work.plan.algorithm;
           if (work.call.kind != CallKind::reduce || !work.is_common() ||
               algorithm == Algorithm::tree || player == Player::cpu) {
             return run_work(threads, routes, own, crew);
           }
           // One of the kinds that a GPU has kernels of its own for.
           const CommonCollective<CallKind::reduce> sum = {own.call};
           const WorkRunner runner(threads, routes, own, crew);
           algorithm == Algorithm::direct ? runner.bulk(sum) : runner.ll(sum);
         });
}

void Pe::run(const MessageWork& work, Player player) const {
  launch(*this, player, work.common.plan.stripes,
         [&](const ThreadGroup& threads, Crew crew, std::uint32_t patience) {
           CollectiveWork own = work.common;
           own.patience = patience;
           WorkRunner(threads, routes, own, crew).messages(work);
         });
}

}  // namespace warpshmem::testing
