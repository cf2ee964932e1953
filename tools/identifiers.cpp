#include "identifiers.hpp"

#include <algorithm>

namespace tool {
namespace {

// Keywords, the lower-case macros of the usual headers, and what the bindings themselves use.
constexpr std::string_view reserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t "
    "char32_t char8_t class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit "
    "continue"
    " contract_assert decltype default delete do double dynamic_cast else enum explicit export "
    "extern false float"
    " for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr "
    "operator or or_eq"
    " private protected public register reinterpret_cast requires return short signed sizeof static"
    " static_assert static_cast struct switch template this thread_local throw true try typedef "
    "typeid typename"
    " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " d_fileno errno far i386 interface linux math_errhandling near sched_priority small st_atime "
    "st_ctime"
    " st_mtime stderr stdin stdout unix std tabi tabi_keys ";

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_alphanumeric(char c) { return is_upper(c) || is_lower(c) || is_digit(c); }

bool may_be_macro(std::string_view name) {
  for (const std::string_view prefix :
       {"L_", "M_", "P_", "PRI", "SCN", "SYS_", "sa_", "si_", "sigev_"}) {
    if (name.starts_with(prefix)) return true;
  }
  return name.size() > 2 && std::ranges::none_of(name, is_lower);
}

bool is_reserved(std::string_view name) {
  return reserved.find(' ' + std::string(name) + ' ') != std::string_view::npos;
}

// Words joined by single underscores, starting with a letter.
std::string words_of(std::string_view name) {
  constexpr std::size_t longest = 48;
  std::string words;
  for (const char c : name) {
    if (words.size() == longest) break;
    if (is_alphanumeric(c)) words += c;
    if (!is_alphanumeric(c) && !words.empty() && words.back() != '_') words += '_';
  }
  if (words.ends_with('_')) words.pop_back();
  if (words.empty()) return "value";
  return is_digit(words[0]) ? 'n' + words : words;
}

std::string safe(const std::string& words) {
  return is_reserved(words) || may_be_macro(words) ? words + '_' : words;
}

}  // namespace

bool is_usable(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) && !is_reserved(name) &&
         std::ranges::all_of(name, [](char c) { return is_alphanumeric(c) || c == '_'; });
}

std::string identifier_for(std::string_view name) { return safe(words_of(name)); }

std::string type_name_for(std::string_view name) {
  std::string camel;
  for (bool starts = true; const char c : words_of(name)) {
    if (c != '_') camel += starts && is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
    starts = c == '_';
  }
  return safe(camel);
}

std::string Scope::take(const std::string& wanted) {
  std::string name = wanted;
  for (int& number = last_number_.try_emplace(wanted, 1).first->second;
       !taken_.insert(name).second;)
    name = wanted + (wanted.ends_with('_') ? "" : "_") + std::to_string(++number);
  return name;
}

}  // namespace tool
