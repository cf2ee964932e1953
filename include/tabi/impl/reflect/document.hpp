// JSON in a file of tensors, and how its readers refuse a part of it.
#pragma once

#include <string_view>
#include <vector>

#include "tabi/impl/reflect/json_reader.hpp"

namespace tabi::inline v3::detail {

// Whatever returns false or null has noted an error, of which the first is kept.
class Document {
 public:
  using Type = Json::Type;

  // `label` starts its errors. `text` must outlive it.
  Document(const char* label, std::string_view text) : label_(label), source_(text) {}

  bool parse(u32 most_values = max_json_values) {
    return JsonReader(source_, most_values).document(root_) && is(root_, Type::object, "an object");
  }
  const Json& root() const { return root_; }

  TABI_COLD TabiError* error() {
    const Ref<TabiError> cause(source_.take_error());
    if (!cause) return no_memory();
    // A Source takes all text for reflection.
    std::string_view message = cause->message;
    if (message.starts_with("reflection: ")) message.remove_prefix(message.find(' ') + 1);
    const auto code = static_cast<ErrorCode>(cause->code);
    return fail(code == ErrorCode::parse ? ErrorCode::malformed : code,
                Text() << label_ << ": " << message);
  }

  bool refuse(const Json& at, const Text& cause, ErrorCode code = ErrorCode::malformed) {
    return source_.refuse(at.offset, cause, code);
  }
  bool expected(const Json& found, std::string_view what) {
    return refuse(found, Text() << "expected " << what << ", found " << found);
  }
  bool is(const Json& json, Type type, const char* what) {
    return json.is(type) || expected(json, what);
  }

  // `out` is null if the object has no such key.
  bool find(const Json& object, std::string_view key, const Json*& out) {
    out = nullptr;
    if (!is(object, Type::object, "an object")) return false;
    for (size_t i = 0; i < object.items.size(); i += 2) {
      if (object.items[i].text != key) continue;
      if (out != nullptr) return refuse(object.items[i], Text() << "repeated key " << Quoted{key});
      out = &object.items[i + 1];
    }
    return true;
  }

  const Json* get(const Json& object, std::string_view key) {
    const Json* found = nullptr;
    if (!find(object, key, found)) return nullptr;
    if (found == nullptr) refuse(object, Text() << "missing key " << Quoted{key});
    return found;
  }

  bool whole(const Json& json, i64& out, i64 most = INT64_MAX) {
    out = json.is(Type::number) ? whole_number(json.text) : -1;
    return (out >= 0 && out <= most) ||
           expected(json, (Text() << "a whole number up to " << most).view());
  }

  bool wholes(const Json& json, std::vector<i64>& out) {
    if (!is(json, Type::array, "an array of numbers")) return false;
    for (const Json& item : json.items) {
      if (!whole(item, out.emplace_back())) return false;
    }
    return true;
  }

 private:
  const char* label_;
  Source source_;
  Json root_;
};

}  // namespace tabi::inline v3::detail
