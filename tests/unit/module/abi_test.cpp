// What a C caller can get wrong.

#include <array>

#include "support/support.hpp"

namespace test::abi_test {

TEST_CASE("unknown kinds, null pointers and wrong counts are errors") {
  const auto typed = make_function(
      [](Ndarray<f32, Dyn> /*x*/, Named<"list", SList<Str, bool>> /*list*/) { return 1; });
  const auto reordered =
      bind_function<i32(Named<"list", SList<Str, bool>>, Ndarray<f32, Dyn>)>(typed.callee())
          .value();
  Sample x({1});
  TabiString text{"a", 1};
  TabiValue items[] = {{TABI_STRING, 0, {.string = &text}}, {TABI_BOOL, 0, {.integer = 1}}};
  TabiList list{items, 2};
  TabiValue result{};
  const TabiValue tensor_cell{TABI_TENSOR, 0, {.tensor = &x.dl}};
  const TabiValue list_cell{TABI_LIST, 0, {.list = &list}};

  const auto code = [&](const TabiValue& tensor, const TabiValue& container) {
    const std::string direct = call_raw(typed.callee(), {tensor, container}, &result, 1);
    CHECK(call_raw(reordered.callee(), {container, tensor}, &result, 1) == direct);
    return direct.substr(0, direct.find(','));
  };
  CHECK(code(tensor_cell, list_cell) == "ok");
  CHECK(code({42, 0, {}}, list_cell) == "args[0]: must be a well-formed value");
  CHECK(code({TABI_TENSOR, 0, {}}, list_cell) == "args[0]: must be a well-formed value");
  CHECK(code(tensor_cell, {TABI_LIST, 0, {}}) == "args.list: must be a well-formed value");
  items[1].as.integer = 2;
  CHECK(code(tensor_cell, list_cell) == "args.list[1]: must be a well-formed value");
  text.data = nullptr;
  CHECK(code(tensor_cell, list_cell) == "args.list[0]: must be a well-formed value");
  list.items = nullptr;
  CHECK(code(tensor_cell, list_cell) == "args.list: must be a well-formed value");

  for (const Callee& callee : {typed.callee(), reordered.callee()}) {
    CHECK(call_raw(callee, {tensor_cell}, &result, 1)
              .starts_with("args: must have 2 arguments, found 1; expected ("));
    CHECK(call_raw(callee, {tensor_cell, list_cell}, &result, 0) ==
          "results: must have room for 1 result, found 0");
    CHECK(call_raw(callee, {tensor_cell, list_cell}, nullptr, 1) ==
          "results: must have room for 1 result, found a null pointer");
    CHECK(Error(callee.abi().call(callee.abi().state, nullptr, nullptr, 2, &result, 1)).code() ==
          ErrorCode::malformed);
  }
}

TEST_CASE("a record that the caller did not lay out comes back as a counted list") {
  const auto f =
      make_function([] { return Owned<SList<i32, STuple<Str>>>(1, STuple<Owned<Str>>("two")); });
  TabiValue result{};
  REQUIRE(call_raw(f.callee(), {}, &result, 1) == "ok");
  CHECK(result.flags == TABI_COUNTED);
  CHECK(result.as.list->items[0].as.integer == 1);
  CHECK(result.as.list->items[1].as.list->items[0].as.string->size == 3);
  tabi_release(tabi_object_of(&result));
}

TEST_CASE("a list that contains itself cannot be kept") {
  TabiValue cell{};
  TabiList list{&cell, 1};
  cell = {TABI_LIST, 0, {.list = &list}};
  CHECK(call_raw(accepts<Owned<Any>>().callee(), {cell})
            .starts_with("args[0]: must nest at most 64 levels deep"));
}

TEST_CASE("the numbers and sizes of abi.h never change") {
  STATIC_CHECK(std::array<int, 10>{TABI_NULL, TABI_BOOL, TABI_INT, TABI_UINT, TABI_FLOAT,
                                   TABI_STRING, TABI_TENSOR, TABI_LIST, TABI_DICT,
                                   TABI_HANDLE} == std::array{0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  STATIC_CHECK(std::array<int, 5>{TABI_COUNTED, TABI_READ_ONLY, TABI_PADDED, TABI_UNOWNED,
                                  TABI_DESTINATION} == std::array{1, 2, 4, 8, 16});
  STATIC_CHECK((TABI_IN_PLACE == 32 && TABI_ERROR_CANCELLED == 19 && sizeof(TabiContext) == 32));
  STATIC_CHECK(std::array<int, 4>{TABI_FUNCTION_CHECKED, TABI_FUNCTION_SIGNLESS,
                                  TABI_FUNCTION_LOOSE_DIMS,
                                  TABI_FUNCTION_TAKES_DICTS} == std::array{1, 2, 4, 8});
  STATIC_CHECK(std::array<int, 4>{TABI_ALIASED, TABI_FUNCTION_MAY_ALIAS, TABI_FUNCTION_THREADS,
                                  TABI_FUNCTION_OVERLOAD} == std::array{64, 64, 128, 256});
  STATIC_CHECK((TABI_ORDERED == 128 && TABI_FUNCTION_CAPTURABLE == 512));
  STATIC_CHECK(std::array<int, 18>{TABI_ERROR_FAILED, TABI_ERROR_TYPE, TABI_ERROR_ARITY,
                                   TABI_ERROR_SHAPE, TABI_ERROR_LAYOUT, TABI_ERROR_DEVICE,
                                   TABI_ERROR_ACCESS, TABI_ERROR_RANGE, TABI_ERROR_MALFORMED,
                                   TABI_ERROR_PARSE, TABI_ERROR_SIGNATURE, TABI_ERROR_NOT_FOUND,
                                   TABI_ERROR_NOT_PLUGIN, TABI_ERROR_VERSION, TABI_ERROR_REPLACED,
                                   TABI_ERROR_LIMIT, TABI_ERROR_UNSUPPORTED,
                                   TABI_ERROR_NO_MEMORY} ==
               std::array{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18});
  // The header pins each field's offset itself. Records that start with their size may only grow.
  STATIC_CHECK((sizeof(TabiValue) == 16 && sizeof(TabiObject) == 16 &&
                sizeof(TabiListObject) == 40 && sizeof(TabiError) == 40));
  STATIC_CHECK((offsetof(TabiFunction, trusted) == 56 && offsetof(TabiContext, allocator) == 24 &&
                offsetof(TabiAllocator, convert) == 24 &&
                offsetof(TabiModule, function_count) == 24));
}

TEST_CASE("a function's record may be shorter or longer than this version's") {
  struct {
    TabiFunction function;
    u64 from_the_future;
  } record{make_function([] {}).callee().abi(), 1};
  record.function.name = "f";
  record.function.signature = nullptr;
  record.function.struct_size = sizeof record;
  CHECK(Callee::adopt(record.function).value().abi().flags == TABI_FUNCTION_CHECKED);
  record.function.struct_size = offsetof(TabiFunction, flags);
  CHECK(Callee::adopt(record.function).value().abi().flags == 0);
  record.function.call = nullptr;
  CHECK(outcome(Callee::adopt(record.function)) == "f: a TabiFunction's call must not be null");
  record.function.struct_size = 8;
  CHECK(Callee::adopt(record.function).error().code() == ErrorCode::malformed);
}

}  // namespace test::abi_test
