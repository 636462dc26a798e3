// State for each peer, made on first use, with a list of the peers that have work.
#pragma once

#include <memory>
#include <vector>

namespace warpshmem::proxy {

template <class State>
class PeerTable {
 public:
  explicit PeerTable(int pes) : entries_(static_cast<std::size_t>(pes)) {}

  State& operator[](int pe) { return entry(pe).state; }

  /// Gives the state, and has visit_busy() come to it.
  State& busy(int pe) {
    Entry& found = entry(pe);
    if (!found.listed) busy_.push_back(pe);
    found.listed = true;
    return found.state;
  }

  /// Calls `visit(pe, state)` for each busy peer; it gives whether the peer stays so. The start
  /// rotates, so that no peer always comes last to a scarce buffer.
  template <class Visit>
  void visit_busy(Visit visit) {
    if (busy_.empty()) return;
    visiting_.swap(busy_);
    for (std::size_t i = 1; i <= visiting_.size(); ++i) {
      const int pe = visiting_[i % visiting_.size()];
      entry(pe).listed = false;
      if (visit(pe, entry(pe).state)) busy(pe);
    }
    visiting_.clear();
  }

 private:
  struct Entry {
    State state;
    bool listed = false;
  };

  Entry& entry(int pe) {
    std::unique_ptr<Entry>& slot = entries_[static_cast<std::size_t>(pe)];
    if (!slot) slot = std::make_unique<Entry>();
    return *slot;
  }

  std::vector<std::unique_ptr<Entry>> entries_;
  std::vector<int> busy_;
  std::vector<int> visiting_;
};

}  // namespace warpshmem::proxy
