"""Tests poolclient.torch.DataLoader against torch's own. ../test_torch.sh runs it."""

import collections
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy
import poolclient
import torch
from poolclient.torch import DataLoader
from support import TIMEOUT, cases_of, run, wait_until

Pair = collections.namedtuple("Pair", "left right")
DTYPES = [getattr(torch, name) for name in (
    "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
    "complex64 complex128 float8_e4m3fn").split() if hasattr(torch, name)]
LARGE = 8192  # floats, which are enough for a slot


class Samples(torch.utils.data.Dataset):
    def __init__(self, make, count=10):
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return map(image, range(worker.id, 11, worker.num_workers))


def image(index):
    return torch.full((LARGE,), float(index)), index


def nested(index):
    return {"random": torch.rand(3, 64, 64), "name": f"sample {index}", "bytes": b"raw",
            "pair": Pair(numpy.full((LARGE,), index, "i2"), [index, 0.5, True, numpy.float32(1)]),
            "empty": torch.empty(0, 3), "scalar": torch.tensor(index),
            "strided": torch.arange(2.0 * LARGE).view(2, -1).t(),
            "every": [torch.full((size,), index % 2).to(dtype)
                      for dtype in DTYPES for size in (3, LARGE)]}


def ragged(index):
    return torch.arange(float(index * 3000 + 1))


def unusual(samples):
    padded = torch.nn.utils.rnn.pad_sequence(samples, batch_first=True)
    stacked = torch.utils.data.default_collate([torch.rand(3, 64, 64) for _ in samples])
    return {"padded": padded, "twice": padded, "list": samples, "stacked": stacked,
            "last": stacked.contiguous(memory_format=torch.channels_last),
            "turned": torch.utils.data.default_collate([padded, padded]).permute(2, 0, 1),
            "first": torch.utils.data.default_collate([padded, padded + 1])[0],
            "conjugate": torch.full((LARGE,), 1j).conj().resolve_conj(),
            "grad": torch.ones(3, requires_grad=True), "array": padded.clone().numpy().T,
            "records": numpy.zeros(3, "i4,f8"), "none": numpy.zeros((0, 2)),
            "objects": numpy.array([None, "x"])}


def is_pooled(tensor):
    for row in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(number, 16) for number in row.split()[0].split("-"))
        if start <= tensor.data_ptr() < end:
            return "memfd:" in row
    return False


def first_values(batches):
    return [int(value) for images, _ in batches for value in images[:, -1]]


class Case(unittest.TestCase):
    def setUp(self):
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", ResourceWarning)
        warnings.simplefilter("error", RuntimeWarning)
        warnings.filterwarnings("ignore", "This DataLoader will create|.*pin_memory")

    def assert_same(self, ours, theirs):
        self.assertIs(type(ours), type(theirs))
        if isinstance(ours, torch.Tensor):
            self.assertEqual(*((each.dtype, each.shape, each.stride(), each.requires_grad)
                               for each in (ours, theirs)))
            self.assertTrue(torch.equal(*(each.to(torch.complex128) for each in (ours, theirs))))
        elif isinstance(ours, numpy.ndarray):
            self.assertEqual(*((each.dtype, each.shape, each.flags.writeable)
                               for each in (ours, theirs)))
            self.assertTrue(numpy.array_equal(ours, theirs))
        elif isinstance(ours, dict):
            self.assert_same(list(ours.items()), list(theirs.items()))
        elif isinstance(ours, (list, tuple)):
            for pair in zip(ours, theirs, strict=True):
                self.assert_same(*pair)
        else:
            self.assertEqual(ours, theirs)

    def compare(self, dataset, epochs=1, **options):
        """Returns our batches, once they have been found equal to torch's."""
        batches = []
        for kind in (DataLoader, torch.utils.data.DataLoader):
            torch.manual_seed(1)
            loader = kind(dataset, **{"batch_size": 4, "num_workers": 2, **options})
            batches.append([batch for _ in range(epochs) for batch in loader])
        self.assertTrue(batches[0])
        self.assert_same(*batches)
        return batches[0]


class WithDaemon(Case):
    def setUp(self):
        super().setUp()
        self.client = self.enterContext(poolclient.local(request_timeout=TIMEOUT))

    def tearDown(self):
        gc.collect()
        wait_until(lambda: not self.in_use())

    def in_use(self):
        return sum(pool["in_use"] for pool in self.client.stats()["pools"])

    def acquires(self):
        return sum(pool["acquires"] for pool in self.client.stats()["pools"])

    def assert_no_faults(self):
        self.assertEqual([kind for kind, count in self.client.stats()["events"].items()
                          if count and kind != "admin"], [])

    def test_nested_batches_of_every_dtype_are_torchs(self):
        batch = self.compare(Samples(nested, 6), shuffle=True)[0]
        self.assertTrue(is_pooled(batch["random"]) and is_pooled(batch["pair"].left))
        self.assertIsNone(batch["random"].add_(1).detach_()._base)
        batch["scalar"].add_(1)
        self.assert_no_faults()

    def test_default_collation_stacks_into_one_slot_and_copies_to_none(self):
        batches = self.compare(Samples(image, 8))
        self.assertEqual((self.acquires(), self.in_use()), (len(batches), len(batches)))

    def test_a_custom_collate_fn_may_give_anything(self):
        batch = self.compare(Samples(ragged), collate_fn=unusual)[0]
        self.assertTrue(batch["twice"] is batch["padded"] and is_pooled(batch["padded"]))
        self.assert_no_faults()

    def test_a_tensor_that_the_collate_fn_keeps_is_copied(self):
        kept = []

        def spoil_the_last(samples):
            for images, _ in kept:
                images.zero_()
            kept[:] = [torch.utils.data.default_collate(samples)]
            return kept[0]

        batches = list(DataLoader(Samples(image), 2, num_workers=1, collate_fn=spoil_the_last))
        self.assertEqual(first_values(batches), list(range(10)))

    def test_other_arguments_mean_what_they_do_in_torch(self):
        self.compare(Stream(), drop_last=True)
        self.compare(Stream(), epochs=2, persistent_workers=True)
        self.compare(Samples(ragged), batch_size=None)
        self.compare(Samples(image), num_workers=0)
        self.compare(Samples(image), pin_memory=True, prefetch_factor=1)

    def test_workers_may_be_spawned(self):
        loader = DataLoader(Samples(image), 4, num_workers=1, multiprocessing_context="spawn")
        batches = list(loader)
        self.assertEqual(first_values(batches), list(range(10)))
        self.assertTrue(is_pooled(batches[0][0]))

    def test_the_loader_keeps_its_attributes_and_pickles(self):
        loader = DataLoader(Samples(image), 4, num_workers=1)
        self.assertEqual(len(list(loader)), len(loader))
        self.assertIs(loader.collate_fn, torch.utils.data.default_collate)
        self.assertEqual(first_values(pickle.loads(pickle.dumps(loader))), list(range(10)))

    def test_a_workers_error_reaches_the_trainer(self):
        with self.assertRaisesRegex(RuntimeError, "stack expects each tensor to be equal size"):
            list(DataLoader(Samples(lambda index: torch.zeros(LARGE + index)), 4, num_workers=1))
        with self.assertRaisesRegex(Exception, "pickle|local object"):
            list(DataLoader(Samples(image), 4, num_workers=1, collate_fn=lambda _: lambda: 0))
        self.assert_no_faults()

    def test_several_loaders_run_at_once(self):
        loader = DataLoader(Samples(image), 2, num_workers=1)
        other = DataLoader(Samples(image), 2, num_workers=1)
        for batches in zip(*zip(loader, loader, other, strict=True)):
            self.assertEqual(first_values(batches), list(range(10)))

    def test_epochs_that_end_early_strand_nothing(self):
        for persistent in (False, True):
            loader = DataLoader(Samples(image, 100), 2, num_workers=2,
                                persistent_workers=persistent)
            for _ in range(3):
                for batch in loader:
                    self.assertEqual(first_values([batch]), [0, 1])
                    wait_until(lambda: self.in_use() == 5)  # with the four that are fetched ahead
                    break
                del batch
            del loader
            wait_until(lambda: not self.in_use())
        self.assert_no_faults()

    def test_a_pause_outlasts_offer_ttl(self):
        with self.client.acquire(2 * 4 * LARGE) as slot:
            [pool] = [pool["name"] for pool in self.client.stats()["pools"] if pool["in_use"]]
            self.client.request("set", pool=pool, settings={"offer_ttl": "1ms"})
            batches = iter(DataLoader(Samples(image), 2, num_workers=2))
            wait_until(lambda: self.in_use() == 5)
            slot.offer()
        wait_until(lambda: self.client.stats()["events"]["unclaimed"])
        self.assertEqual(first_values(batches), list(range(10)))

    def test_a_killed_trainer_leaves_no_slot_and_no_worker(self):
        def with_much_text(samples):
            return torch.utils.data.default_collate(samples), "x" * 100_000

        reader, writer = os.pipe()
        if not (trainer := os.fork()):
            try:
                batches = iter(DataLoader(Samples(image, 100), 2, num_workers=2,
                                          collate_fn=with_much_text))
                kept = next(batches)  # noqa: F841
                signal.pause()
            finally:
                os._exit(1)
        os.close(writer)
        try:
            wait_until(lambda: self.in_use() == 5)
        finally:
            os.kill(trainer, signal.SIGKILL)
            os.waitpid(trainer, 0)
        with open(reader, "rb", 0) as pipe:  # it ends when the workers have
            os.set_blocking(reader, False)
            wait_until(lambda: pipe.read() == b"")

    def test_a_killed_trainer_leaves_no_worker_of_a_fork_server(self):
        program = """if True:
            import multiprocessing, signal
            from poolclient.torch import DataLoader
            multiprocessing.set_forkserver_preload(["poolclient.torch"])
            batches = iter(DataLoader([0], num_workers=1, multiprocessing_context="forkserver"))
            print(int(next(batches)), flush=True)
            signal.pause()"""
        folder = self.enterContext(tempfile.TemporaryDirectory())
        with subprocess.Popen([sys.executable, "-c", program], 0, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL, start_new_session=True,
                              env={**os.environ, "TMPDIR": folder}) as trainer:
            try:
                self.assertEqual(trainer.stdout.readline(), b"0\n")
                trainer.kill()
                os.set_blocking(trainer.stdout.fileno(), False)
                wait_until(lambda: trainer.stdout.read() == b"")
            finally:
                os.killpg(trainer.pid, signal.SIGKILL)

    def test_a_batch_that_a_child_inherits_is_not_used_again_while_that_lives(self):
        def report(batch):
            go.wait(TIMEOUT)
            sys.exit(batch[0].ne(0).any().item())

        forking = multiprocessing.get_context("fork")
        go, loader = forking.Event(), DataLoader(Samples(image, 20), num_workers=1)
        child = forking.Process(target=report, args=(next(iter(loader)),))
        child.start()
        kept = list(DataLoader(Samples(lambda index: image(1), 8), num_workers=1))
        del kept
        wait_until(lambda: self.in_use() <= 1)
        self.assertEqual(self.in_use(), 1)
        go.set()
        child.join()
        self.assertEqual(child.exitcode, 0)

    def test_batches_that_workers_inherit_do_not_pile_up(self):
        loader = DataLoader(Samples(image, 1), num_workers=1)
        for _ in range(4):
            batches = iter(loader)
            batch = next(batches)
        wait_until(lambda: self.in_use() == 2)  # this one, and the one that its worker inherited
        self.assertEqual(first_values([batch]), [0])

    def test_at_the_budget_batches_are_in_ordinary_memory_with_one_warning(self):
        with poolclient.local("24M", request_timeout=TIMEOUT):
            dataset = Samples(lambda index: (torch.full((1 << 19,), float(index)), index), 16)
            loader = DataLoader(dataset, 1, num_workers=2)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", RuntimeWarning)
                batches = list(loader)
                self.assertEqual(first_values(loader), list(range(16)))
            self.assertEqual(["budget" in str(each.message) for each in caught], [True])
            self.assertEqual({is_pooled(images) for images, _ in batches}, {True, False})
        for images, label in batches:
            self.assertTrue(images.sub_(label).eq(0).all())


class WithoutDaemon(Case):
    def test_it_starts_a_private_daemon_and_finds_another_when_one_ends(self):
        loader = DataLoader(Samples(image), 4, num_workers=1)
        with poolclient.local():
            before = list(loader)
        after = list(loader)
        self.assertEqual(first_values(before + after), 2 * list(range(10)))
        self.assertTrue(is_pooled(before[0][0]) and is_pooled(after[0][0]))


if __name__ == "__main__":
    multiprocessing.set_start_method("fork")
    found = cases_of(unittest.defaultTestLoader.loadTestsFromModule(sys.modules[__name__]))
    sys.exit(not all([run(case) for case in found if "".join(sys.argv[1:2]) in case.id()]))
