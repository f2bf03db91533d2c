import pickle

import torch

from mtcnn_data.loaders.faces import FaceBatch


def test_a_batch_is_pickled_whatever_a_trainer_has_put_in_it():
    batch = FaceBatch(torch.ones(2, dtype=torch.bfloat16), torch.arange(2), "a shape, as Accelerate sends")
    again = pickle.loads(pickle.dumps(batch))
    assert torch.equal(again.images, batch.images) and again.labels.tolist() == [0, 1] and again.rows == batch.rows
