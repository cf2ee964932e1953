// Each #ifdef is a misuse, with the message that it must give. Its #else is the twin that builds.

#include <tabi/convert/copy.hpp>

#include "prelude.hpp"

namespace {

struct Outputs {
  Owned<Ndarray<f32, Dyn>> logits;
};

struct Image {
  f32 pixels[2]{1, 2};
};

}  // namespace

template <>
struct tabi::Marshal<Image> {
  using descriptor = Ndarray<f32, Dyn>;
  static descriptor pack(const Image& image) { return descriptor(image.pixels, 2); }
};

int main() {
  using Rows = Ndarray<f32, Dyn, 4>;
  const auto reads = make_function([](Rows /*x*/) {});
  const auto writes = make_function([](Ndarray<f32, Dyn, Writable> /*x*/) {});
  const auto keeps = make_function([](const Owned<Rows>& /*x*/) {});
  std::vector<f32> floats(8);
  const std::vector<f32>& constants = floats;
  const std::vector<f64> doubles(8);

#ifdef WRONG_ELEMENT  // tabi: wrong element type
  ok(reads(Ndarray<f64, Dyn, 4>(doubles.data(), 2)));
#else
  ok(reads(Ndarray<f32, Dyn, 4>(floats.data(), 2)));
#endif
#ifdef COPY_TO_CONST  // tabi: const data for a Writable array
  ok(copy(Rows(floats.data(), 2), Rows(floats.data(), 2)));
#else
  ok(copy(Rows(floats.data(), 2), Ndarray<f32, Dyn, 4, Writable>(floats.data(), 2)));
#endif
#ifdef WRONG_RANGE_ELEMENT  // tabi: wrong element type
  ok(writes(doubles));
#else
  ok(writes(floats));
#endif
#ifdef WRONG_POINTER  // tabi: wrong element type
  ok(reads(Rows(doubles.data(), 2)));
#else
  ok(reads(Rows(constants.data(), 2)));
#endif
#ifdef WRONG_RANK  // tabi: wrong rank
  ok(reads(Ndarray<f32, Dyn>(floats.data(), 8)));
#else
  ok(reads(Ndarray<f32, Dyn, Dyn>(floats.data(), 2, 4)));
#endif
#ifdef WRONG_STATIC_DIM  // tabi: wrong static dim
  ok(reads(Ndarray<f32, 4, 2>(floats.data())));
#else
  ok(reads(Ndarray<f32, 2, 4>(floats.data())));
#endif
#ifdef WRONG_DEVICE  // tabi: wrong device
  ok(reads(Ndarray<f32, 2, 4, Cuda>({kDLCUDA, 0}, floats.data())));
#else
  ok(reads(Ndarray<f32, 2, 4, AnyDevice>({kDLCPU, 0}, floats.data())));
#endif
#ifdef WRONG_EXTENT_COUNT  // tabi: wrong number of extents
  ok(reads(Rows(floats.data(), 2, 4)));
#else
  ok(reads(Rows(floats.data(), 2)));
#endif
#ifdef CONST_RANGE  // tabi: const data for a Writable
  ok(writes(constants));
#else
  ok(writes(std::span(floats)));
#endif
#ifdef CONST_VIEW  // tabi: const data for a Writable
  ok(writes(Ndarray<f32, 8>(floats.data())));
#else
  ok(writes(Ndarray<f32, 8, Writable>(floats.data())));
#endif
#ifdef CONST_POINTER  // tabi: const data for a Writable
  ok(writes(Ndarray<f32, Dyn, Writable>(constants.data(), 8)));
#else
  ok(writes(Ndarray<f32, Dyn, Writable>(floats.data(), 8)));
#endif
#ifdef NO_OWNER  // tabi: this array outlives the call
  ok(keeps(Rows(floats.data(), 2)));
#else
  ok(keeps(empty<Rows>(2)));
#endif
#ifdef NO_ARRAY  // tabi: this slot is an array
  ok(reads(floats.data()));
#else
  ok(reads(Tensor::empty(dtype_of<f32>, {1, 4}).value()));
#endif
#ifdef VIEW_OF_TEMPORARY  // tabi: a view of a temporary
  ok(as<Rows>(empty<Rows>(1)));
#else
  ok(as<Owned<Rows>>(empty<Rows>(1)));
#endif
#ifdef VIEW_OF_TEMPORARY_MARSHAL  // tabi: a view of a temporary
  ok(as<Ndarray<f32, 2>>(Image()));
#else
  const Image image;
  ok(as<Ndarray<f32, 2>>(image));
#endif
  const auto model = make_function([] { return Outputs{empty<Ndarray<f32, Dyn>>(2)}; });
#ifdef MEMBER_OF_TEMPORARY  // tabi: a view of a member of this temporary
  const Ndarray<f32, Dyn> logits = model()->logits;
#else
  const auto outputs = model();
  const Ndarray<f32, Dyn> logits = outputs->logits;
#endif
  return logits.size() == 2 ? 0 : 1;
}
