"""Tensors go to NumPy or PyTorch and back with no copy. scripts/check-python runs this."""

import ctypes
import gc
import importlib
import re
import subprocess
import sys
import unittest
import weakref
from pathlib import Path

import numpy as np
import reel_ctypes as reel

READ_ONLY_ERROR = 11


def address(tensor):
    data = ctypes.c_void_p()
    reel.check(reel.library.reel_tensor_data(tensor, ctypes.byref(data)))
    return data.value


class Legacy:
    """As a library from before DLPack 1.0 offers an array."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


ROUTES = {"versioned": lambda array: array, "legacy": Legacy}


class WithNumPy(unittest.TestCase):
    def test_a_tensor_goes_there_and_back(self):
        for name, route in ROUTES.items():
            with self.subTest(name):
                ours = reel.call("reshape", reel.call("arange", 6.0), [2, 3])
                theirs = np.from_dlpack(route(ours))
                self.assertEqual(theirs.ctypes.data, address(ours))
                back = reel.from_dlpack(theirs)
                self.assertEqual(address(back), address(ours))
                reel.call("mul_", ours, 2)
                del ours
                np.testing.assert_array_equal(theirs, [[0, 2, 4], [6, 8, 10]])
                del theirs
                self.assertEqual(reel.call("sum", back).item(), 30)

    def test_each_side_sees_what_the_other_writes(self):
        ours = reel.call("zeros", 3)
        theirs = np.from_dlpack(ours)
        theirs[1] = 5
        reel.call("add_", reel.from_dlpack(theirs), 1)
        self.assertEqual(reel.call("sum", ours).item(), 8)
        self.assertEqual(theirs.tolist(), [1, 6, 1])

    def test_arrays_of_every_dtype_and_layout(self):
        for dtype in ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]:
            whole = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
            for array in [whole, whole.transpose(2, 0, 1), whole[::-1, 1:, ::-2], whole[1, 2, 3, ...], whole[:, :0]]:
                for name, route in ROUTES.items():
                    with self.subTest(name, dtype=dtype, shape=array.shape, strides=array.strides):
                        ours = reel.from_dlpack(route(array))
                        self.assertEqual(reel.call("sum", ours).item(), array.sum())
                        np.testing.assert_array_equal(np.from_dlpack(reel.call("clone", ours)), array, strict=True)
                        back = np.from_dlpack(route(ours))
                        np.testing.assert_array_equal(back, array, strict=True)
                        if array.size > 0:
                            self.assertEqual((back.ctypes.data, back.strides), (array.ctypes.data, array.strides))

    def test_read_only_stays_so(self):
        array = np.broadcast_to(np.arange(3.0), (2, 3))
        row = reel.call("select", reel.from_dlpack(array), 0, 1)
        with self.assertRaises(reel.Error) as raised:
            reel.call("zero_", row)
        self.assertEqual(raised.exception.status, READ_ONLY_ERROR)
        self.assertFalse(np.from_dlpack(row).flags.writeable)
        self.assertEqual(np.from_dlpack(row).ctypes.data, array.ctypes.data)
        self.assertRaises(BufferError, row.__dlpack__)
        copy = np.from_dlpack(row, copy=True)
        self.assertTrue(copy.flags.writeable)
        self.assertFalse(np.shares_memory(copy, array))

    def test_memory_lasts_as_long_as_its_last_user(self):
        array = np.ones(4)
        watch = weakref.ref(array)
        user = np.from_dlpack(reel.call("narrow", reel.from_dlpack(array), 0, 1, 2))
        del array
        gc.collect()
        self.assertIsNotNone(watch())
        del user
        self.assertIsNone(watch())

    def test_an_offer_that_nobody_takes_is_freed(self):
        with self.assertRaisesRegex((RuntimeError, BufferError), "dtype"):
            np.from_dlpack(reel.call("ones", 2, dtype=reel.bfloat16))
        other = reel.call("ones", 2)
        for version in [None, (1, 0)]:
            array = np.ones(4)
            watch = weakref.ref(array)
            capsule = reel.from_dlpack(array).__dlpack__(max_version=version)
            del array
            np.from_dlpack(other)
            self.assertIsNotNone(watch())
            del capsule
            np.from_dlpack(other)
            self.assertIsNone(watch())

    def test_a_refused_array_stays_its_owners(self):
        for dtype in ["int16", "uint32", "complex64"]:
            array = np.ones(4, dtype)
            watch = weakref.ref(array)
            with self.assertRaisesRegex(reel.Error, "no dtype"):
                reel.from_dlpack(array)
            self.assertEqual(array.sum(), 4)
            del array
            gc.collect()
            self.assertIsNone(watch())

    def test_arguments_of_every_kind(self):
        a = np.arange(4.0).reshape(1, 1, 2, 2)
        x = reel.from_dlpack(a)
        for got, wanted in [
            (reel.call("sum", x, [0, 3], keepdim=True), a.sum((0, 3), keepdims=True)),
            (reel.call("einsum", "abij,abjk->ik", [x, x]), a[0, 0] @ a[0, 0]),
            (reel.call("interpolate", x, scale_factor=[1.0, 2.0]), a.repeat(2, 3)),
            (reel.call("clamp", x, None, 1.5), a.clip(None, 1.5)),
            (reel.call("to", x, reel.int32), a.astype("int32")),
        ]:
            np.testing.assert_array_equal(np.from_dlpack(got), wanted, strict=True)

    def test_the_example_finds_the_least_squares_fit(self):
        example = Path(reel.__file__).with_name("regression.py")
        output = subprocess.check_output([sys.executable, "-B", example], text=True)
        ours, theirs = (np.array(row.split(), float) for row in re.findall(r"\[(.*)\]", output))
        np.testing.assert_allclose(ours, theirs, atol=2e-4)
        np.testing.assert_allclose(ours, [2, -1, 0.5], atol=0.05)


class WithPyTorch(unittest.TestCase):
    def setUp(self):
        self.torch = importlib.import_module("torch")

    def test_tensors_of_every_dtype_go_there_and_back(self):
        torch = self.torch
        for dtype in ["bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]:
            for name, route in ROUTES.items():
                with self.subTest(name, dtype=dtype):
                    values = reel.call("remainder", reel.call("reshape", reel.call("arange", 6), [2, 3]), 4)
                    ours = reel.call(
                        "transpose", reel.call("to", values, getattr(reel, dtype.replace("bool", "bool_")))
                    )
                    theirs = torch.from_dlpack(route(ours))
                    wanted = torch.tensor([[0, 3], [1, 0], [2, 1]]).to(getattr(torch, dtype))
                    torch.testing.assert_close(theirs, wanted, rtol=0, atol=0)
                    self.assertEqual((theirs.data_ptr(), theirs.stride()), (address(ours), (1, 3)))
                    back = reel.from_dlpack(route(theirs))
                    self.assertEqual(address(back), address(ours))
                    theirs.fill_(1)
                    del ours, theirs
                    self.assertEqual(reel.call("sum", back).item(), 6)

    def test_a_gradient_is_pytorchs(self):
        torch = self.torch
        x, weight = torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3, requires_grad=True)
        labels = torch.tensor([5, 30])
        logits = torch.conv2d(x, weight, stride=2, padding=1).flatten(1)
        torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1).backward()

        ours = reel.from_dlpack(weight.detach()).requires_grad_()
        logits = reel.call("flatten", reel.call("conv2d", reel.from_dlpack(x), ours, stride=2, padding=1), 1)
        reel.call("cross_entropy", logits, reel.from_dlpack(labels), label_smoothing=0.1).backward()
        torch.testing.assert_close(torch.from_dlpack(ours.grad()), weight.grad)


if __name__ == "__main__":
    unittest.main()
