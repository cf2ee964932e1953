// An operator in the language of PyTorch's schemas.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "tabi/hosts/describe.hpp"

namespace tabi::inline v3::detail {

// What lies around a value on the stack, from the outside in.
struct StackForm {
  bool optional = false;
  bool is_list = false;
  bool optional_items = false;

  StackForm present() const { return {false, is_list, optional_items}; }
  StackForm item() const { return {optional_items}; }
};

// How a schema has what a signature takes and gives.
struct TorchForms {
  // None for an input that the signature does not call optional stands for its default.
  std::vector<StackForm> inputs;
  std::vector<bool> numbers;   // for each output, whether it is a number and no tensor
  std::vector<size_t> echoes;  // the inputs that a function with no outputs gives back
};

inline bool is_ascii_identifier(std::string_view text) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
}

TABI_COLD bool is_python_keyword(const std::string& name) {
  const std::string_view all =
      " False None True and as assert async await break class continue def del elif else except "
      "finally for from global if import in is lambda nonlocal not or pass raise return try while "
      "with yield ";
  return all.find(' ' + name + ' ') != std::string_view::npos;
}

class TorchSchema {
 public:
  // Throws an Error for what a schema cannot have.
  TABI_SMALL TorchSchema(const HostOp& op, const std::string& name) : names(names_of(op, name)) {
    if (op.writes() && std::ranges::any_of(op.outputs(), &Operand::is_list))
      op.refuse("cannot compile a call with a Writable array and a list of results");
    forms.inputs.resize(names.size());
    forms.numbers.resize(op.outputs().size());
    bool may_have_default = true;  // only if all the inputs after it have one
    for (size_t i = names.size(); i-- != 0;) {
      const Operand& input = op.inputs()[i];
      const std::string fallback = may_have_default ? spelled_default(input) : "";
      may_have_default = !fallback.empty();
      default_count += may_have_default ? 1 : 0;
      forms.inputs[i] = {input.optional || fallback == "None", input.is_list(),
                         input.slot->optional};
      Text parameter;
      write_type(parameter << (i == 0 ? "" : ", "), input, i);
      parameter << (forms.inputs[i].optional ? "? " : " ") << names[i]
                << (may_have_default ? "=" : "");
      text.insert(0, (parameter << fallback).view());
    }
    text = name + '(' + text + ") -> (";
    for (const Operand& output : op.outputs()) {
      text += &output == op.outputs().data() ? "Tensor" : ", Tensor";
      text += output.is_list() ? "[]" : "";
    }
    text += ')';
  }

  std::string text;
  std::vector<std::string> names;  // of the inputs
  size_t default_count = 0;
  TorchForms forms;

 private:
  static std::vector<std::string> names_of(const HostOp& op, const std::string& own) {
    const auto require_identifier = [&op](std::string_view name) {
      if (!is_ascii_identifier(name))
        op.refuse(
            (Text() << "takes only ASCII identifiers as names, found " << Quoted{name}).view());
    };
    require_identifier(own);
    if (is_python_keyword(own)) op.refuse("cannot compile a call of a Python keyword");
    if (op.inputs().size() > 64)
      op.refuse((Text() << "takes at most 64 inputs, found " << op.inputs().size()).view());
    std::vector<std::string> names;
    for (const Operand& input : op.inputs()) {
      require_identifier(input.name);
      const std::string name = input.name + (is_python_keyword(input.name) ? "_" : "");
      if (std::find(names.begin(), names.end(), name) != names.end())
        op.refuse((Text() << "needs distinct names, and would get two of " << Quoted{name}).view());
      names.push_back(name);
    }
    return names;
  }

  static void write_type(Text& out, const Operand& input, size_t index) {
    const std::string_view kind = kind_word(input.slot);
    // A OneOf picks the kernel's code path, so a compiler may as well fix it.
    const bool is_symbolic = kind == "int" && input.slot->values.count == 0;
    out << (is_symbolic       ? "SymInt"
            : kind == "array" ? "Tensor"
            : kind == "dtype" ? "ScalarType"
                              : kind);
    if (input.is_written()) out << "(a" << index << "!)";
    if (!input.is_list()) return;
    out << (input.slot->optional ? "?[" : "[");
    if (input.list->kind != Kind::list_of && kind == "int") out << input.list.size();
    out << ']';
  }

  // Empty if it has none. None stands for one that a schema cannot spell, unless it is a value.
  static std::string spelled_default(const Operand& input) {
    if (input.fallback == nullptr) return input.optional ? "None" : "";
    Text out;
    if (input.slot->kind != Kind::dtype && spell(out, *input.fallback))
      return std::string(out.view());
    return input.optional ? "" : "None";
  }

  static bool spell(Text& out, const TabiValue& cell) {
    if (cell.kind == TABI_LIST) {
      bool is_spelled = true;
      write_array(out, cell.as.list->size, [&](size_t i) {
        const TabiValue& item = cell.as.list->items[i];
        is_spelled = is_spelled && item.kind != TABI_STRING && spell(out, item);
      });
      return is_spelled;
    }
    if (cell.kind == TABI_STRING) {
      return out << '"' << string_in(cell) << '"', std::ranges::all_of(string_in(cell), [](char c) {
               return is_ascii_identifier(std::string{'_', c}) ||
                      std::string_view(" .,:/+-").find(c) != std::string_view::npos;
             });
    }
    if (cell.kind == TABI_BOOL) return out << (cell.as.integer != 0 ? "True" : "False"), true;
    if (cell.kind == TABI_FLOAT) {
      JsonWriter(out).real(cell.as.real);
      return !out.view().ends_with('}');  // as one that is not finite does
    }
    out << cell.as.integer;
    return cell.kind == TABI_INT ? cell.as.integer != INT64_MIN
                                 : cell.kind == TABI_UINT && cell.as.integer >= 0;
  }
};

}  // namespace tabi::inline v3::detail
