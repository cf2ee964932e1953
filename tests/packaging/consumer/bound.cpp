#include <array>
#include <kernels.hpp>
#include <model.hpp>
#include <tabi/tabi.hpp>
#include <type_traits>

static_assert(std::is_same_v<model::Main, kernels::Main>, "the model has changed");

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto sum = tabi::Module::load(argv[1])->get<kernels::Main>("sum").value();
  return sum(std::array{1.0F, 2.0F}).value() == 3 ? 0 : 1;
}
