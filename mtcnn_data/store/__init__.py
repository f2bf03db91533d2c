"""The stored format: tar records, manifests and the description that completes them."""
