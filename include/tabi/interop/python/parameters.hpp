// A signature as an inspect.Signature. Its annotations are tabi's text for each slot.
#pragma once

#include <utility>

#include "tabi/impl/dynamic/plan.hpp"
#include "tabi/interop/python/fast_reader.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

class Parameters {
 public:
  // `plan` is null for a function without reflection.
  TABI_COLD static Object signature(const Plan* plan) {
    Parameters made;
    made.plan_ = plan;
    made.inspect_ = Object(PyImport_ImportModule("inspect"));
    if (made.inspect_) made.is_reserved_ = imported("keyword", "iskeyword");
    if (made.is_reserved_) made.list_ = Object(PyList_New(0));
    if (made.list_) made.taken_ = Object(PySet_New(nullptr));
    // Python would refuse a default before a parameter that has none, though `bind` handles it.
    if (made.taken_)
      made.keywords_ = Object(Py_BuildValue("{s:O}", "__validate_parameters__", Py_False));
    if (!made.keywords_) return {};
    const bool added = plan != nullptr ? made.add_all(args_of(plan->table())) &&
                                             made.annotate(results_of(plan->table()))
                                       : made.add(new_str("args"), var_positional, {}, false);
    if (!added) return {};
    return made.create("Signature", Py_BuildValue("(O)", made.list_.get()), made.keywords_);
  }

 private:
  // The values of inspect.Parameter.kind.
  enum Passing : u8 { positional, either, var_positional, keyword, var_keyword };

  Object create(const char* name, PyObject* new_args, const Object& keywords) const {
    const Object args(new_args);
    const Object type(args ? PyObject_GetAttrString(inspect_.get(), name) : nullptr);
    return Object(type ? PyObject_Call(type.get(), args.get(), keywords.get()) : nullptr);
  }

  static bool put(const Object& dict, const char* key, const Object& value) {
    return value && PyDict_SetItemString(dict.get(), key, value.get()) == 0;
  }

  bool add(const Object& name, Passing passing, Slot slot, bool has_default) {
    const Object keywords(name ? PyDict_New() : nullptr);
    if (!keywords || (has_default && !put(keywords, "default", default_of(slot))) ||
        (slot.node != nullptr && !put(keywords, "annotation", new_str(Text() << slot)))) {
      return false;
    }
    const Object made = create("Parameter", Py_BuildValue("(Oi)", name.get(), +passing), keywords);
    return made && PyList_Append(list_.get(), made.get()) == 0;
  }

  Object default_of(Slot slot) const {
    if (!slot.has_default()) return Object::share(Py_None);
    if (slot->kind == Kind::dtype)
      return new_str(Text() << DTypeText{dtype_in(slot.default_cell())});
    const Object form = form_for(slot);
    return form ? from_result(*plan_, slot, form.get(), slot.default_cell(), {}) : Object();
  }

  // Whether Python can write it as `name=value`.
  bool has_usable_name(Slot slot) const {
    const Object name = slot->named ? new_str(slot.name()) : Object();
    const Object reserved(name ? PyObject_CallOneArg(is_reserved_.get(), name.get()) : nullptr);
    PyErr_Clear();
    return reserved.get() == Py_False && PyUnicode_IsIdentifier(name.get()) == 1;
  }

  // `name`, with underscores until no argument has it.
  Object invented(Text& name) const {
    Object made = new_str(name);
    while (made && PySet_Contains(taken_.get(), made.get()) == 1) made = new_str(name << '_');
    return made;
  }

  bool add_all(Slot root) {
    const auto fails_to_note = [&](Slot slot) {
      const Object name = slot->named ? new_str(slot.name()) : Object();
      return slot->named && (!name || PySet_Add(taken_.get(), name.get()) != 0);
    };
    if (any_slot(root, fails_to_note)) return false;
    u32 count = root.size();
    const bool has_rest = count != 0 && root[count - 1]->kind == Kind::kwargs;
    if (has_rest) --count;
    // Python wants the keywords at the end. What is optional can be left out if all that is
    // required after it is among those.
    u32 first_keyword = count;
    while (first_keyword > 0 && has_usable_name(root[first_keyword - 1])) --first_keyword;
    u32 first_default = first_keyword;
    while (first_default > 0 && root[first_default - 1].may_be_left_out()) --first_default;

    for (u32 i = 0; i < count; ++i) {
      const Object name =
          has_usable_name(root[i]) ? new_str(root[i].name()) : invented(Text() << "arg" << i);
      if (!add(name, i < first_keyword ? positional : either, root[i],
               i >= first_default && root[i].may_be_left_out())) {
        return false;
      }
    }
    return !has_rest || add_rest(root, root[count]);
  }

  bool add_rest(Slot root, Slot rest) {
    bool all_shown = true;
    for (u32 i = 0; i < rest.size(); ++i) {
      if (!has_usable_name(rest[i]) || plan_->find(root, rest[i].name()) != nullptr) {
        all_shown = false;
      } else if (!add(new_str(rest[i].name()), keyword, rest[i], rest[i]->optional)) {
        return false;
      }
    }
    return all_shown || add(invented(Text() << "kwargs"), var_keyword, rest, false);
  }

  bool annotate(Slot results) {
    return put(keywords_, "return_annotation",
               results.size() == 0
                   ? Object::share(Py_None)
                   : new_str(Text() << (results.size() == 1 ? results[0] : results)));
  }

  const Plan* plan_ = nullptr;
  Object inspect_;
  Object is_reserved_;
  Object list_;
  Object taken_;  // a set of the names in the arguments, at any depth
  Object keywords_;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
