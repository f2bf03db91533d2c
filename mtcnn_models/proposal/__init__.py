"""The single-pass proposal net, which finds faces of many sizes in one look at a photo."""
