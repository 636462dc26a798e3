#include "devx_rig.h"

#include <endian.h>
#include <sched.h>
#include <sys/mman.h>

#include <chrono>
#include <cstring>
#include <stdexcept>

namespace warpshmem::testing {
namespace {

constexpr unsigned kCqc = 0x80;
constexpr unsigned kAllRights = 0xf;

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::runtime_error(call);
}

}  // namespace

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Words wide(std::uint64_t value) {
  return {static_cast<std::uint32_t>(value >> 32), static_cast<std::uint32_t>(value)};
}

FirmwareCommand& FirmwareCommand::set(unsigned offset, unsigned width, std::uint64_t value) {
  for (unsigned bit = offset + width; bit-- > offset; value >>= 1) {
    bytes[bit / 8] = (bytes[bit / 8] & ~(0x80 >> bit % 8)) | (value & 1) << (7 - bit % 8);
  }
  return *this;
}

std::uint64_t FirmwareCommand::get(unsigned offset, unsigned width) const {
  std::uint64_t value = 0;
  for (unsigned bit = offset; bit < offset + width; ++bit) {
    value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
  }
  return value;
}

DevxRig::DevxRig(RigOptions chosen)
    : options(std::move(chosen)), memory(options.cpu_view), context(open_nic(options.nic)) {
  register_memory();
  uar = mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF);
  require(uar != nullptr, "alloc_uar");
  std::uint32_t eqn = 0;
  require(mlx5dv_devx_query_eqn(context, 0, &eqn) == 0, "query_eqn");
  mlx5dv_pd pd_numbers = {};
  mlx5dv_obj object = {};
  object.pd = {pd, &pd_numbers};
  require(mlx5dv_init_obj(&object, MLX5DV_OBJ_PD) == 0, "init_obj");

  std::memset(memory + kCqOffset, 0xff, kRecordOffset - kCqOffset);
  const std::uint32_t id = umem->umem_id;
  FirmwareCommand command;
  command.set(0, 16, 0x400).set(0x280, 64, kCqOffset).set(0x2c0, 32, id).set(0x2e0, 1, 1);
  command.set(kCqc + 6, 1, 1).set(kCqc + 0x20, 32, id).set(kCqc + 0x1c0, 64, kRecordOffset + 8);
  command.set(kCqc + 0xb, 1, options.collapsed).set(kCqc + 0xe, 1, options.collapsed);
  command.set(kCqc + 0x63, 5, 2).set(kCqc + 0x68, 24, uar->page_id).set(kCqc + 0xb8, 8, eqn);
  std::uint32_t cqn = 0;
  send(command, cq, &cqn);

  command = {};
  command.set(0, 16, 0x500).set(0x840, 32, id).set(0x860, 1, 1).set(kQpc + 0x13, 2, 3);
  command.set(kQpc + 0x28, 24, pd_numbers.pdn).set(kQpc + 0x51, 4, options.log_wqebbs);
  command.set(kQpc + 0x68, 24, uar->page_id).set(kQpc + 0x3e8, 24, cqn).set(kQpc + 0x565, 3, 3);
  command.set(kQpc + 0x500, 64, kRecordOffset).set(kQpc + 0x683, 1, 1).set(kQpc + 0x720, 32, id);
  send(command, qp, &qpn);
}

void DevxRig::register_memory() {
  if (memory == nullptr) {
    memory = static_cast<std::uint8_t*>(
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  }
  if (options.nic_view == 0) options.nic_view = reinterpret_cast<std::uintptr_t>(memory);
  pd = ibv_alloc_pd(context);
  require(pd != nullptr, "alloc_pd");
  mlx5dv_devx_umem_in wanted = {};
  wanted.size = kBytes;
  wanted.access = IBV_ACCESS_LOCAL_WRITE;
  wanted.pgsz_bitmap = ~std::uint64_t{0xfff};
  if (options.dmabuf >= 0) {
    region = ibv_reg_dmabuf_mr(pd, 0, kBytes, options.nic_view, options.dmabuf, kAllRights);
    wanted.comp_mask = MLX5DV_UMEM_MASK_DMABUF;
    wanted.dmabuf_fd = options.dmabuf;
  } else {
    wanted.addr = reinterpret_cast<void*>(options.nic_view);
    region = ibv_reg_mr(pd, wanted.addr, kBytes, kAllRights);
  }
  require(region != nullptr, "reg_mr");
  umem = mlx5dv_devx_umem_reg_ex(context, &wanted);
  require(umem != nullptr, "reg_umem");
}

DevxRig::~DevxRig() {
  mlx5dv_devx_obj_destroy(qp);
  mlx5dv_devx_obj_destroy(cq);
  mlx5dv_devx_umem_dereg(umem);
  mlx5dv_devx_free_uar(uar);
  ibv_dereg_mr(region);
  ibv_dealloc_pd(pd);
  ibv_close_device(context);
}

void DevxRig::send(FirmwareCommand& command, mlx5dv_devx_obj*& object, std::uint32_t* id) const {
  if (options.tamper) options.tamper(command.get(0, 16), command);
  FirmwareCommand reply;
  if (id == nullptr) {
    return require(mlx5dv_devx_obj_modify(object, &command, sizeof command, &reply, 16) == 0,
                   "modify");
  }
  object = mlx5dv_devx_obj_create(context, &command, sizeof command, &reply, 16);
  require(object != nullptr, "create");
  *id = reply.get(0x48, 24);
}

void DevxRig::set_address(FirmwareCommand& command) const {
  ibv_port_attr port = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  require(ibv_query_port(context, 1, &port) == 0, "query_port");
  if (port.link_layer != IBV_LINK_LAYER_ETHERNET) {
    command.set(kPath + 0x30, 16, port.lid);
    return;
  }
  ibv_ah_attr wanted = {};
  wanted.is_global = wanted.port_num = 1;
  wanted.grh.sgid_index = 3;
  require(ibv_query_gid(context, 1, 3, &wanted.grh.dgid) == 0, "query_gid");
  ibv_ah* handle = ibv_create_ah(pd, &wanted);
  require(handle != nullptr, "create_ah");
  mlx5dv_ah vector = {};
  mlx5dv_obj object = {};
  object.ah = {handle, &vector};
  require(mlx5dv_init_obj(&object, MLX5DV_OBJ_AH) == 0, "init_obj");
  command.set(kPath + 0x48, 8, 3).set(kPath + 0x58, 8, 64);
  command.set(kPath + 0x110, 16, be16toh(vector.av->rlid));
  std::memcpy(command.bytes + (kPath + 0x80) / 8, vector.av->rgid, 16);
  std::memcpy(command.bytes + (kPath + 0x130) / 8, vector.av->rmac, 6);
  ibv_destroy_ah(handle);
}

DevxRig& DevxRig::connect(std::uint32_t peer, int steps) {
  FirmwareCommand commands[3];
  commands[0].set(kQpc + 0x13, 2, 3).set(kQpc + 0x48c, 4, 3).set(kQpc + 0x490, 3, 7);
  commands[0].set(kPath + 0x128, 8, 1);
  commands[1].set(kQpc + 0x40, 3, 5).set(kQpc + 0x43, 5, 30).set(kQpc + 0xa8, 24, peer);
  commands[1].set(kQpc + 0x488, 3, 3).set(kQpc + 0x4a3, 5, 12);
  set_address(commands[1]);
  commands[2].set(kQpc + 0x388, 3, 3).set(kQpc + 0x38d, 6, 077).set(kPath + 0x40, 5, 20);
  for (int step = 0; step < steps; ++step) {
    send(commands[step].set(0, 16, 0x502 + step).set(0x48, 24, qpn), qp);
  }
  return *this;
}

std::uint64_t& DevxRig::word(std::size_t index) const {
  return reinterpret_cast<std::uint64_t*>(memory + kDataOffset)[index];
}

Words DevxRig::remote(std::size_t index) const {
  return wide(options.nic_view + kDataOffset + 8 * index) + Words{region->rkey, 0};
}

Words DevxRig::local(std::size_t index, std::uint32_t bytes) const {
  return Words{bytes, region->lkey} + wide(options.nic_view + kDataOffset + 8 * index);
}

void DevxRig::write(std::uint32_t opcode, const Words& segments, std::uint32_t flags) {
  const std::uint32_t count = 1 + segments.size() / 4;
  const std::uint32_t first = opcode >> 8 << 24 | (next_index & 0xffff) << 8 | (opcode & 0xff);
  std::size_t position = 16 * next_index;
  for (const std::uint32_t value : Words{first, qpn << 8 | count, flags, 0} + segments) {
    reinterpret_cast<std::uint32_t*>(memory)[position++ % (16 << options.log_wqebbs)] =
        htobe32(value);
  }
  last_index = next_index;
  next_index += (count + 3) / 4;
}

void DevxRig::set_record() const {
  auto* record = reinterpret_cast<std::uint32_t*>(memory + kRecordOffset);
  __atomic_store_n(record + 1, htobe32(next_index & 0xffff), __ATOMIC_RELEASE);
}

void DevxRig::ring_only() const {
  const std::uint64_t value = std::uint64_t{next_index & 0xffff} << 40 | qpn << 8;
  __atomic_store_n(static_cast<std::uint64_t*>(uar->reg_addr), htobe64(value), __ATOMIC_RELEASE);
}

void DevxRig::ring() const {
  set_record();
  ring_only();
}

int DevxRig::wait(double seconds) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const auto* last_word = reinterpret_cast<std::uint32_t*>(memory + kCqOffset + 60);
  do {
    const std::uint32_t seen = be32toh(__atomic_load_n(last_word, __ATOMIC_ACQUIRE));
    if (seen >> 16 == (last_index & 0xffff)) return (seen & 0xf0) == 0 ? 0 : memory[kCqOffset + 55];
    sched_yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return -1;
}

int DevxRig::run(std::uint32_t opcode, const Words& segments) {
  write(opcode, segments);
  ring();
  return wait();
}

}  // namespace warpshmem::testing
