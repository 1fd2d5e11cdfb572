import cv2
import numpy as np
import pytest
import torch

from fedmolar.errors import InputError, is_out_of_memory


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: np.empty(2**60, np.uint8),
        lambda: cv2.resize(np.zeros((2, 2)), (2**27, 2**27)),
    ],
)
def test_each_librarys_own_error_is_known_as_out_of_memory(allocate):
    with pytest.raises((RuntimeError, MemoryError, cv2.error)) as raised:
        allocate()
    assert is_out_of_memory(raised.value)


@pytest.mark.parametrize("text", ["std::bad_alloc", "CUDA driver error: out of memory"])
def test_the_words_count_only_in_a_librarys_error(text):
    assert is_out_of_memory(RuntimeError(text)) and not is_out_of_memory(InputError(f"Cannot read {text}.png"))
