#include "tools/command_line.h"

#include <CLI/CLI.hpp>

namespace warpshmem {

CommandLine::CommandLine(const std::vector<std::string>& words, const std::vector<Flag>& flags,
                         const std::vector<std::string>& options_with_value) {
  // After "--name=", CLI11 would take the next word for the value, so a null marks the empty one.
  std::vector<std::string> unread(words.rbegin(), words.rend());
  for (std::string& word : unread) word.append(word.ends_with('=') ? 1 : 0, '\0');
  const auto unmarked = [](const std::string& word) { return word.substr(0, word.find('\0')); };

  CLI::App app;
  app.prefix_command()->set_help_flag();
  for (const Flag& flag : flags) {
    const auto take = [&] { given[flag.option].emplace_back(flag.value); };
    app.add_flag_callback(flag.names, take)->trigger_on_parse()->disable_flag_override();
  }
  for (const std::string& name : options_with_value) {
    const auto take = [&](const std::string& value) { given[name].push_back(unmarked(value)); };
    app.add_option_function<std::string>(name, take)->trigger_on_parse();
  }
  try {
    app.parse(unread);
  } catch (const CLI::ParseError&) {  // a flag has a value, or an option has none
    const std::string& word = words.at(words.size() - unread.size() - 1);
    (word.find('=') == word.npos ? lacks_value : rest.emplace_back()) = word;
  }
  for (const std::string& word : app.remaining()) rest.push_back(unmarked(word));
}

}  // namespace warpshmem
