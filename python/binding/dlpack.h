// The binary interface of DLPack 1.3, as far as it is used here.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpshmem::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::uint64_t kReadOnly = 1;
inline constexpr std::uint8_t kComplex = 5;
inline constexpr std::uint8_t kFloat4 = 17;

enum DeviceType : std::int32_t { unset = 0, cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13 };

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

struct Tensor {
  void* data;
  DeviceType device_type;
  std::int32_t device_id;
  std::int32_t ndim;
  std::uint8_t type_code;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides;  ///< in elements; null for row-major order
  std::uint64_t byte_offset;
};

struct LegacyManaged {
  static constexpr const char* kCapsule = "dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(LegacyManaged*);
};

struct Managed {
  static constexpr const char* kCapsule = "dltensor_versioned";

  Version version = {kMajorVersion, 0};
  void* context;
  void (*deleter)(Managed*);
  std::uint64_t flags;
  Tensor tensor;
};

/// What an array type may offer as `__dlpack_c_exchange_api__`, to be read with no Python call.
struct Exchange {
  static constexpr const char* kCapsule = "dlpack_exchange_api";

  Version version;
  const Exchange* older;
  void* unused[3];
  /// Gives 0, or sets a Python exception. Null where the producer does not have it.
  int (*describe)(void* object, Tensor* tensor);
};

static_assert(sizeof(Tensor) == 48 && sizeof(LegacyManaged) == 64);
static_assert(offsetof(Managed, tensor) == 32 && offsetof(Exchange, describe) == 40);

}  // namespace warpshmem::dlpack
