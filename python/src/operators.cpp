// What tabi/_operators asks of the extension.

#include "support.hpp"
// Python.h must come first.
#include <tabi/hosts/torch/registry.hpp>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

Object bytes_of(std::string_view text) {
  return checked(PyBytes_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size())));
}

}  // namespace

Object signature_tree(PyObject* args) {
  PyObject* function = nullptr;
  parse(args, "O", &function);
  const std::optional<Signature> signature = function_in(function).signature();
  if (!signature) return Object::share(Py_None);
  Text out;
  write_node(out << '[', args_of(table_of(*signature)));
  write_node(out << ',', results_of(table_of(*signature)));
  return bytes_of((out << ']').view());
}

Object ask_xla(PyObject* args) {
  PyObject* capsule = nullptr;
  const char* question = nullptr;
  parse(args, "Oy", &capsule, &question);
  const HostOp& op = *in_capsule<operator_capsule, SharedOp>(capsule);
  return bytes_of(reply_to(question, [&op](std::span<const Json> parts, Text& out) {
    if (parts[0].text != "workspace") return answer_about(op, parts, out);
    out << workspace_bytes(op, parts[1], number_in<int>(parts[2]));
  }));
}

Object torch_operator(PyObject* args) {
  PyObject* function = nullptr;
  parse(args, "O", &function);
  return checked(PyLong_FromSize_t(TorchRegistry::add(function_in(function))));
}

Object check_torch_namespace(PyObject* args) {
  const char* space = nullptr;
  parse(args, "s", &space);
  TorchRegistry::require_namespace(space);
  return Object::share(Py_None);
}

Object ask_torch(PyObject* args) {
  const char* question = nullptr;
  parse(args, "y", &question);
  return bytes_of(reply_to(question, TorchRegistry::answer));
}

}  // namespace py
}  // namespace tabi::inline v3::detail
