"""What is refused outright. Each limit lies well above what real datasets hold."""

PHOTO_PIXELS = 80_000_000
PHOTO_BYTES = 256 << 20
ANNOTATION_BYTES = 1 << 30
RECIPE_BYTES = 1 << 20
COORDINATE = 1_000_000
FACES_PER_PHOTO = 10_000
CROP_SIZE = 512
CROPS_PER_FACE = 1_000
SHARD_BYTES = 120 << 20  # a worker holds a shard's pixels in memory
BAD_PHOTO_SHARE = 0.05
