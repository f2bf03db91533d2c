"""Bytes by path or URL: files, zip archives, text and the cache of remote shards."""
