// What an IREE function says about itself, in whichever of three ways it does.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/engines/iree/runtime.hpp"
#include "tabi/impl/bind/match.hpp"

namespace tabi::inline v3::detail {

// The VM's types of a function: i and I are integers, f and F floats, and r references.
struct Convention {
  std::string_view args;  // without the fences of an async function
  std::string_view results;
  bool async = false;
};

inline std::string_view attribute(const iree_vm_function_t& function, const char* name) {
  return view_of(iree_vm_function_lookup_attr_by_name(&function, iree_make_cstring_view(name)));
}

inline Result<Convention> convention_of(const iree_vm_function_t& function) {
  const iree_vm_function_signature_t signature = iree_vm_function_signature(&function);
  iree_string_view_t args{};
  iree_string_view_t results{};
  if (TabiError* error =
          error_of(iree_vm_function_call_get_cconv_fragments(&signature, &args, &results))) {
    return Failure{error};
  }
  Convention out{view_of(args), view_of(results)};
  for (std::string_view* types : {&out.args, &out.results}) {
    if (*types == "v") *types = {};
    if (types->find_first_not_of("iIfFr") == std::string_view::npos) continue;
    return Failure{fail(ErrorCode::unsupported,
                        Text() << "the calling convention must have only i, I, f, F and r, found "
                               << Quoted{view_of(signature.calling_convention)})};
  }
  out.async = attribute(function, "iree.abi.model") == "coarse-fences" && out.args.ends_with("rr");
  if (out.async) out.args.remove_suffix(2);
  return out;
}

// Scalars narrower than 32 bits travel as the bits of an i32.
constexpr char vm_type_of(const Node& node) {
  if (node.kind != Kind::scalar) return 'r';
  if (node.dtype.code == kDLFloat && node.dtype.bits >= 32)
    return node.dtype.bits == 32 ? 'f' : 'F';
  return node.dtype.bits <= 32 ? 'i' : 'I';
}

inline Node node_for(char vm_type) {
  Node node;
  node.kind = vm_type == 'r' ? Kind::any : Kind::scalar;
  if (vm_type == 'r') return node;
  node.dtype = {vm_type == 'i' || vm_type == 'I' ? kDLInt : kDLFloat,
                vm_type == 'i' || vm_type == 'f' ? 32 : 64};
  return node;
}

inline Signature signature_for(const Convention& convention) {
  Builder builder;
  for (const u32 root : {Builder::args_node, Builder::results_node}) {
    const std::string_view types =
        root == Builder::args_node ? convention.args : convention.results;
    u32 next = builder.add_items(root, types.size());
    for (const char type : types) builder.nodes[next++] = node_for(type);
  }
  return {{}, std::move(builder)};
}

// The record whose items the VM returns: a lone one may be spread.
inline Slot vm_results(const Table& table, std::string_view types) {
  const Slot results = results_of(table);
  if (!is_lone_record(results) || results[0].size() != types.size()) return results;
  return types == "r" ? results : results[0];
}

// The first difference between two signatures of one function, as far as the second one goes.
template <class Differs>
TabiError* compare_slots(const char* source, Slot root, Slot actual, const char* label,
                         Differs differs) {
  const auto refuse = [&](const Path& path, const auto& said, const auto& found) {
    return refuse_at(
        ErrorCode::signature, path,
        Text() << source << " has " << said << ", but the compiled function has " << found);
  };
  if (root.size() != actual.size()) return refuse({label, nullptr}, root, actual);
  for (u32 i = 0; i < root.size(); ++i) {
    const Trail trail{nullptr, {root, i}, nullptr};
    if (differs(root[i], actual[i])) return refuse({label, &trail}, root[i], actual[i]);
  }
  return nullptr;
}

template <class Differs>
TabiError* compare_signatures(const char* source, const Signature& said, const Signature& actual,
                              const Convention& convention, Differs differs) {
  const Table& table = table_of(said);
  TabiError* error =
      compare_slots(source, args_of(table), args_of(table_of(actual)), "args", differs);
  return error != nullptr
             ? error
             : compare_slots(source, vm_results(table, convention.results),
                             vm_results(table_of(actual), convention.results), "results", differs);
}

inline TabiError* check_convention(const char* source, const Signature& said,
                                   const Convention& convention) {
  return compare_signatures(
      source, said, signature_for(convention), convention,
      [](Slot a, Slot b) { return vm_type_of(*a.node) != vm_type_of(*b.node); });
}

inline bool arrays_conflict(Slot a, Slot b) {
  if (a->kind != Kind::array || b->kind != Kind::array) return false;
  const bool signless =
      is_integer(a->dtype) && is_integer(b->dtype) && a->dtype.bits == b->dtype.bits;
  return (signless ? shape_conflict(a, b) : conflict_of(a, b)).in != Conflict::In::nothing;
}

// An argument that holds a result, which callers give through `into`.
struct IreeStorage {
  u32 arg;
  u32 result;
  bool raw;  // a buffer, and no view
};

struct IreeReflection {
  Convention convention;
  Signature signature;  // without fences and storage
  std::vector<IreeStorage> storage;
  bool vague;  // from the convention alone
};

// None if the text is a frontend's own, or is about something else.
inline std::optional<Signature> declaration_of(const iree_vm_function_t& function,
                                               const Convention& convention) {
  const Result<Signature> parsed = parse_signature(attribute(function, "iree.abi.declaration"));
  if (!parsed) return std::nullopt;
  Builder copy = copy_of(table_of(*parsed));
  Range& args = copy.nodes[Builder::args_node].items;
  if (convention.async && args.count == convention.args.size() + 2) args.count -= 2;
  Signature unfenced({}, std::move(copy));
  if (const Ref<TabiError> error{check_convention("", unfenced, convention)}) return std::nullopt;
  return unfenced;
}

inline Result<IreeReflection> reflect(const iree_vm_function_t& function) {
  const Result<Convention> convention = convention_of(function);
  if (!convention) return failure_of(convention);
  const std::optional<Signature> declaration = declaration_of(function, *convention);
  std::optional<Signature> said = declaration;
  if (const std::string_view json = attribute(function, "iree.abi"); !json.empty()) {
    const Result<Signature> parsed = parse_signature(json);
    if (!parsed) return failure_of(parsed);
    TabiError* error = check_convention("iree.abi", *parsed, *convention);
    // `iree.abi` is copied from the source, and says f64 where the compiler has made that f32.
    if (error == nullptr && declaration)
      error = compare_signatures("iree.abi", *parsed, *declaration, *convention, arrays_conflict);
    if (error != nullptr) return Failure{error};
    said = *parsed;
  }
  if (!said) return {*convention, signature_for(*convention), std::vector<IreeStorage>(), true};

  Builder copy = copy_of(table_of(*said));
  const Range args = copy.nodes[Builder::args_node].items;
  u32& kept = copy.nodes[Builder::args_node].items.count = 0;
  std::vector<IreeStorage> storage;
  for (u32 i = 0; i < args.count; ++i) {
    if (declaration && declaration->result_stored_in(i) >= 0) {
      storage.push_back({i, static_cast<u32>(declaration->result_stored_in(i)),
                         args_of(table_of(*declaration))[i]->raw});
    } else {
      copy.nodes[args.first + kept++] = copy.nodes[args.first + i];
    }
  }
  return {*convention, Signature({}, std::move(copy)), std::move(storage), false};
}

}  // namespace tabi::inline v3::detail
