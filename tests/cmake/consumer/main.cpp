#include <tabi/typed.hpp>

int main() {
  return tabi::make_function([](int x) { return x - 2; })(2).value();
}
