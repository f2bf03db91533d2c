import threading

import torch

from mtcnn_models.detection.threads import even_batch_size, map_batches


def test_batches_run_side_by_side_on_one_core_each(three_threads):
    together = threading.Barrier(3, timeout=60)

    def work(number):
        together.wait()
        return number, torch.get_num_threads()

    assert map_batches(work, range(6), torch.device("cpu")) == [(number, 1) for number in range(6)]
    assert torch.get_num_threads() == 3


def test_batches_are_even_in_number_and_within_the_limit():
    assert [even_batch_size(total, 64) for total in (1, 100, 128, 129)] == [1, 50, 64, 33]
    assert even_batch_size(400, 192, 16) == 112
