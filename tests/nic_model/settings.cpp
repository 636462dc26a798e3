#include "settings.h"

#include <cctype>
#include <cstdlib>
#include <initializer_list>

#include "rules.h"

namespace warpshmem::nic_model {
namespace {

std::string text(const char* name) {
  const char* value = std::getenv((std::string("NIC_MODEL_") + name).c_str());
  return value == nullptr ? "" : value;
}

std::uint64_t parse(const char* name, const std::string& digits, std::uint64_t fallback,
                    std::uint64_t most = UINT64_MAX) {
  if (digits.empty()) return fallback;
  char* end = nullptr;
  const std::uint64_t value = std::strtoull(digits.c_str(), &end, 0);
  if (std::isdigit(digits[0]) == 0 || *end != '\0' || value > most) {
    broken("setting", "NIC_MODEL_%s: '%s' is not a number up to %lu", name, digits.c_str(), most);
  }
  return value;
}

std::uint64_t number(const char* name, std::uint64_t fallback, std::uint64_t most = UINT64_MAX) {
  return parse(name, text(name), fallback, most);
}

unsigned position_in(const char* name, const std::string& value,
                     std::initializer_list<const char*> words) {
  unsigned position = 0;
  std::string listing;
  for (const char* word : words) {
    if (value.empty() || value == word) return position;
    listing += std::string(" ") + word;
    ++position;
  }
  broken("setting", "NIC_MODEL_%s: '%s' is none of%s", name, value.c_str(), listing.c_str());
}

/// The first word is the default.
unsigned choice(const char* name, std::initializer_list<const char*> words) {
  return position_in(name, text(name), words);
}

std::string before_colon(const std::string& value) { return value.substr(0, value.find(':')); }

std::string after_colon(const std::string& value) {
  const std::size_t colon = value.find(':');
  return colon == std::string::npos ? "" : value.substr(colon + 1);
}

void read_faults(Settings& all) {
  const std::string error = text("ERROR_AT");
  all.error_at = parse("ERROR_AT", before_colon(error), 0);
  all.error_syndrome = parse("ERROR_AT", after_colon(error), 0x15, 0xff);
  all.mute_at = number("MUTE_AT", 0);
  all.drop_at = number("DROP_AT", 0);
  const std::string call = text("FAIL_CALL");
  const bool named = std::isalpha(call[0]) != 0;
  all.failing_name = named ? before_colon(call) : "";
  all.failing_position = parse("FAIL_CALL", named ? after_colon(call) : call, 0);
  position_in("FAIL_CALL", all.failing_name,
              {"open", "query_port", "alloc_pd", "reg_mr", "reg_dmabuf_mr", "create_ah",
               "query_hca_cap", "alloc_uar", "reg_umem", "query_eqn", "create_cq", "create_qp",
               "rst2init", "init2rtr", "rtr2rts", "query_lag", "create_srq", "create_dct"});
}

Settings read_settings() {
  Settings all{};
  all.fabric = text("FABRIC");
  all.report = text("REPORT");
  all.seed = number("SEED", 1);
  all.hostility = number("HOSTILITY", 10, 100);
  all.delay_us = number("DELAY_US", 50, 60'000'000);
  all.bus_us = number("BUS_US", all.delay_us, 60'000'000);
  all.timeout_ms = number("TIMEOUT_MS", 3000, 3'600'000);
  all.atomic_reply = AtomicReply(choice("ATOMIC_REPLY", {"host", "big", "lying"}));
  all.atomics = Atomics(choice("ATOMICS", {"masked", "standard", "none"}));
  all.gpu_doorbell = GpuDoorbell(choice("GPU_DOORBELL", {"pin", "refuse", "driver"}));
  all.mtu = 5 - choice("MTU", {"4096", "2048", "1024", "512", "256"});
  all.devx = number("DEVX", 1, 1) != 0;
  all.dc = number("DC", 1, 1) != 0;
  all.bond = Bond(choice("BOND", {"none", "queue", "hash"}));
  all.pin_limit = number("PIN_LIMIT", UINT64_MAX);
  all.longest_pin = number("LONGEST_PIN", UINT32_MAX);
  all.real_time_clock = choice("CLOCK", {"free-running", "real-time"}) == 1;
  all.dmabuf = number("DMABUF", 1, 1) != 0;
  all.peermem = number("PEERMEM", 1, 1) != 0;
  const unsigned missing_uars = choice("UAR_TYPES", {"bf,nc", "nc", "bf", "none"});
  all.blueflame_uars = (missing_uars & 1) == 0;
  all.uncached_uars = (missing_uars & 2) == 0;
  all.leaks_fail = choice("LEAKS", {"fail", "ignore"}) == 0;
  all.uars = number("UARS", 256, 4000);
  all.trace = number("TRACE", 0, 2);
  read_faults(all);
  return all;
}

}  // namespace

const Settings& settings() {
  static const Settings* const all = new Settings(read_settings());
  return *all;
}

}  // namespace warpshmem::nic_model
