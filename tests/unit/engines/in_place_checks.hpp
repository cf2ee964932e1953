#pragma once

#include "engine_support.hpp"

namespace test {

// What every engine that writes to the caller's buffers must do with `in_place`.
inline void check_in_place(Callee (*load)(const std::string& name)) {
  using Matrix = Ndarray<f32, Dyn, Dyn, Writable>;
  using Plain = Ndarray<f32, Dyn, Dyn>;
  Floats room{1, 2, 3, 4, 5, 6, 0, 0, 0};
  const Floats token{7, 8, 9};
  const auto grow = bind_function<Plain(Plain, Matrix)>(load("grow")).value();
  REQUIRE(outcome(grow.into(in_place(Matrix(room.data(), 3, 3)))(
              Plain(token.data(), 3, 1), Matrix(room.data(), 3, 2))) == "ok");
  CHECK(room == Floats{1, 2, 7, 3, 4, 8, 5, 6, 9});

  const Matrix square(room.data(), 3, 3);
  const auto turn = bind_function<Plain(Matrix)>(load("turn")).value();
  REQUIRE(outcome(turn.into(in_place(square))(square)) == "ok");
  CHECK(room == Floats{1, 3, 5, 2, 4, 6, 7, 8, 9});

  Floats past{1, 2};
  Floats y(2);
  const auto reread =
      bind_function<Results<Vector, Vector>(Ndarray<f32, N, Writable>)>(load("reread")).value();
  REQUIRE(outcome(reread.into(in_place(past), y)(past)) == "ok");
  CHECK(std::pair(past, y) == std::pair(Floats{-1, -2}, Floats{2, 4}));
}

}  // namespace test
