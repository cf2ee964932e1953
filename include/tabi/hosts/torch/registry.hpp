// The operators that this program or library has made for PyTorch, and what Python may do to them.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tabi/hosts/torch/autograd.hpp"
#include "tabi/hosts/torch/call.hpp"
#include "tabi/hosts/tracing.hpp"
#include "tabi/version.h"

namespace tabi::inline v3::detail {

// Each function throws an Error. PyTorch cannot be told to forget a kernel, so all lasts for ever.
class TABI_HIDDEN TorchRegistry {
 public:
  // Gives the number of a new operator, which PyTorch does not know yet.
  static size_t add(const DynFunction& function) {
    const std::lock_guard lock(mutex());
    torch_runtime.start();
    auto made = std::make_unique<TorchOperator>(function);
    operators().push_back(made.get());
    return made.release(), operators().size() - 1;
  }

  static void require_namespace(std::string_view space) {
    if (is_ascii_identifier(space) && space != "aten" && space != "prim" && space != "prims")
      return;
    raise(fail(ErrorCode::malformed,
               Text() << "namespace: expected an identifier of your own, got " << Quoted{space}));
  }

  // With the schema that its signature gives.
  static void define(size_t number, const std::string& space, const std::string& name) {
    const std::lock_guard lock(mutex());
    TorchOperator& self = *operators().at(number);
    const TorchSchema schema(self.op, name);
    take_kernel(self, schema.forms);
    void* library = torch_query<void*>(torch_runtime.aoti_torch_library_init_fragment,
                                       space.c_str(), "tabi", 0U);
    if (torch_runtime.aoti_torch_library_def(library, schema.text.c_str()) != 0) {
      --kernel_count;
      self.op.refuse(
          fail(ErrorCode::failed, Text() << "torch.ops." << space << '.' << name
                                         << " exists already, or PyTorch cannot read the schema "
                                         << schema.text));
    }
    add_kernel(self, space, name, "CompositeExplicitAutograd");
    TorchAutograd::add(self, space.c_str(), name.c_str());
  }

  // A question is the number of an operator, a verb and its operands; or just "version".
  static void answer(std::span<const Json> question, Text& out) {
    if (question[0].is_string("version")) {
      out << '"' << TABI_VERSION_MAJOR << '.' << TABI_VERSION_MINOR << '.' << TABI_VERSION_PATCH
          << '"';
      return;
    }
    const std::lock_guard lock(mutex());
    const auto number = number_in<size_t>(question[0]);
    TorchOperator& self = *operators().at(number);
    const std::string& verb = question[1].text;
    const std::span operands = question.subspan(2);
    if (verb == "schema") {
      write_parameters(out, TorchSchema(self.op, operands[0].text));
    } else if (verb == "dtype") {
      out << JsonString{framework_name(torch_runtime.dtype_numbered(number_in<i32>(operands[0])))};
    } else if (verb == "copy") {
      out << add(self.function);
    } else if (verb == "define") {
      define(number, operands[0].text, operands[1].text), out << "null";
    } else if (verb == "implement") {
      implement(self, operands), out << "null";
    } else if (verb == "add autograd") {
      out << json_bool(
          TorchAutograd::add(self, operands[0].text.c_str(), operands[1].text.c_str()));
    } else if (verb == "has autograd") {
      out << json_bool(TorchAutograd::has(self.index));
    } else if (verb == "replace autograd") {
      const auto* kernel = std::bit_cast<const TorchKernel*>(number_in<size_t>(operands[0]));
      out << json_bool(TorchAutograd::replace(self.index, *kernel, operands[1].text == "true"));
    } else if (verb == "attach") {
      self.forbid_gradient = operands[0].text, out << self.index;
    } else {
      answer_about(self.op, question.subspan(1), out);
    }
  }

  static std::recursive_mutex& mutex() {
    static auto& shared = *new std::recursive_mutex;
    return shared;
  }

 private:
  // The name of each, whether it is optional, and whether it has a default.
  static void write_parameters(Text& out, const TorchSchema& schema) {
    write_array(out, schema.names.size(), [&](size_t i) {
      out << '[' << JsonString{schema.names[i]} << ',' << json_bool(schema.forms.inputs[i].optional)
          << ',' << json_bool(i + schema.default_count >= schema.names.size()) << ']';
    });
  }

  // For a schema that exists: its namespace, its name, its TorchForms, and the dispatch keys.
  static void implement(TorchOperator& self, std::span<const Json> operands) {
    TorchForms forms;
    for (const Json& each : operands[2].items) {
      const bool is_list = self.op.inputs().at(forms.inputs.size()).is_list();
      forms.inputs.push_back({each.items[0].text == "true", is_list, each.items[1].text == "true"});
    }
    for (const Json& each : operands[3].items) forms.numbers.push_back(each.text == "true");
    for (const Json& each : operands[4].items) forms.echoes.push_back(number_in<size_t>(each));
    take_kernel(self, forms);
    for (const Json& key : operands[5].items)
      add_kernel(self, operands[0].text, operands[1].text, key.text.c_str());
  }

  static void take_kernel(TorchOperator& self, const TorchForms& forms) {
    torch_runtime.require();
    if (kernel_count == most_torch_operators) {
      self.op.refuse((Text() << "can have at most " << most_torch_operators
                             << " of tabi's operators from one library")
                         .view());
    }
    self.use(forms, kernel_count);
    by_index[kernel_count++] = &self;
  }

  static void add_kernel(const TorchOperator& self, const std::string& space,
                         const std::string& name, const char* key) {
    torch_check(torch_runtime.torch_library_impl(
        new_torch_library(space.c_str(), key), name.c_str(),
        kernel_for(self.index, std::make_index_sequence<most_torch_operators>()),
        torch_api::version));
  }

  TABI_OUTLINE static void run(size_t index, torch_api::StackValue* stack, u64 inputs,
                               u64 outputs) {
    const TorchOperator& self = *by_index[index];
    // A kernel outlives a schema that Python has defined.
    if (inputs != self.inputs.size() ||
        outputs != self.op.outputs().size() + self.forms.echoes.size())
      throw std::runtime_error(std::string(self.op.name()) +
                               ": its operator now has another schema");
    if (TabiError* error = TorchCall(self, stack).run())
      throw std::runtime_error(Error(error).what());
  }
  template <size_t I>
  static void run_at(torch_api::StackValue* stack, u64 inputs, u64 outputs) {
    run(I, stack, inputs, outputs);
  }
  template <size_t... I>
  static torch_api::Kernel kernel_for(size_t index, std::index_sequence<I...> /*all*/) {
    return std::array<torch_api::Kernel, sizeof...(I)>{run_at<I>...}[index];
  }

  static std::vector<TorchOperator*>& operators() {
    static auto& all = *new std::vector<TorchOperator*>;
    return all;
  }
  static inline constinit std::array<const TorchOperator*, most_torch_operators> by_index{};
  static inline constinit size_t kernel_count = 0;
};

}  // namespace tabi::inline v3::detail
