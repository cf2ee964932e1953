func.func @add(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %a, %b : tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func @same(%a: tensor<?xf32>) -> tensor<?xf32> { return %a : tensor<?xf32> }
func.func @constant() -> tensor<4xf32> {
  %0 = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func @mixed(%a: tensor<?x4xf32>, %n: tensor<4xi32>) -> (tensor<?x4xf32>, tensor<4xi32>, tensor<4xi1>) {
  %0 = math.tanh %a : tensor<?x4xf32>
  %1 = arith.muli %n, %n : tensor<4xi32>
  %2 = arith.cmpi sgt, %1, %n : tensor<4xi32>
  return %0, %1, %2 : tensor<?x4xf32>, tensor<4xi32>, tensor<4xi1>
}
func.func @demoted(%a: tensor<?xf64>) -> tensor<?xf64> { return %a : tensor<?xf64> }
util.func public @stale(%a: tensor<?xf64>) -> tensor<?xf64> attributes {
    iree.abi = "{\"a\":[[\"ndarray\",\"f64\",1,null]],\"r\":[[\"ndarray\",\"f64\",1,null]]}"} {
  util.return %a : tensor<?xf64>
}
util.func public @garbled() attributes {iree.abi = "{\"a\":["} { util.return }

func.func @scalars(%a: i8, %b: i1, %c: f32, %d: i64) -> (i8, i1, f32, i64) {
  %true = arith.constant true
  %0 = arith.addi %a, %a : i8
  %1 = arith.xori %b, %true : i1
  %2 = arith.addf %c, %c : f32
  %3 = arith.addi %d, %d : i64
  return %0, %1, %2, %3 : i8, i1, f32, i64
}
func.func @halves(%h: f16, %a: tensor<2xf16>) -> (tensor<2xf16>, f16) {
  %0 = flow.tensor.splat %h : tensor<2xf16>
  %1 = arith.addf %0, %a : tensor<2xf16>
  return %1, %h : tensor<2xf16>, f16
}
func.func @bytes(%a: tensor<2xi8>, %b: tensor<2xi1>) -> tensor<2xi8> {
  %0 = arith.addi %a, %a : tensor<2xi8>
  %1 = arith.select %b, %0, %a : tensor<2xi1>, tensor<2xi8>
  return %1 : tensor<2xi8>
}

util.func public @keywords(%a: i32, %b: i32) -> (i32, i32) attributes {
    iree.abi = "{\"a\":[[\"named\",\"a\",\"i32\"],[\"named\",\"b\",\"i32\"]],\"r\":[[\"sdict\",[\"difference\",\"i32\"],[\"sum\",\"i32\"]]]}"} {
  %0 = arith.subi %a, %b : i32
  %1 = arith.addi %a, %b : i32
  util.return %0, %1 : i32, i32
}
util.func public @nested(%list: !util.list<?>) -> (!util.list<?>, i32) attributes {
    iree.abi = "{\"a\":[[\"sdict\",[\"n\",\"i32\"],[\"xs\",[\"py_homogeneous_list\",[\"ndarray\",\"f32\",1,null]]]]],\"r\":[[\"py_homogeneous_list\",[\"ndarray\",\"f32\",1,null]],\"i32\"]}"} {
  %first = arith.constant 0 : index
  %second = arith.constant 1 : index
  %n = util.list.get %list[%first] : !util.list<?> -> i32
  %xs = util.list.get %list[%second] : !util.list<?> -> !util.list<?>
  util.return %xs, %n : !util.list<?>, i32
}
util.func public @free_text(%a: tensor<2xi32>, %n: i32) -> (tensor<2xi32>, i32) attributes {
    iree.abi.declaration = "def free_text(a, n): ..."} {
  %0 = arith.addi %a, %a : tensor<2xi32>
  util.return %0, %n : tensor<2xi32>, i32
}
func.func @text(%a: !util.buffer) -> !util.buffer { return %a : !util.buffer }
func.func @buffer_of(%a: !hal.buffer_view) -> !hal.buffer {
  %0 = hal.buffer_view.buffer<%a : !hal.buffer_view> : !hal.buffer
  return %0 : !hal.buffer
}
func.func @length_of(%a: !hal.buffer) -> index {
  %0 = hal.buffer.length<%a : !hal.buffer> : index
  return %0 : index
}

util.global private mutable @total = dense<0.0> : tensor<1xf32>
func.func @accumulate(%a: tensor<1xf32>) -> tensor<1xf32> {
  %0 = util.global.load @total : tensor<1xf32>
  %1 = arith.addf %0, %a : tensor<1xf32>
  util.global.store %1, @total : tensor<1xf32>
  return %1 : tensor<1xf32>
}
util.global private mutable @kept : !hal.buffer_view
func.func @keep(%a: !hal.buffer_view) -> !hal.buffer_view {
  %0 = util.global.load @kept : !hal.buffer_view
  util.global.store %a, @kept : !hal.buffer_view
  return %a : !hal.buffer_view
}
func.func @kept_view() -> !hal.buffer_view {
  %0 = util.global.load @kept : !hal.buffer_view
  return %0 : !hal.buffer_view
}
func.func @update(%a: tensor<4xf32>, %b: tensor<2xf32>) -> tensor<4xf32> {
  %0 = tensor.insert_slice %b into %a[0][2][1] : tensor<2xf32> into tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func @later(%a: tensor<?xf32>) -> tensor<?xf32> attributes {iree.abi.model = "coarse-fences"} {
  %0 = arith.addf %a, %a : tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func @stored(%out: !hal.buffer {iree.abi.output = 0 : index}, %a: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %a, %a : tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func @stored_fixed(%a: tensor<2xf32>, %out: !hal.buffer_view {iree.abi.output = 0 : index}) -> tensor<2xf32> {
  %0 = arith.addf %a, %a : tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func @failing(%code: i32) {
  util.status.check_ok %code, "the module says no"
  return
}

// The compiler makes these add to `%c` where it lies.
func.func @overwrite(%a: tensor<1x1xf32>, %c: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<1x1xf32>, tensor<1x1xf32>) outs(%c : tensor<1x1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}
util.func public @overwrite_items(%a: tensor<1x1xf32>, %list: !util.list<?>) -> (tensor<1x1xf32>, tensor<1x1xf32>) {
  %first = arith.constant 0 : index
  %second = arith.constant 1 : index
  %view0 = util.list.get %list[%first] : !util.list<?> -> !hal.buffer_view
  %view1 = util.list.get %list[%second] : !util.list<?> -> !hal.buffer_view
  %c0 = hal.tensor.import %view0 : !hal.buffer_view -> tensor<1x1xf32>
  %c1 = hal.tensor.import %view1 : !hal.buffer_view -> tensor<1x1xf32>
  %0 = linalg.matmul ins(%a, %a : tensor<1x1xf32>, tensor<1x1xf32>) outs(%c0 : tensor<1x1xf32>) -> tensor<1x1xf32>
  %1 = linalg.matmul ins(%a, %a : tensor<1x1xf32>, tensor<1x1xf32>) outs(%c1 : tensor<1x1xf32>) -> tensor<1x1xf32>
  util.return %0, %1 : tensor<1x1xf32>, tensor<1x1xf32>
}

func.func @widen_i2(%a: tensor<2x4xi2>) -> (tensor<2x4xi32>, tensor<8xi2>) {
  %0 = arith.extsi %a : tensor<2x4xi2> to tensor<2x4xi32>
  %1 = arith.constant dense<[0, 1, -2, -1, 1, 1, 0, -2]> : tensor<8xi2>
  return %0, %1 : tensor<2x4xi32>, tensor<8xi2>
}
func.func @widen_i4(%a: tensor<2x4xi4>) -> (tensor<2x4xi32>, tensor<8xi4>) {
  %0 = arith.extsi %a : tensor<2x4xi4> to tensor<2x4xi32>
  %1 = arith.constant dense<[0, 1, -2, -1, 1, 1, 0, -2]> : tensor<8xi4>
  return %0, %1 : tensor<2x4xi32>, tensor<8xi4>
}
func.func @make_i3() -> tensor<4xi3> {
  %0 = arith.constant dense<[1, 2, 3, 0]> : tensor<4xi3>
  return %0 : tensor<4xi3>
}
func.func @make_i6() -> tensor<4xi6> {
  %0 = arith.constant dense<[1, 2, 3, 0]> : tensor<4xi6>
  return %0 : tensor<4xi6>
}
func.func @make_i24() -> tensor<4xi24> {
  %0 = arith.constant dense<[1, 2, 3, 0]> : tensor<4xi24>
  return %0 : tensor<4xi24>
}
