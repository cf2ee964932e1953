#include "support/support.hpp"

namespace test::overlap_test {

TEST_CASE("the gap between outputs is found from any earlier search") {
  constexpr u64 count = 6;
  detail::OutputRanges outputs;
  detail::Footprint* end = outputs.begin();
  for (u64 i = 1; i <= count; ++i) *end++ = {100 * i, (100 * i) + 10};
  REQUIRE(outputs.finish(end, true));
  for (u64 before = 0; before <= count; ++before) {
    for (u64 i = 0; i <= count; ++i) {
      outputs.gap_at((100 * before) + 50);
      const detail::Footprint gap = outputs.gap_at((100 * i) + 50);
      CHECK(gap.begin == (i == 0 ? 0 : (100 * i) + 10));
      CHECK(gap.end == (i == count ? ~u64{0} : 100 * (i + 1)));
    }
  }
}

}  // namespace test::overlap_test
