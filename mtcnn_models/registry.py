"""The models that can be trained."""

MODELS = ("pnet", "rnet", "onet", "facenet", "siamese")
