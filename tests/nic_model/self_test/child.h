// The model reads its settings once and ends a process that breaks a rule, so each test has a
// child.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

namespace warpshmem::testing {

using Body = std::function<void()>;

/// `settings` is like "SEED=3 MTU=1024". The child has a deadline, and its expectations count.
void expect_clean(const std::string& settings, const Body& body);

/// Expects one line from the child, which starts with `nic-model: RULE: ` and contains `words`.
void expect_broken(const std::string& rule, const std::string& words, const Body& body,
                   const std::string& settings = "");

}  // namespace warpshmem::testing
