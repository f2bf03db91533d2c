"""The one build: plan tasks, run them, stage their shards and publish."""
