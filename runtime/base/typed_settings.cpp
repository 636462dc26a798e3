#include "runtime/base/typed_settings.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"

namespace warpshmem {
namespace {

constexpr std::size_t kLargestConfFile = std::size_t{1} << 20;

bool may_be_setting(std::string_view name) {
  const std::string start = lower_case(name.substr(0, 4));
  return start.starts_with("nv") || start == "warp";
}

/// A # opens a comment at the start of a line or after a blank, but not between quotes.
std::string_view without_comment(std::string_view line) {
  for (std::size_t i = 0; i < line.size(); ++i) {
    const std::string_view before = line.substr(0, i);
    if (line[i] == '#' && (before.ends_with(' ') || before.ends_with('\t') ||
                           before.ends_with("\u00a0") || strip(before).empty())) {
      return before;
    }
    const bool opens_value = (line[i] == '"' || line[i] == '\'') && strip(before).ends_with('=');
    if (const std::size_t end = opens_value ? line.find(line[i], i + 1) : line.npos;
        end != line.npos) {
      i = end;
    }
  }
  return line;
}

/// Takes a line that ends in LF, CRLF or CR off `text`.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return line;
}

bool is_variable_name(std::string_view name) {
  return !name.empty() &&
         lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos;
}

void add_file(TypedSettings& typed, const std::string& path, bool is_expected) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  const bool is_absent =
      error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
  if (is_absent && !is_expected) return;
  const auto pass_over = [&](const std::string& reason) {
    typed.warnings.push_back(concat("the configuration file ", path, " was not read: ", reason));
  };
  if (error) return pass_over(error == std::errc::not_supported ? "not a file" : error.message());
  if (bytes > kLargestConfFile) {
    return typed.problems.push_back(concat("the configuration file ", path, " has ",
                                           format_bytes(bytes), ", but may have at most ",
                                           format_bytes(kLargestConfFile)));
  }
  std::string lines(bytes, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(lines.data(), std::ssize(lines))) {
    return pass_over(std::generic_category().message(errno));
  }
  typed.add_lines(lines, path);
}

}  // namespace

const TypedSettings::Entry* TypedSettings::find(std::string_view name) const {
  const auto found = entries.find(name);
  return found == entries.end() || found->second.text.empty() ? nullptr : &found->second;
}

void TypedSettings::add_lines(std::string_view lines, std::string_view path) {
  if (lines.find('\0') != lines.npos) {
    return problems.push_back(
        concat("the configuration file ", path, " is UTF-16 or no text at all; save it as UTF-8"));
  }
  for (int number = 1; !lines.empty(); ++number) {
    std::string_view line = strip(without_comment(take_line(lines)));
    if (line.empty()) continue;
    // The same file is often given to a shell too.
    if (line.starts_with("export ") || line.starts_with("export\t")) line.remove_prefix(7);
    const std::size_t equals = line.find('=');
    const std::string_view name = strip(line.substr(0, equals));
    const std::string origin = concat(path, ":", number, ": ");
    if (equals == line.npos || !is_variable_name(name)) {
      warnings.push_back(origin + "the line is ignored, since it is not NAME=VALUE");
    } else if (may_be_setting(name)) {
      entries[std::string(name)] = {std::string(strip(line.substr(equals + 1))), origin};
    }
  }
}

TypedSettings read_typed_settings() {
  TypedSettings typed;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::size_t equals = assignment.find('=');
    if (equals == assignment.npos || !may_be_setting(assignment)) continue;
    typed.entries.try_emplace(
        std::string(assignment.substr(0, equals)),
        TypedSettings::Entry{std::string(strip(assignment.substr(equals + 1))), ""});
  }
  add_file(typed, "/etc/nvshmem.conf", false);
  if (const auto home = environment("HOME")) add_file(typed, *home + "/.nvshmem.conf", false);
  if (const auto named = environment("NVSHMEM_CONF_FILE")) add_file(typed, *named, true);
  return typed;
}

}  // namespace warpshmem
