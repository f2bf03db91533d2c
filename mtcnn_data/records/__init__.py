"""The kinds of record that a dataset can hold, each behind the interface in `kind`."""
