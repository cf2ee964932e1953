#include <array>
#include <tabi/tabi.hpp>

#ifdef WITH_FORMAT
#include <tabi/format.hpp>
#endif

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto sum = tabi::Module::load(argv[1])->get<float(tabi::Ndarray<float, 2>)>("sum").value();
  const float three = sum(std::array{1.0F, 2.0F}).value();
#ifdef WITH_FORMAT
  if (fmt::format("{}", tabi::Value(three)) != "3.0") return 1;
#endif
  return three == 3 ? 0 : 1;
}
