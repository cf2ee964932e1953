"""What a file that uses tabi costs to compile, at -O2, beside the same file with tvm-ffi."""

import argparse
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

README_PLUGIN = Path(__file__).parents[2] / "examples/score/kernels.cpp"

TVM_FFI_CHECK = """#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
using tvm::ffi::TensorView;
static const float* checked(TensorView t, int64_t batch) {
  const DLDataType f32{kDLFloat, 32, 1};
  TVM_FFI_ICHECK(t.dtype() == f32 && t.device().device_type == kDLCPU && t.ndim() == 2 &&
                 t.size(0) == batch && t.size(1) == 4 && t.IsContiguous()) << "expected f32[n,4]";
  return static_cast<const float*>(t.data_ptr());
}
"""

TVM_FFI_EXPORT = (
    TVM_FFI_CHECK
    + """static double f(TensorView a, TensorView b, TensorView c) {
  const int64_t batch = a.ndim() == 2 ? a.size(0) : -1;
  return *checked(a, batch) + *checked(b, batch) + *checked(c, batch);
}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(f, f);
"""
)

HOST = """#include <cstdio>
#include <tabi/tabi.hpp>
using namespace tabi;
inline constexpr auto B = Dim<"batch">;
using Score = Ndarray<f32, B>(Ndarray<f32, B, 4>, Ndarray<f32, 4>, Named<"scale", f32>);
int main(int, char** argv) {
  const auto score = Module::load(argv[1]).value().get<Score>("score").value();
  const f32 rows[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  const auto y = score(Ndarray<f32, B, 4>(rows, 2), Ndarray<f32, 4>(rows), 0.5F).value();
  std::printf("%f\\n", y(0));
}
"""

TVM_FFI_HOST = """#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/module.h>
#include <cstdio>
namespace ffi = tvm::ffi;
int main(int, char** argv) {
  const ffi::Module module = ffi::Module::LoadFromFile(argv[1]);
  const ffi::Function score = module->GetFunction("score").value();
  float rows[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  int64_t shape[] = {2, 4};
  DLTensor x{rows, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  DLTensor w{rows, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape + 1, nullptr, 0};
  const auto y = score(&x, &w, 0.5).cast<ffi::Tensor>();
  std::printf("%f\\n", *static_cast<const float*>(y.data_ptr()));
}
"""


def exports(header: str, count: int) -> str:
    """Functions of three tensors, each with a signature of its own."""
    lines = [f"#include <tabi/{header}>", "using namespace tabi;"]
    for i in range(count):
        lines += [
            f'using Rows{i} = Ndarray<f32, Dim<"batch">, {4 + i}>;',
            f"static f64 sum{i}(Rows{i} a, Rows{i} b, Rows{i} c) {{",
            "  return a(0, 0) + b(0, 0) + c(0, 0);",
            "}",
            f"TABI_EXPORT(sum{i});",
        ]
    return "\n".join(lines)


def wide(count: int) -> str:
    """One function of that many named arrays: exported, and called by keyword."""
    types = ", ".join(f'Named<"a{i}", Rows>' for i in range(count))
    keywords = ", ".join(f'"a{i}"_a = x' for i in reversed(range(count)))
    return f"""#include <tabi/typed.hpp>
using namespace tabi;
using Rows = Ndarray<f32, Dim<"batch">, 4>;
static void f({types}) {{}}
TABI_EXPORT(f);
bool call(const Function<decltype(f)>& g, Rows x) {{ return bool(g({keywords})); }}
"""


def tvm_ffi_wide(count: int) -> str:
    """The same for tvm-ffi, which has no keywords, with packed arguments and a loop.

    That is its cheapest form by far: with 20 typed parameters it already takes four times as long.
    """
    return f"""{TVM_FFI_CHECK}
extern "C" TVM_FFI_DLL_EXPORT int __tvm_ffi_f(void*, const TVMFFIAny* cells, int n, TVMFFIAny*) {{
  TVM_FFI_SAFE_CALL_BEGIN();
  const tvm::ffi::PackedArgs args(reinterpret_cast<const tvm::ffi::AnyView*>(cells), n);
  TVM_FFI_ICHECK(n == {count} && args[0].cast<TensorView>().ndim() == 2);
  const int64_t batch = args[0].cast<TensorView>().size(0);
  for (int i = 0; i < n; ++i) checked(args[i].cast<TensorView>(), batch);
  TVM_FFI_SAFE_CALL_END();
}}
void call(const tvm::ffi::Function& g, TensorView x) {{ g({", ".join(["x"] * count)}); }}
"""


@dataclass
class Cost:
    seconds: float  # of processor time
    code: int  # bytes of instructions
    total: int  # with constants and unwinding tables


def measure(command: list[str], source: str) -> Cost:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        cpp, obj = Path(folder, "file.cpp"), Path(folder, "file.o")
        cpp.write_text(source)
        start = spent()
        subprocess.run([*command, "-c", cpp, "-o", obj], check=True)
        seconds = spent() - start
        table = subprocess.check_output(["size", "-A", obj], text=True)
    sections = [line.split() for line in table.splitlines() if line.startswith(".")]

    def size(*prefixes: str) -> int:
        return sum(int(length) for name, length, _ in sections if name.startswith(prefixes))

    loaded = size(".text", ".rodata", ".data", ".bss", ".eh_frame", ".gcc_except_table")
    return Cost(seconds, size(".text"), loaded)


def compare(what: str, files: dict[str, tuple[list[str], str]], rounds: int) -> dict[str, Cost]:
    """Prints each file's best time, beside that of the first."""
    # They take turns, so that a slow spell of the machine's falls on all.
    turns = [{name: measure(*file) for name, file in files.items()} for _ in range(rounds)]
    best = {name: min((turn[name] for turn in turns), key=lambda c: c.seconds) for name in files}
    peer = next(iter(best.values()))
    for name, cost in best.items():
        print(
            f"{what + ', ' + name:44} {cost.seconds:6.2f} s {cost.seconds / peer.seconds:6.2f}x "
            f"{cost.code:8} bytes of code, {cost.total:8} in all",
            flush=True,
        )
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler")
    parser.add_argument("folders", nargs="+", help="with the headers of tabi and dlpack")
    parser.add_argument("--tvm-ffi", required=True, help="the folder with its headers")
    parser.add_argument("--rounds", type=int, default=3, help="of which the fastest counts")
    options = parser.parse_args()
    flags = [options.compiler, "-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"]
    peer = [*flags, f"-I{options.tvm_ffi}"]
    headers = [*flags, *(f"-I{folder}" for folder in options.folders)]
    compiled = [*headers, "-DTABI_COMPILED"]

    hosts = {
        "tvm-ffi": (peer, TVM_FFI_HOST),
        "header-only": (headers, HOST),
        "compiled": (compiled, HOST),
    }
    compare("load, bind and call", hosts, options.rounds)
    for part in ("typed", "runtime"):
        cold = measure(compiled, f"#include <tabi/impl/{part}.cpp>")
        print(f"impl/{part}.cpp, once: {cold.seconds:.1f} s, {cold.total} bytes in all")

    plugins = {
        "tvm-ffi": (peer, TVM_FFI_EXPORT),
        "typed.hpp": (headers, exports("typed.hpp", 1)),
        "tabi.hpp": (headers, exports("tabi.hpp", 1)),
        "typed.hpp, compiled": (compiled, exports("typed.hpp", 1)),
        "the README's, compiled": (compiled, README_PLUGIN.read_text()),
    }
    one = compare("one export", plugins, options.rounds)["typed.hpp"]
    many = measure(headers, exports("typed.hpp", 21))
    print(
        f"each further signature: {(many.seconds - one.seconds) / 20:.2f} s, "
        f"{(many.code - one.code) // 20} bytes of code, {(many.total - one.total) // 20} in all"
    )

    times = {}
    for count in (50, 200):
        files = {"tvm-ffi": (peer, tvm_ffi_wide(count)), "header-only": (headers, wide(count))}
        times[count] = compare(f"{count} arguments", files, min(options.rounds, 3))["header-only"]
    print(f"200 arguments take {times[200].seconds / times[50].seconds:.1f} times as long as 50")


if __name__ == "__main__":
    main()
