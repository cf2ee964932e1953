#pragma once

#include <span>
#include <string>
#include <tabi/typed.hpp>
#include <tuple>
#include <vector>

using namespace tabi;

// A twin must also run.
template <class T>
void ok(const Result<T>& result) {
  static_cast<void>(result.value());
}
