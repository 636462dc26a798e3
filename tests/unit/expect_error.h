// Checks of the runtime's errors.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "runtime/base/error.h"

namespace warpshmem::testing {

/// Expects `action` to throw an Error with `status`, whose message contains `words`.
inline void expect_error(Status status, const std::string& words,
                         const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "no error; expected one that says: " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    EXPECT_THAT(error.what(), ::testing::HasSubstr(words));
  }
}

}  // namespace warpshmem::testing
