#include "runtime/heap/host_mapper.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

constexpr int kReserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

}  // namespace

HostMapper::HostMapper() : file_(memfd_create("warpshmem-heap", MFD_CLOEXEC)) {
  if (!file_) throw system_failure("making the heap's shared memory");
}

Mapper::Reservation HostMapper::reserve(std::size_t bytes) {
  const std::size_t padded = bytes + kSlotAlignment;
  void* range = mmap(nullptr, padded, PROT_NONE, kReserved, -1, 0);
  if (range == MAP_FAILED) {
    const Error cause = system_failure(concat("reserving ", format_bytes(bytes), " of addresses"));
    throw Error(cause.status(), cause.what(), "; lower WARPSHMEM_MAX_HEAP_SIZE");
  }
  return {static_cast<char*>(range) + (0 - address_bits(range)) % kSlotAlignment,
          Undo([range, padded] { munmap(range, padded); })};
}

Undo HostMapper::commit(char* address, Segment segment) {
  if (segment.end() > file_bytes_) extend_file(segment.end());
  Undo mapping = map(address, segment, file_);
  committed_bytes_ += segment.bytes;
  return std::move(mapping).then(Undo([this, segment] { committed_bytes_ -= segment.bytes; }));
}

void HostMapper::extend_file(std::size_t bytes) {
  // A file beyond the limit would cost the process its life.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    throw Error(Status::out_of_memory, "cannot grow the heap's shared memory to ",
                format_bytes(bytes), "; `ulimit -f` allows ", format_bytes(limit.rlim_cur));
  }
  if (ftruncate(file_.get(), static_cast<off_t>(bytes)) != 0) {
    throw system_failure(concat("making ", format_bytes(bytes), " of shared memory"));
  }
  file_bytes_ = bytes;
}

void HostMapper::discard(Segment segment) noexcept {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(segment.offset), static_cast<off_t>(segment.bytes));
}

std::size_t HostMapper::untouched_bytes() const {
  struct stat file{};
  if (fstat(file_.get(), &file) != 0) throw system_failure("measuring the heap's shared memory");
  return committed_bytes_ -
         smaller(committed_bytes_, static_cast<std::size_t>(file.st_blocks) * S_BLKSIZE);
}

FileDescriptor HostMapper::share(char* /*address*/) {
  FileDescriptor copy(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw system_failure("sharing the heap's memory");
  return copy;
}

Undo HostMapper::map(char* address, Segment segment, const FileDescriptor& memory) {
  const std::size_t bytes = segment.bytes;
  if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.get(),
           static_cast<off_t>(segment.offset)) == MAP_FAILED) {
    throw system_failure(concat("mapping ", format_bytes(bytes), " of shared memory"));
  }
  return Undo([address, bytes] {
    // NOLINTNEXTLINE(bugprone-unused-return-value): at worst the memory goes with the reservation
    static_cast<void>(mmap(address, bytes, PROT_NONE, kReserved | MAP_FIXED, -1, 0));
  });
}

}  // namespace warpshmem
