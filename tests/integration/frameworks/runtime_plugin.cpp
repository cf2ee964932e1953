// Lets the Python tests cast raw bytes, and see what the runtime path packs.

#include <cstring>
#include <string>
#include <tabi/impl/reflect/reflection_reader.hpp>
#include <tabi/tabi.hpp>
#include <vector>

namespace {

using namespace tabi;
using detail::Json;

// NOLINTBEGIN(performance-no-int-to-ptr): Python passes addresses
Result<void> cast_bytes(u64 from, Str from_type, u64 to, Str to_type, i64 count) {
  const DLTensor source{reinterpret_cast<void*>(from),
                        {kDLCPU, 0},
                        1,
                        detail::dtype_named(from_type).dl(),
                        &count,
                        nullptr,
                        0};
  const Result<Tensor> cast = astype(Tensor::borrow(source).value(), detail::dtype_named(to_type));
  if (!cast) return cast.error();
  std::memcpy(reinterpret_cast<void*>(to), cast->data(),
              static_cast<std::size_t>(cast->byte_size()));
  return {};
}
// NOLINTEND(performance-no-int-to-ptr)

// {"$array": address} is a DLTensor.
Value value_of(const Json& json) {
  if (json.is(Json::Type::number)) {
    return json.text.find_first_of(".e") == std::string::npos ? Value(std::stoll(json.text))
                                                              : Value(std::stod(json.text));
  }
  if (json.is(Json::Type::array)) {
    List list;
    for (const Json& item : json.items) list.push_back(value_of(item));
    return list;
  }
  if (!json.items.empty() && json.items[0].text == "$array") {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return Tensor::borrow(*reinterpret_cast<const DLTensor*>(std::stoull(json.items[1].text)))
        .value();
  }
  Dict dict;
  for (std::size_t i = 0; i < json.items.size(); i += 2) {
    dict.set(json.items[i].text, value_of(json.items[i + 1]));
  }
  return dict;
}

// As JSON, with an array as its type, its shape and its bytes.
void write(detail::Text& out, const TabiValue& cell) {
  if (cell.kind == TABI_TENSOR) {
    const DLTensor& t = *cell.as.tensor;
    out << R"({"dtype":")" << to_string(t.dtype) << R"(","shape":)"
        << detail::Numbers{t.shape, t.ndim} << R"(,"bytes":")";
    for (const u8 byte : std::span(static_cast<const u8*>(t.data),
                                   static_cast<std::size_t>(detail::byte_count(t, 0)))) {
      out << detail::hex_digit(byte >> 4U) << detail::hex_digit(byte);
    }
    out << "\"}";
  } else if (cell.kind == TABI_LIST) {
    out << '[';
    for (std::size_t i = 0; i < cell.as.list->size; ++i) {
      write(out << (i == 0 ? "" : ","), cell.as.list->items[i]);
    }
    out << ']';
  } else if (cell.kind == TABI_FLOAT) {
    out << R"({"float":)" << cell.as.real << '}';
  } else {
    out << detail::Summary{cell};
  }
}

// The variant list for `call`, which is [args, keywords]. An empty signature is none.
Result<std::string> pack(const std::string& signature, Str call) {
  detail::Source source(call);
  Json json;
  if (!detail::JsonReader(source).document(json)) return Error(source.take_error());
  const List args = value_of(json.items[0]).as<List>().value();
  const Dict keywords = value_of(json.items[1]).as<Dict>().value();

  detail::Text text;
  const TabiCall record = [](void* state, const TabiContext*, const TabiValue* cells,
                             std::size_t count, TabiValue*, std::size_t) -> TabiError* {
    write(*static_cast<detail::Text*>(state), detail::Cells(cells, count).cell());
    return nullptr;
  };
  const TabiFunction callee{
      sizeof callee, "", signature.empty() ? nullptr : signature.c_str(), record, &text, 0, 0,
      nullptr};
  const Result<DynFunction> function = bind_function(Callee::adopt(callee).value());
  if (!function) return function.error();
  const Result<Value> result =
      function->call(std::vector<Value>(args.begin(), args.end()),
                     std::vector<NamedValue>(keywords.begin(), keywords.end()));
  if (!result) return result.error();
  return std::string(text.view());
}

}  // namespace

TABI_EXPORT(cast_bytes);
TABI_EXPORT(pack);
