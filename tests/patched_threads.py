"""What another thread sees of each patch. It needs only Python, so any version can run it."""

import builtins
import contextlib
import io
import logging
import math
import sys
import threading
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

from remodeler import patches


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result(60)


def namespace(text):
    exec(text, space := {})
    return space


class Threads(unittest.TestCase):
    def test_a_function(self):
        original = math.sqrt
        with patches.patched(math, "sqrt", lambda x: "ours"):
            kept = math.sqrt
            assert (math.sqrt(4), elsewhere(lambda: math.sqrt(4))) == ("ours", 2)
        assert math.sqrt is original
        with patches.exclusive_turn():
            assert kept(4) == 2

    def test_isinstance_itself(self):
        real = isinstance
        with patches.patched(builtins, "isinstance", lambda a, b: a == "x" or real(a, b)):
            assert isinstance("x", int) and not elsewhere(lambda: isinstance("x", int))

    def test_only_our_calls_of_a_builtin_are_replaced(self):
        many = ", ".join(f"x.a{n}" for n in range(300))  # so that an offset needs two bytes
        space = namespace(
            "def f(x): return int(x), [int(v) for v in [x]], list(map(int, [x])), int(*[x])\n"
            "def g(): return int, type(3) is int, dict(dtype=int), int.from_bytes(*[b'a', 'big'])\n"
            f"def h(x): return ({many}) if x is None else (int(x), int)"
        )
        f, g, h, before = space["f"], space["g"], space["h"], dict(space)
        for _ in range(2000):  # the interpreter now caches its lookups
            f(2.5)
        with patches.builtin_calls_patched(space, {"int": str}):
            assert f(2.5) == ("2.5", ["2.5"], ["2.5"], "2.5") and h(2.5) == ("2.5", int)
            assert elsewhere(lambda: [f(2.5) for _ in range(2000)][-1]) == (2, [2], [2], 2)
            assert f(2.5)[0] == "2.5"
            assert g() == elsewhere(g) == (int, True, {"dtype": int}, 97)
        assert space == before and f(2.5)[0] == 2

    def test_a_namespace_keeps_its_own_name(self):
        space = namespace("int = abs\ndef f(): return int(-2.5)")
        with patches.builtin_calls_patched(space, {"int": str}):
            assert space["f"]() == 2.5

    def test_an_imported_module(self):
        space = namespace("import math\ndef f(): return math.sqrt(4), math.pi")
        with patches.module_patched(space, "math", {"sqrt": str}):
            assert (space["f"](), elsewhere(space["f"])) == (("4", math.pi), (2, math.pi))
        assert space["math"] is math

    def test_a_flag(self):
        space = namespace("flag = False\ndef is_set(): return flag")
        with patches.false_in_other_threads(is_set := space["is_set"]):
            space["flag"] = True
            assert is_set() is True and elsewhere(is_set) is False
        assert elsewhere(is_set) is True

    def test_one_turn_at_a_time(self):
        order = []

        def second():
            with patches.exclusive_turn():
                order.append("second")

        with patches.exclusive_turn(), patches.exclusive_turn():
            (thread := threading.Thread(target=second)).start()
            assert not patches.is_only_thread()
            thread.join(0.05)
            order.append("first")
        thread.join()
        assert order == ["first", "second"]

    def test_only_our_output_is_dropped(self):
        def speak(word):
            print(word)
            print(word, file=sys.stderr)
            logging.getLogger("host").critical(word)
            warnings.warn(word, stacklevel=1)

        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
            self.assertLogs("host") as logs,
            warnings.catch_warnings(record=True, action="always") as warned,
            patches.silenced(),
        ):
            speak("ours")
            elsewhere(lambda: speak("theirs"))
        assert out.getvalue() == err.getvalue() == "theirs\n"
        assert [r.msg for r in logs.records] == [str(w.message) for w in warned] == ["theirs"]

    def test_silences_that_overlap_leave_nothing(self):
        def state():
            return sys.stdout, sys.stderr, list(warnings.filters), dict(vars(logging.Logger))

        before, first, second = state(), patches.silenced(), patches.silenced()
        with ThreadPoolExecutor(1) as pool:
            first.__enter__()
            pool.submit(second.__enter__).result()
            first.__exit__(None, None, None)
            pool.submit(second.__exit__, None, None, None).result()
        assert state() == before

    def test_a_muted_logger_is_overheard_and_stays_muted(self):
        logger, heard = logging.getLogger("host"), []
        with self.assertNoLogs(logger, logging.DEBUG):
            logger.setLevel(logging.ERROR)
            with patches.overheard(heard.append):
                logger.warning("ours")
                elsewhere(lambda: logger.warning("theirs"))
        assert [record.msg for record in heard] == ["ours"]
