"""The siamese model: the net, its settings and how it is trained."""
