// An actor is a thread, warp or block that makes random calls. It alone writes its cells on every
// PE, so a local shadow, updated in program order, is their serial model. It fences or quiets only
// when the ordering rules demand it for the cell that it is about to use.
//
// All threads of a group roll the same dice and keep the same state.
#pragma once

#include "calls.h"

namespace soak {

/// What a call on one word leaves there.
SOAK_CODE uint64_t word_after(Kind kind, uint64_t before, uint64_t value, unsigned compared) {
  // clang-format off
  switch (kind) {
    case Kind::add: case Kind::qp_add: case Kind::fetch_add: return before + value;
    case Kind::inc: case Kind::fetch_inc: return before + 1;
    case Kind::bit_and: case Kind::fetch_and: return before & value;
    case Kind::bit_or: case Kind::fetch_or: return before | value;
    case Kind::bit_xor: case Kind::fetch_xor: return before ^ value;
    case Kind::float_add: case Kind::float_fetch_add:
      return same_bits<uint64_t>(same_bits<double>(before) + same_bits<double>(value));
    case Kind::compare_swap: return before == compared ? value : before;
    case Kind::fetch: case Kind::g: return before;
    default: return value;
  }
  // clang-format on
}

template <class Group>
class Actor {
 public:
  /// In odd rounds 32 neighbours follow one plan, so that whole warps make the same call at once.
  SOAK_CODE Actor(const Job& job, const Cast& cast, unsigned index)
      : job_(job),
        cast_(cast),
        id_(cast.first_actor + index),
        area_(cast.offset + index * cast.area_bytes(job.pes)),
        plan_(job.seed, job.round, cast.first_actor + (job.round % 2 == 0 ? index : index & ~31U)),
        dice_(job.seed, job.round, uint64_t{job.me + 1U} << 32 | id_),
        channel_(WARPSHMEM_FIRST_CHANNEL + dice_.below(5)),
        messages_(head(job.local)->messages) {}

  SOAK_CODE void play_round() {
    const unsigned cells = job_.pes * kCellsPerPe;
    for (step_ = 0; step_ < job_.steps; ++step_) {
      const unsigned choice = plan_.below(32);
      const unsigned cell = dice_.below(cells);
      if (choice < 9) {
        write(plan_.among(Kind::put, Kind::qp_put_deferred), cell);
      } else if (choice < 15) {
        read(plan_.among(Kind::get, Kind::qp_get), cell);
      } else if (choice < 30) {
        use_word(choice < 17 ? Kind::g : plan_.among(Kind::p, Kind::fetch), cell);
      } else if (choice == 30) {
        contend(path_to(cell));
      } else {
        exchange_messages();
      }
      Group::sync();
    }
    quiet();
    for (unsigned cell = 0; cell < cells; ++cell) {
      fetch({Kind::get, cell, 0, {cast_.cell_bytes + kGap - 1}, buffer(job_.heap, Cast::scratch)});
    }
    if (leads()) hand_in();
  }

 private:
  struct Head {
    uint64_t arrived, acknowledged;  ///< in the heap
    uint64_t messages;               ///< outside it
  };

  struct Reading {
    Kind kind;
    unsigned cell, offset;
    Shape shape;
    unsigned char* into;
  };

  static SOAK_CODE bool leads() { return Group::rank() == 0; }
  static SOAK_CODE unsigned bit(unsigned cell) { return 1U << cell; }

  SOAK_CODE Head* head(Common* side) const {
    return reinterpret_cast<Head*>(reinterpret_cast<unsigned char*>(side) + area_);
  }
  SOAK_CODE unsigned char* buffer(Common* side, unsigned which) const {
    return reinterpret_cast<unsigned char*>(head(side)) + cast_.start_of(which);
  }
  // A cell's address tells which PE owns it, and its shadow's on which PE it lies.
  [[nodiscard]] SOAK_CODE unsigned char* remote(unsigned cell) const {
    return buffer(job_.heap, Cast::first_cell + job_.me * kCellsPerPe + cell % kCellsPerPe);
  }
  [[nodiscard]] SOAK_CODE unsigned char* shadow(unsigned cell) const {
    return buffer(job_.local, Cast::first_cell + cell);
  }
  [[nodiscard]] SOAK_CODE Path path_to(unsigned cell) const {
    return {static_cast<int>(cell / kCellsPerPe), channel_};
  }
  SOAK_CODE Common* either_side() { return dice_.one_in(8) ? job_.local : job_.heap; }

  SOAK_CODE void expect(Kind kind, int pe, unsigned byte, uint64_t expected, uint64_t seen) const {
    if (expected == seen) return;
    record(*job_.local, {job_.round, step_, static_cast<int>(id_), Group::kScope, kind, pe, byte,
                         expected, seen});
  }

  SOAK_CODE void call_together(Kind kind, void* local, void* far, Shape shape, Path path,
                               Signal signal = {}) {
    ++calls_[static_cast<int>(kind)];
    ++group_calls_;
    transfer<Group>(kind, local, far, shape, path, signal);
  }

  SOAK_CODE uint64_t call_alone(Kind kind, void* word, uint64_t value, Path path,
                                unsigned extra = 0) {
    if (!leads()) return 0;
    ++calls_[static_cast<int>(kind)];
    return on_word(kind, word, value, path, extra);
  }

  SOAK_CODE void order(Kind kind, Path path = {}) {
    Group::sync();
    call_alone(kind, nullptr, 0, path);
    Group::sync();
  }

  SOAK_CODE void quiet() {
    order(Kind::quiet);
    unordered_ = incomplete_ = on_channel_ = 0;
    if (pending_.into != nullptr) check(pending_);
    pending_.into = nullptr;
  }

  SOAK_CODE void fence() {
    order(Kind::fence);
    unordered_ = 0;
  }

  SOAK_CODE void settle_channel(Kind kind, unsigned cell) {
    if ((on_channel_ & bit(cell)) == 0) return;
    order(kind, path_to(cell));
    on_channel_ &= ~((bit(kCellsPerPe) - 1) << (cell - cell % kCellsPerPe));
  }

  SOAK_CODE void before_reading(unsigned cell) {
    if (job_.fault == Fault::no_ordering) return;
    if ((incomplete_ & bit(cell)) != 0) quiet();
    settle_channel(Kind::qp_quiet, cell);
  }

  SOAK_CODE void before_writing(Kind kind, unsigned cell) {
    if (pending_.into != nullptr && pending_.cell == cell) quiet();
    if (job_.fault != Fault::no_ordering) {
      // An add on a channel follows the channel's puts, and commutes with its other adds.
      if (kind != Kind::qp_add) settle_channel(Kind::qp_fence, cell);
      if ((unordered_ & bit(cell)) != 0) fence();
    }
    if (kind == Kind::qp_put || kind == Kind::qp_put_deferred || kind == Kind::qp_p ||
        kind == Kind::qp_add) {
      on_channel_ |= bit(cell);
    } else if (!between(kind, Kind::fetch_add, Kind::fetch)) {
      unordered_ |= bit(cell);
      incomplete_ |= bit(cell);
    }
  }

  /// Chooses a shape that fits a cell, and gives the alignment of both ends.
  SOAK_CODE unsigned choose(Kind kind, Shape& shape) {
    if (kind == Kind::iput || kind == Kind::iget) {
      const unsigned count = dice_.up_to(cast_.cell_bytes < 512 ? 4 : 40);
      shape = {count, 4, 1 + dice_.below(3), 1 + dice_.below(3)};
      return 4;
    }
    const unsigned alignment = 1U << dice_.below(5);
    shape = {dice_.up_to(cast_.cell_bytes) & -alignment};
    return alignment;
  }

  SOAK_CODE unsigned place(Shape shape, unsigned alignment) {
    return dice_.up_to(cast_.cell_bytes - shape.count * shape.width * shape.remote_stride) &
           -alignment;
  }

  SOAK_CODE void write(Kind kind, unsigned cell) {
    before_writing(kind, cell);
    Shape shape{};
    const unsigned alignment = choose(kind, shape);
    const unsigned offset = place(shape, alignment);
    Common* const side = either_side();
    unsigned char* const noise = side->noise + (dice_.below(kNoiseStarts) & -alignment);
    const bool is_blocking = kind != Kind::put_nbi && kind != Kind::qp_put_deferred;
    unsigned char* const source =
        is_blocking ? buffer(side, Cast::scratch) + (dice_.below(16) & -alignment) : noise;
    const unsigned bytes = shape.count * shape.width;
    unsigned char* const model = shadow(cell) + offset;
    for (unsigned i = Group::rank(); i < bytes; i += Group::size()) {
      const unsigned char byte = noise[i];
      model[spread(i, shape.remote_stride)] = byte;
      if (is_blocking) source[spread(i, shape.local_stride)] = byte;
    }
    if (job_.fault == Fault::lost_puts && kind == Kind::put && job_.me == 0) return;
    call_together(kind, source, remote(cell) + offset, shape, path_to(cell));
    // The source of a blocking put is free again.
    if (is_blocking) poison(source, bytes * shape.local_stride);
  }

  /// Where byte `i` of a payload lies. Strided elements have 4 bytes.
  static SOAK_CODE unsigned spread(unsigned i, unsigned stride) {
    return (i & ~3U) * stride + (i & 3);
  }

  static SOAK_CODE void poison(unsigned char* start, unsigned bytes) {
    for (unsigned i = Group::rank(); i < bytes; i += Group::size()) start[i] = kPoison;
  }

  SOAK_CODE void read(Kind kind, unsigned cell) {
    if (kind == Kind::get_nbi && pending_.into != nullptr) quiet();
    before_reading(cell);
    Reading reading = {kind, cell, 0, {}, nullptr};
    const unsigned alignment = choose(kind, reading.shape);
    reading.offset = place(reading.shape, alignment);
    reading.into = buffer(either_side(), kind == Kind::get_nbi ? Cast::landing : Cast::scratch);
    reading.into += dice_.below(16) & -alignment;
    fetch(reading);
  }

  /// The bytes of the destination that `check` looks at: the gaps and the byte after it too.
  static SOAK_CODE unsigned checked_bytes(Shape shape) {
    return shape.count * shape.width * shape.local_stride + 1;
  }

  SOAK_CODE void fetch(const Reading& reading) {
    poison(reading.into, checked_bytes(reading.shape));
    call_together(reading.kind, reading.into, remote(reading.cell) + reading.offset, reading.shape,
                  path_to(reading.cell));
    if (reading.kind == Kind::get_nbi) {
      pending_ = reading;
    } else {
      check(reading);
    }
  }

  SOAK_CODE void check(const Reading& reading) const {
    const Shape shape = reading.shape;
    const unsigned char* const model = shadow(reading.cell) + reading.offset;
    const unsigned bytes = checked_bytes(shape);
    const unsigned pitch = 4 * shape.local_stride;
    for (unsigned i = Group::rank(); i < bytes; i += Group::size()) {
      const bool is_payload = i + 1 < bytes && i % pitch < 4;
      const unsigned char expected =
          is_payload ? model[i / pitch * 4 * shape.remote_stride + i % pitch] : kPoison;
      expect(reading.kind, path_to(reading.cell).pe, reading.offset + i, expected, reading.into[i]);
    }
    Group::sync();
  }

  SOAK_CODE void use_word(Kind kind, unsigned cell) {
    if (kind == Kind::g) {
      before_reading(cell);
    } else {
      before_writing(kind, cell);
    }
    const unsigned width = width_of(kind);
    const unsigned offset = place({1, width}, width);
    uint64_t value = dice_.bits();
    const unsigned miss = dice_.below(2);
    if (!leads()) return;
    unsigned char* const model = shadow(cell) + offset;
    uint64_t before = 0;
    for (unsigned i = 0; i < width; ++i) before |= uint64_t{model[i]} << 8 * i;
    if (kind == Kind::float_add || kind == Kind::float_fetch_add) {
      // Processors differ on NaNs. Other numbers get one of their own size, so that they change.
      const uint64_t exponent = before & uint64_t{0x7ff} << 52;
      if (exponent >> 52 == 0x7ff) kind = kind == Kind::float_add ? Kind::set : Kind::swap;
      value = exponent | value >> 12;
    }
    const unsigned compared = static_cast<unsigned>(before) + miss;
    const uint64_t seen = call_alone(kind, remote(cell) + offset, value, path_to(cell), compared);
    if (kind >= Kind::fetch_add) expect(kind, path_to(cell).pe, offset, before, seen);
    const uint64_t after = word_after(kind, before, value, compared);
    for (unsigned i = 0; i < width; ++i) model[i] = static_cast<unsigned char>(after >> 8 * i);
  }

  /// All actors of the job share these words. The host checks them at the end.
  SOAK_CODE void contend(Path path) {
    if (plan_.one_in(2)) {
      const uint64_t value = dice_.bits();
      call_alone(Kind::add, &job_.heap->total, value, path);
      added_ += value;
    } else {
      const uint64_t ticket = call_alone(Kind::fetch_inc, &job_.heap->next_ticket, 0, path);
      ++tickets_;
      ticket_hashes_ += scramble(ticket * kMostPes + path.pe);
    }
  }

  /// The actors of one number form a ring over the PEs, and reach this call at the same step.
  SOAK_CODE void exchange_messages() {
    const int distance = job_.pes == 1 ? 0 : static_cast<int>(1 + id_ % (job_.pes - 1));
    const Path to = {(job_.me + distance) % job_.pes, channel_};
    const Path from = {(job_.me + job_.pes - distance) % job_.pes, channel_};
    const unsigned bytes = plan_.up_to(cast_.cell_bytes);
    unsigned char* const mailbox = buffer(job_.heap, Cast::mailbox) + (plan_.below(32) & 0x13);
    const unsigned start = (plan_.below(kNoiseStarts) + 16 * id_) % kNoiseStarts;
    Head* const flags = head(job_.heap);

    call_alone(Kind::wait_until, &flags->acknowledged, messages_++, {});
    const bool adds = plan_.one_in(2);
    send(job_.heap->noise + start + 16 * job_.me, mailbox, bytes, to,
         {&flags->arrived, adds ? 1 : messages_, adds ? NVSHMEM_SIGNAL_ADD : NVSHMEM_SIGNAL_SET});

    const uint64_t seen = call_alone(Kind::signal_wait, &flags->arrived, messages_, {});
    if (leads()) expect(Kind::signal_wait, from.pe, 0, messages_, seen);
    Group::sync();
    const unsigned char* const sent = job_.local->noise + start + 16 * from.pe;
    for (unsigned i = Group::rank(); i < bytes; i += Group::size()) {
      expect(Kind::put_signal, from.pe, i, sent[i], mailbox[i]);
    }
    Group::sync();
    call_alone(Kind::signal_op, &flags->acknowledged, messages_, from, NVSHMEM_SIGNAL_SET);
  }

  SOAK_CODE void send(void* payload, void* mailbox, unsigned bytes, Path to, Signal signal) {
    const Kind kind = plan_.among(Kind::put_signal, Kind::qp_signal_op);
    if (kind <= Kind::qp_put_signal) {
      call_together(kind, payload, mailbox, {bytes}, to, signal);
      if (kind == Kind::put_signal_nbi) quiet();
      return;
    }
    const bool has_channel = kind == Kind::qp_signal_op;
    call_together(has_channel ? Kind::qp_put_deferred : Kind::put, payload, mailbox, {bytes}, to);
    if (!has_channel) fence();
    const bool as_atomic = has_channel && signal.op == NVSHMEM_SIGNAL_ADD && dice_.one_in(2);
    call_alone(as_atomic ? Kind::qp_add : kind, signal.word, signal.value, to, signal.op);
  }

  SOAK_CODE void hand_in() const {
    head(job_.local)->messages = messages_;
    Tally& tally = job_.local->tally;
    unsigned all = 0;
    for (int kind = 0; kind < kKinds; ++kind) {
      accumulate(tally.calls[kind], calls_[kind]);
      all += calls_[kind];
    }
    accumulate(tally.scopes[static_cast<int>(Group::kScope)], group_calls_);
    accumulate(tally.scopes[static_cast<int>(Scope::thread)], all - group_calls_);
    accumulate(tally.added, added_);
    accumulate(tally.tickets, tickets_);
    accumulate(tally.ticket_hashes, ticket_hashes_);
  }

  const Job& job_;
  const Cast& cast_;
  unsigned id_;
  size_t area_;
  Dice plan_;  ///< the same on every PE
  Dice dice_;
  nvshmemx_qp_handle_t channel_;
  uint64_t messages_;
  unsigned step_ = 0;
  // Sets of cells: written since a fence, since a quiet, and on the channel since it was completed.
  unsigned unordered_ = 0, incomplete_ = 0, on_channel_ = 0;
  Reading pending_{};  ///< a non-blocking get, unless `into` is null
  unsigned calls_[kKinds] = {}, group_calls_ = 0;
  uint64_t added_ = 0, tickets_ = 0, ticket_hashes_ = 0;
};

}  // namespace soak
