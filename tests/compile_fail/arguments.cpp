// Each #ifdef is a misuse, with the message that it must give. Its #else is the twin that builds.

#include "prelude.hpp"

int main() {
  const auto f = make_function([](i32 /*a*/, Named<"scale", f32> /*scale*/) {});
  const auto dict = make_function([](SDict<Field<"ids", i32>, Field<"mask", i32>> /*in*/) {});
  const auto pair = make_function([](SList<i32, i32> /*in*/) {});
  const auto count = make_function([] { return 1; });
  struct Right {
    i32 mask, ids;
  };
  struct Short {
    i32 ids;
  };
  struct Misspelt {
    i32 ids, musk;
  };
  i32 number = 0;

#ifdef TOO_MANY  // tabi: too many arguments
  ok(f(1, 2, 3));
#else
  ok(f(1, 2));
#endif
#ifdef TOO_FEW  // tabi: too few arguments
  ok(f("scale"_a = 2));
#else
  ok(f(1, "scale"_a = 2));
#endif
#ifdef MISSING_KEYWORD  // tabi: missing keyword
  ok(f(1));
#else
  ok(f(1, 2.0));
#endif
#ifdef UNKNOWN_KEYWORD  // tabi: unknown keyword
  ok(f(1, "scal"_a = 2));
#else
  ok(f(1, "scale"_a = 2.0F));
#endif
#ifdef REPEATED_KEYWORD  // tabi: repeated keyword
  ok(f(1, "scale"_a = 2, "scale"_a = 3));
#else
  ok(f(1, "scale"_a = 3));
#endif
#ifdef KEYWORD_AND_POSITION  // tabi: repeated keyword
  ok(f(1, 2, "scale"_a = 3));
#else
  ok(f(1, 3));
#endif
#ifdef LATE_POSITIONAL  // tabi: a positional value follows a keyword
  ok(f("scale"_a = 2, 1));
#else
  ok(f(1, "scale"_a = 4));
#endif
#ifdef FLOAT_FOR_INTEGER  // tabi: this slot is an integer
  ok(f(1.5, 2));
#else
  ok(f(1L, 2));
#endif
#ifdef NOT_OPTIONAL  // tabi: this slot is not Optional
  ok(f(nullptr, 2));
#else
  ok(f(0, 2));
#endif
#ifdef MISSING_KEY  // tabi: missing key
  ok(dict(Short{}));
#else
  ok(dict(Right{}));
#endif
#ifdef UNKNOWN_KEY  // tabi: unknown key
  ok(dict(Misspelt{}));
#else
  ok(dict(Right{1, 2}));
#endif
#ifdef REPEATED_KEY  // tabi: repeated key
  ok(dict(std::tuple("ids"_a = 1, "ids"_a = 2)));
#else
  ok(dict(std::tuple("ids"_a = 1, "mask"_a = 2)));
#endif
#ifdef MISSING_KEY_IN_VALUE  // tabi: missing key
  ok(dict(SDict<Field<"ids", i32>, Field<"mask", i32>>{"ids"_a = 1}));
#else
  ok(dict(SDict<Field<"ids", i32>, Field<"mask", i32>>{"mask"_a = 2, "ids"_a = 1}));
#endif
#ifdef UNKEYED  // tabi: an SDict is filled by key
  ok(dict(std::tuple(1, 2)));
#else
  ok(pair(std::tuple(1, 2)));
#endif
#ifdef WRONG_ITEM_COUNT  // tabi: too many items
  ok(pair(std::tuple(1, 2, 3)));
#else
  ok(pair(std::pair(1, 2)));
#endif
#ifdef UNKNOWN_KEY_IN_GET  // tabi: unknown key
  get<"b">(SDict<Field<"a", i32>>(1));
#else
  get<"a">(SDict<Field<"a", i32>>(1));
#endif
#ifdef INTO_TEMPORARY  // tabi: this result holds no array
  ok(count.into(0)());
#else
  ok(count.into(number)());
#endif
#ifdef NARROWING_KEYWORD  // tabi: this number may not fit
  ok(dict(SDict<Field<"ids", i32>, Field<"mask", i32>>{"mask"_a = i64{2}, "ids"_a = 1}));
#else
  ok(dict(SDict<Field<"ids", i32>, Field<"mask", i32>>{"mask"_a = i8{2}, "ids"_a = 1}));
#endif
#ifdef CONST_HANDLE  // tabi: this slot is a Handle
  ok(make_function([](const Handle<int, "h">& /*h*/) {})(Handle<const int, "h">::make(1)));
#else
  ok(make_function([](const Handle<const int, "h">& /*h*/) {})(Handle<int, "h">::make(1)));
#endif
}
