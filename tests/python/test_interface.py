"""Tests errors, bad arguments, and the type stubs."""

import ast
import re
from pathlib import Path

import poolclient
from poolclient import _core
from support import DaemonTestCase


def declared(body):
    return {node.target.id if isinstance(node, ast.AnnAssign) else node.name for node in body
            if isinstance(node, (ast.AnnAssign, ast.FunctionDef, ast.ClassDef))}


def plain(names):
    return {name for name in names if not name.startswith("__")}


class Interface(DaemonTestCase):
    def test_each_error_of_the_header_has_a_class(self):
        names = re.findall(r"POOLD_E_(\w+) = ", Path("client/include/poolclient.h").read_text())
        self.assertIn("RESTARTED", names)
        for name in names:
            error = getattr(poolclient, name.title().replace("_", "") + "Error")
            self.assertTrue(issubclass(error, poolclient.Error))
            self.assertEqual(error.code, name.lower())

    def test_the_stubs_name_what_the_extension_has(self):
        stubs = ast.parse(Path(_core.__file__).with_name("_core.pyi").read_text()).body
        self.assertEqual(declared(stubs) - {"_Site"}, plain(vars(_core)))
        for node in stubs:
            if isinstance(node, ast.ClassDef) and not node.name.endswith(("Error", "_Site")):
                self.assertEqual(plain(declared(node.body)), plain(vars(getattr(_core, node.name))))

    def test_errors_carry_the_librarys_words(self):
        self.assertRaisesRegex(poolclient.NotFoundError, "absent", self.client.pool, "absent")
        self.assertRaisesRegex(ConnectionError, "no daemon at .*none", poolclient.connect,
                               self.socket + "none")

    def test_bad_arguments_are_named(self):
        sender = self.client.sender("out")
        with self.pool.acquire() as slot:
            for call, kind, message in (
                    (lambda: self.pool.acquire(-1), ValueError, "timeout must be"),
                    (lambda: self.pool.acquire(float("nan")), ValueError, "timeout must be"),
                    (lambda: self.pool.acquire("1"), TypeError, "number"),
                    (lambda: self.pool.acquire(wait=1), TypeError, "no argument 'wait'"),
                    (lambda: self.pool.acquire(1, timeout=1), TypeError, "two values"),
                    (lambda: self.pool.acquire(1, 1, None, 1), TypeError, "too many"),
                    (lambda: self.pool.acquire(site=1), TypeError, r"here\(\)"),
                    (lambda: sender.send(), TypeError, "needs its argument slot"),
                    (lambda: sender.send(b"bytes"), TypeError, "takes a slot"),
                    (lambda: sender.send(slot, tag=-1), ValueError, "tag must be"),
                    (lambda: setattr(slot, "size", 4097), ValueError, "has 4096"),
                    (lambda: delattr(slot, "size"), TypeError, "integer"),
                    (lambda: self.client.claim(2**64), ValueError, "ticket must be"),
                    (lambda: self.client.claim(0), ValueError, "ticket"),
                    (lambda: self.client.pool("a\0b"), ValueError, "null"),
                    (lambda: self.client.pool("p", slotsize=1), ValueError, "slotsize"),
                    (lambda: self.client.sender("c", mode="ring"), ValueError, "mode must be"),
                    (lambda: self.client.sender("c", depth=0), ValueError, "depth must be"),
                    (lambda: self.client.request("release_all"), ValueError, "must be one of"),
                    (lambda: self.client.request("stats", pool=[]), TypeError, "pool must be")):
                self.assertRaisesRegex(kind, message, call)
        self.assert_clean()

    def test_objects_cannot_be_made_into_what_they_are_not(self):
        self.assertRaises(TypeError, poolclient.Slot)
        self.assertRaises(TypeError, object.__new__, poolclient.Slot)
        self.assertRaises(TypeError, type, "Both", (poolclient.Pool, poolclient.Sender), {})
        self.assertRaises(TypeError, setattr, self.pool, "__class__", poolclient.Sender)
        self.assertRaises(AttributeError, poolclient.Pool.__new__(poolclient.Pool).acquire)

    def test_an_argument_that_ends_the_slot_is_noticed(self):
        slot = self.pool.acquire()

        class Closing:
            def __index__(_):
                slot.release()
                self.client.close()
                return 1

        self.assertRaises(poolclient.ClosedError, self.client.sender("out").send, slot, Closing())
        self.assert_clean()

    def test_a_refusal_shows_sizes_that_differ_as_different(self):
        self.client.pool("largest", slot_size="64M", slots=0, max_slots=1, size_class=True)
        self.assertRaisesRegex(poolclient.NotFoundError, r"64.0 MiB \(67109120 bytes\).* 64 MiB",
                               self.client.acquire, 2**26 + 256)

    def test_requests_take_maps(self):
        self.client.request("set", pool="frames", settings={"max_slots": "9"})
        self.assertEqual(self.pool.stats()["max_slots"], 9)

    def test_numpy_is_optional(self):
        child = self.python("import sys; sys.modules['numpy'] = None; import poolclient\n"
                            "with poolclient.connect().acquire(5000) as slot: print(slot.size)")
        self.assertEqual(child.communicate(), ("65536\n", ""))
