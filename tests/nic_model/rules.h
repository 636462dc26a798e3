// How the model speaks: one line for a broken rule, and then the process ends.
#pragma once

namespace warpshmem::nic_model {

inline constexpr int kBrokenRuleStatus = 86;

/// Prints `nic-model: RULE: details` and ends the process, without its exit handlers.
[[noreturn, gnu::format(printf, 2, 3)]] void broken(const char* rule, const char* format, ...);

/// Prints `nic-model: TOPIC: details`.
[[gnu::format(printf, 2, 3)]] void note(const char* topic, const char* format, ...);

}  // namespace warpshmem::nic_model
