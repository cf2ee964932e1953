// A signature as an inspect.Signature. Its annotations are tabi's text for each slot.
#pragma once

#include <string_view>
#include <utility>

#include "tabi/interop/python/object.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

class Parameters {
 public:
  // `table` is null for a function without reflection.
  TABI_COLD static Object signature(const Table* table) {
    Parameters made;
    made.inspect_ = Object(PyImport_ImportModule("inspect"));
    if (made.inspect_) made.is_reserved_ = imported("keyword", "iskeyword");
    if (made.is_reserved_) made.list_ = Object(PyList_New(0));
    if (made.list_) made.keywords_ = Object(PyDict_New());
    if (!made.keywords_) return {};
    const bool added = table != nullptr
                           ? made.add_all(args_of(*table)) && made.annotate(results_of(*table))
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
    if (!keywords || (has_default && !put(keywords, "default", Object::share(Py_None))) ||
        (slot.node != nullptr && !put(keywords, "annotation", new_str(Text() << slot)))) {
      return false;
    }
    const Object made = create("Parameter", Py_BuildValue("(Oi)", name.get(), +passing), keywords);
    return made && PyList_Append(list_.get(), made.get()) == 0;
  }

  // Whether Python can write it as `name=value`.
  bool has_usable_name(Slot slot) const {
    const Object name = slot->named ? new_str(slot.name()) : Object();
    const Object reserved(name ? PyObject_CallOneArg(is_reserved_.get(), name.get()) : nullptr);
    PyErr_Clear();
    return reserved.get() == Py_False && PyUnicode_IsIdentifier(name.get()) == 1;
  }

  static bool names(Slot record, std::string_view name) {
    for (u32 i = 0; i < record.size(); ++i) {
      if (record[i]->named && record[i].name() == name) return true;
    }
    return false;
  }

  // `name`, with underscores until no argument has it.
  static Object invented(Text& name, Slot root) {
    const auto has_it = [&](Slot slot) { return slot->named && slot.name() == name.view(); };
    while (name.complete() && any_slot(root, has_it)) name << '_';
    return new_str(name);
  }

  bool add_all(Slot root) {
    u32 count = root.size();
    const bool has_rest = count != 0 && root[count - 1]->kind == Kind::kwargs;
    if (has_rest) --count;
    // Python wants both the keywords and the defaults at the end.
    u32 first_keyword = count;
    while (first_keyword > 0 && has_usable_name(root[first_keyword - 1])) --first_keyword;
    u32 first_default = count;
    while (first_default > 0 && root[first_default - 1]->optional) --first_default;

    for (u32 i = 0; i < count; ++i) {
      const Object name =
          has_usable_name(root[i]) ? new_str(root[i].name()) : invented(Text() << "arg" << i, root);
      if (!add(name, i < first_keyword ? positional : either, root[i], i >= first_default)) {
        return false;
      }
    }
    return !has_rest || add_rest(root, root[count]);
  }

  bool add_rest(Slot root, Slot rest) {
    bool all_shown = true;
    for (u32 i = 0; i < rest.size(); ++i) {
      if (!has_usable_name(rest[i]) || names(root, rest[i].name())) {
        all_shown = false;
      } else if (!add(new_str(rest[i].name()), keyword, rest[i], rest[i]->optional)) {
        return false;
      }
    }
    return all_shown || add(invented(Text() << "kwargs", root), var_keyword, rest, false);
  }

  bool annotate(Slot results) {
    return put(keywords_, "return_annotation",
               results.size() == 0
                   ? Object::share(Py_None)
                   : new_str(Text() << (results.size() == 1 ? results[0] : results)));
  }

  Object inspect_;
  Object is_reserved_;
  Object list_;
  Object keywords_;
};

}  // namespace py
}  // namespace tabi::inline v2::detail
