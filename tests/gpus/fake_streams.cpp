// The fake driver's streams, which do their work at once. Its kernels are the library's copy,
// strided put, add and swap over P2P, the store by multicast, the barrier of one PE, those of
// windows, and one of the program's, which does nothing.
//
// An overlapped launch shows the stores of the kernel before only to its own GPU, so a launch that
// could pass those on the way to a peer is refused.
//
// On a real stream the work would be done only after a wait, so a test can ask whether one is due.
// Nor would a barrier follow one on another stream, so one that has not waited for it is refused.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/backend/kernel_table.h"
#include "tests/gpus/fake_machine.h"
#include "tests/gpus/fake_windows.h"
#include "warpshmem/operations/strided.h"
#include "warpshmem/primitives/memory.h"

using namespace fake;       // NOLINT(google-build-using-namespace): the driver's calls are global
using namespace warpshmem;  // NOLINT(google-build-using-namespace): likewise

namespace {

std::atomic<unsigned long long> streams_made = 0;
std::atomic<unsigned long long> resets = 0;
int barriers_launched = 0;
std::atomic<int> barriers_awaited = 0;  ///< by the host
int event_waits = 0;
bool is_program_busy = false;
DeviceState last_state;  ///< of a kernel

}  // namespace

struct CUstream_st {
  char gpu;
  std::atomic<bool> ends_in_kernel = false;
  unsigned long long id = ++streams_made;
  unsigned long long context = resets;
  int follows_barriers = 0;
};

struct CUevent_st {
  int follows_barriers = 0;
  bool follows_program = false;
};

struct CUfunc_st {
  char gpu;
  std::string name;
};

namespace {

/// Where this thread last queued work, until it waits for that stream.
thread_local CUstream unawaited = nullptr;

/// The real driver crashes on a stream that a reset has destroyed.
CUresult enter(CUstream stream) {
  if (stream != nullptr && stream->context != resets) std::abort();
  if (stream != nullptr) stream->ends_in_kernel = false;
  return current_gpu() == 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream) {
  unawaited = stream;
  return enter(stream);
}

/// An illegal address ends the process.
char* touch(const void* address) {
  if (!is_usable(address_bits(address))) std::abort();
  return bytes_at(address_bits(address));
}

char* touch(const DeviceState& state, Target target, const void* address) {
  const auto& route = *reinterpret_cast<PeerRoute*>(touch(state.routes + target.pe));
  if (route.data != TransportId::p2p) std::abort();
  return touch(advance(address, route.heap_distance));
}

void run(const DeviceState& state, const AtomicWork& work) {
  while (variable("FAKE_FAULT") == "stuck") pause();
  auto* const word =
      reinterpret_cast<std::uint64_t*>(touch(state, work.target, work.atomic.address));
  const std::uint64_t operand = variable("FAKE_FAULT") == "lost-add" ? 0 : work.atomic.operand;
  const std::uint64_t before = work.atomic.op == AtomicOp::swap
                                   ? __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST)
                                   : __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);
  if (work.result != nullptr) std::memcpy(touch(work.result), &before, sizeof before);
}

void run(const DeviceState& state, const StridedWork& work) {
  const StridedWords words(work.strided);
  for (std::size_t i = 0; i < words.count(); ++i) {
    std::memcpy(touch(state, work.target, words.to(i)), touch(words.from(i)), words.width());
  }
}

CUresult write_word(CUstream stream, CUdeviceptr to, std::uint64_t bits, std::size_t width) {
  int has_64_bits = 0;
  cuDeviceGetAttribute(&has_64_bits, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, 0);
  if (width == 8 && has_64_bits == 0) return CUDA_ERROR_NOT_SUPPORTED;
  if (!is_usable(to) || to % width != 0) return CUDA_ERROR_INVALID_VALUE;
  store_after_fence(bytes_at(to), bits, static_cast<unsigned>(width));
  return enqueue(stream);
}

}  // namespace

extern "C" bool fake_is_wait_due() { return unawaited != nullptr; }
extern "C" int fake_event_waits() { return event_waits; }
extern "C" void fake_reset() { ++resets; }
/// Begins or ends work of the program's that only its whole context can be asked about.
extern "C" void fake_toggle_program() { is_program_busy = !is_program_busy; }

extern "C" void fake_multicast_store(void* to, std::uint64_t bits) {
  store_by_multicast(address_bits(to), bits);
}
/// What nvshmemx_mc_ptr would have given in the last kernel.
extern "C" void* fake_kernels_mc_ptr(int team, const void* address) {
  DeviceState state = last_state;
  state.teams = touch(state.teams);
  return multicast_address(state, team, address);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own style
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  *stream = new CUstream_st{current_gpu()};
  return enter(*stream);
}
CUresult cuStreamDestroy(CUstream stream) {
  enter(stream);
  delete stream;
  return CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream stream) {
  if (unawaited == stream) unawaited = nullptr;
  if (stream != nullptr && stream->follows_barriers != 0) {
    barriers_awaited = stream->follows_barriers;
  }
  return enter(stream);
}

CUresult cuStreamQuery(CUstream /*stream*/) {
  return variable("FAKE_FAULT") == "stuck-link" ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) { return give(id, stream->id); }
CUresult cuCtxGetId(CUcontext, unsigned long long* id) { return give(id, resets.load()); }

CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return give(&event->follows_barriers, stream == nullptr ? 0 : stream->follows_barriers);
}
extern "C" CUresult cuCtxRecordEvent(CUcontext, CUevent event) {
  return give(&event->follows_program, is_program_busy);
}
CUresult cuEventQuery(CUevent event) {
  return event->follows_program && is_program_busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  ++event_waits;
  return give(&stream->follows_barriers,
              std::max(stream->follows_barriers, event->follows_barriers));
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  if (!is_copyable(to) || !is_copyable(from)) return CUDA_ERROR_INVALID_VALUE;
  std::memmove(bytes_at(to), bytes_at(from), size);
  return enqueue(stream);
}
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* job, CUstream stream) {
  CUresult result = CUDA_SUCCESS;
  for (std::size_t row = 0; row < job->Height && result == CUDA_SUCCESS; ++row) {
    result = cuMemcpyAsync(job->dstDevice + row * job->dstPitch,
                           job->srcDevice + row * job->srcPitch, job->WidthInBytes, stream);
  }
  return result;
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  if (!is_usable(to)) return CUDA_ERROR_INVALID_VALUE;
  std::memset(bytes_at(to), value, size);
  return enqueue(stream);
}
CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t bits, unsigned) {
  return write_word(stream, to, bits, sizeof bits);
}
CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr to, cuuint64_t bits, unsigned) {
  return write_word(stream, to, bits, sizeof bits);
}
CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams* batch,
                            unsigned) {
  CUresult result = count < 256 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  for (unsigned index = 0; index < count && result == CUDA_SUCCESS; ++index) {
    const auto& write = batch[index].writeValue;
    result = write_word(stream, write.address, write.value64,
                        write.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64 ? 8 : 4);
  }
  return result;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  return give(function, new CUfunc_st{current_gpu(), name});
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) {
  return give(value, 90);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void**) {
  CUstream stream = config->hStream;
  if (stream == nullptr || stream->gpu != function->gpu || current_gpu() != function->gpu) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  unawaited = stream;
  const bool overlaps = stream->ends_in_kernel.exchange(true) && config->numAttrs != 0;
  if (function->name == "program") return CUDA_SUCCESS;
  if (function->name == "warpshmem_multicast_store") {
    store_by_multicast(*static_cast<CUdeviceptr*>(arguments[0]),
                       *static_cast<std::uint64_t*>(arguments[1]));
    return CUDA_SUCCESS;
  }
  const auto& state = last_state = *static_cast<const DeviceState*>(arguments[1]);
  if (function->name == "warpshmem_copy") {
    const auto& work = *static_cast<const CopyWork*>(arguments[0]);
    std::memcpy(touch(work.to), touch(work.from), work.bytes);
  } else if (function->name == "warpshmem_atomic") {
    const auto& work = *static_cast<const AtomicWork*>(arguments[0]);
    if (overlaps && !work.atomic.follows_puts) return CUDA_ERROR_ILLEGAL_STATE;
    run(state, work);
  } else if (function->name == "warpshmem_strided") {
    if (overlaps) return CUDA_ERROR_ILLEGAL_STATE;
    run(state, *static_cast<const StridedWork*>(arguments[0]));
  } else if (function->name == "warpshmem_pages") {
    run_kernel(state, *static_cast<const PagesWork*>(arguments[0]));
  } else if (function->name == "warpshmem_part_signal") {
    run_kernel(state, *static_cast<const WindowSignalWork*>(arguments[0]));
  } else if (function->name == "warpshmem_sync" && state.n_pes == 1) {
    if (std::max<int>(stream->follows_barriers, barriers_awaited) != barriers_launched) {
      return CUDA_ERROR_ILLEGAL_STATE;
    }
    stream->follows_barriers = ++barriers_launched;
  } else {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
