"""What the tests of loaders and of reading share."""

import torch


def served(batches):
    return [batch.rows.tolist() for batch in batches]


def flat(batches):
    return [row for batch in served(batches) for row in batch]


def same(a, b):
    return len(a) == len(b) > 0 and all(
        torch.equal(x, y) for p, q in zip(a, b, strict=True) for x, y in zip(p, q, strict=True)
    )


def joined(batches):
    """All the batches as one."""
    batches = list(batches)
    return type(batches[0])(*map(torch.cat, zip(*batches, strict=True)))
