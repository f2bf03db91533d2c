"""Where to cut: proposing square windows and labelling them."""
