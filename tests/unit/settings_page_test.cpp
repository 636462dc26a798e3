#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "runtime/base/settings.h"
#include "runtime/base/text.h"

namespace warpshmem {
namespace {

std::string table_of_settings() {
  std::string table =
      "| Setting | Takes | Default | Same on all PEs | Meaning |\n|---|---|---|---|---|\n";
  for (const SettingSpec& spec : setting_table()) {
    const std::string_view initial = spec.default_text;
    table += concat("| `", spec.name, "` | ", spec.accepted(), " | ",
                    initial.empty() ? "" : concat("`", initial, "`"), " | ",
                    spec.agreement == SettingSpec::Agreement::same_on_all_pes ? "yes" : "", " | ",
                    spec.help, " |\n");
  }
  return table;
}

TEST(SettingsPage, EndsWithTheTable) {
  const std::string path = DOCS_FOLDER "/settings.md";
  std::ostringstream page;
  page << std::ifstream(path).rdbuf();
  const std::string current =
      page.str().substr(0, page.str().find("| Setting |")) + table_of_settings();
  if (std::getenv("UPDATE_DOCS") != nullptr) std::ofstream(path) << current;
  EXPECT_EQ(page.str(), current) << "UPDATE_DOCS=1 makes this test write the table anew";
}

}  // namespace
}  // namespace warpshmem
