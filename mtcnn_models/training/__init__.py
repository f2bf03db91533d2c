"""Training any model: `run` sets a run up, `loop` takes its steps, and a `task` says what a model learns."""
