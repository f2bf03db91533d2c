"""Scores of pairs as text."""

from typing import Any

from mtcnn_data.core.console import columns


def pairs(result: dict[str, Any]) -> str:
    rows = [
        [name, f"{s['accuracy']:.2%}", f"{s['fold_accuracy']:.2%} +- {s['fold_deviation']:.2%}", f"{s['auc']:.4f}"]
        + [f"{rate:.2%}" for rate in s["true_accept_rate"].values()]
        for name, s in result["models"].items()
    ]
    rates = [f"TAR at {rate}" for rate in next(iter(result["models"].values()))["true_accept_rate"]]
    fusion = f"; siamese weight {result['siamese_weight']:.3f}" if "siamese_weight" in result else ""
    table = columns([["model", "accuracy", "by folds", "AUC", *rates], *rows])
    return f"{result['pairs']:,} pairs; no face found in {result['photos_without_a_face']:,} photos{fusion}\n{table}"
