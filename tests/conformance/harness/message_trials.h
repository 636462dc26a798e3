// Sends, receives, and the alltoall with uneven counts.
#pragma once

#include "tests/conformance/harness/trials.h"

namespace conformance {

/// Every member sends each message to the member `steps` ranks on, and so also receives one.
class MessagesTrial : public Trial {
 public:
  struct Message {
    size_t steps;  ///< modulo the team's size
    size_t count;  ///< unless it is 0, each sender adds its rank
    warpshmem_type_t type = WARPSHMEM_UINT8;
  };
  struct Spec {
    std::vector<Message> messages;
    Buffers buffers = Buffers::mixed;
    bool is_group =
        true;  ///< or else each is a call of its own, but for those to the sender itself
  };

  MessagesTrial(Trials& batch, const Spec& spec);

  void write_inputs(Image& image, uint64_t seed) override;
  [[nodiscard]] int call(OptionalStream stream) const override;
  void write_results(Image& expected, const Image& actual) override;

 private:
  struct Placed : Message {
    Slot destination;
    Slot source;
    int receiver;
    int sender;

    size_t count_from(int rank) const { return count == 0 ? 0 : count + rank; }
    size_t bytes_from(int rank) const { return count_from(rank) * info_of(type).width; }
  };

  [[nodiscard]] int call_alone(OptionalStream stream, const warpshmem_message_t& out,
                               const warpshmem_message_t& in) const;

  const Trials& batch_;
  bool is_group_;
  std::vector<Placed> messages_;
  uint64_t seed_ = 0;
};

/// A quarter of the slices are empty, and the others have any number of rows up to the most.
class AlltoallvTrial : public Trial {
 public:
  enum class Counts : uint8_t {
    on_host,     ///< in plain host memory that ends with the call; they are drawn once
    on_backend,  ///< in a buffer of the batch; they are drawn anew with the data
  };
  struct Spec {
    size_t most_rows;
    size_t row_length;
    warpshmem_type_t type;
    Counts counts;
    bool has_offsets = false;  ///< which put the slices in reverse order, with gaps
    Buffers buffers = Buffers::mixed;
  };

  AlltoallvTrial(Trials& batch, const Spec& spec);

  void write_inputs(Image& image, uint64_t seed) override;
  [[nodiscard]] int call(OptionalStream stream) const override;
  void write_results(Image& expected, const Image& actual) override;

 private:
  size_t rows_in_buffer() const { return (spec_.most_rows + 1) * pes(); }
  size_t row_bytes() const { return spec_.row_length * info_of(spec_.type).width; }
  /// A member's counts, and then its offsets.
  std::vector<int64_t> table_of(int rank, bool is_sent) const;

  const Trials& batch_;
  Spec spec_;
  Slot destination_;
  Slot source_;
  Slot received_table_;
  Slot sent_table_;
  uint64_t seed_ = 0;
  uint64_t seed_of_counts_ = random_bits();
};

}  // namespace conformance
