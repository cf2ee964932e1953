"""What depends on the interpreter and its packages. This file runs in any environment."""

import sysconfig

import pytest
from alone import run_alone


@pytest.mark.parametrize("call", ["nap([memoryview(b'1234')])", "keep(b); drop_on_thread()"])
def test_exit_while_daemon_threads_are_in_calls(call):
    run_alone(f"""
        import threading, time
        globals().update(vars(load("unlocked")))
        b, started = bytearray(4), threading.Event()

        def work():
            while True:
                {call}
                started.set()

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        threading.Thread(target=work, daemon=True).start()
        assert started.wait(20)
        sys.modules["slow"] = Slow()
    """)


def test_lists_need_no_numpy():
    run_alone("""
        import array, copy, fractions, pickle
        sys.modules["numpy"] = None
        y = k.as_f32([range(2), (fractions.Fraction(1, 2), 2**70)])
        assert copy.copy(y).shape == (2, 2)
        assert pickle.loads(pickle.dumps(k.echo([1, {"a": 2}]))) == [1, {"a": 2}]
        for wrong, words in [([array.array("f", [1])], "numpy"), ({1}, "must be an array")]:
            try:
                k.as_f32(wrong)
            except TypeError as error:
                assert words in str(error), error
            else:
                raise AssertionError(wrong)
    """)


def test_results_are_as_writable_as_their_data_with_any_numpy():
    pytest.importorskip("numpy")
    run_alone("""
        import numpy as np
        for rows in (np.ones((1, 4), "f"), [[1, 1, 1, 1]]):
            y = np.asarray(k.score(rows, [1, 1, 1, 1], 1))
            y += 1
            assert y.tolist() == [5]
        frozen = k.echo(np.broadcast_to(np.float32(1), 3))
        assert (type(frozen), frozen.flags.writeable) == (np.ndarray, False)
        assert k.as_f32([np.ones(1, ">f4"), np.ones(1, "g")]).tolist() == [[1], [1]]
    """)


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python"
)
def test_a_free_threaded_python_needs_its_gil_on():
    run_alone("""
        assert sys._is_gil_enabled() and k.echo([1]) == [1]
        assert load("by_hand").wrap("kinds")(0.5) == 4
        sys._is_gil_enabled = lambda: False  # as when it was on only for an import
        try:
            k.echo(1)
        except RuntimeError as error:
            assert "tabi needs the GIL" in str(error)
        else:
            raise AssertionError("a call was made")
    """)
    script = """
        for use in (lambda: load("kernels"), lambda: load("by_hand").wrap("kinds")):
            try:
                use()
            except RuntimeError as error:
                assert "tabi needs the GIL" in str(error)
            else:
                raise AssertionError(use)
    """
    run_alone(script, "-Xgil=0", first="")
