// Reads its weights from files, in two scopes.
util.global private @w = #stream.parameter.named<"model"::"w"> : tensor<2xf32>
util.global private @b = #stream.parameter.named<""::"b"> : tensor<2xf32>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = util.global.load @w : tensor<2xf32>
  %b = util.global.load @b : tensor<2xf32>
  %product = arith.mulf %x, %w : tensor<2xf32>
  %y = arith.addf %product, %b : tensor<2xf32>
  return %y : tensor<2xf32>
}
