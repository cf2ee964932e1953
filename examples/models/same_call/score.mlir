func.func @score(%x: tensor<?x4xf32>, %w: tensor<4xf32>) -> tensor<?xf32> {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %first : tensor<?x4xf32>
  %room = tensor.empty(%n) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%room : tensor<?xf32>) -> tensor<?xf32>
  %y = linalg.matvec ins(%x, %w : tensor<?x4xf32>, tensor<4xf32>) outs(%zeros : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
