"""What import-linter cannot check."""

import ast

from support import ROOT


def test_no_module_imports_another_ones_private_names():
    private = [
        f"{path.relative_to(ROOT)}: {alias.name}"
        for package in ("mtcnn_data", "mtcnn_models")
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mtcnn_")
        for alias in node.names
        if any(part.startswith("_") and not part.endswith("__") for part in [*node.module.split("."), alias.name])
    ]
    assert not private
