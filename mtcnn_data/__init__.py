"""Face datasets to WebDataset shards and Parquet manifests, and back into training batches."""

from typing import TYPE_CHECKING

from mtcnn_data.core.lazy import exports

if TYPE_CHECKING:
    from mtcnn_data.building.build import build as build
    from mtcnn_data.building.build import build_faces as build_faces
    from mtcnn_data.building.build import build_photos as build_photos
    from mtcnn_data.core.errors import UserError as UserError
    from mtcnn_data.loaders.crops import CropLoader as CropLoader
    from mtcnn_data.loaders.faces import FaceLoader as FaceLoader
    from mtcnn_data.loaders.faces import PairLoader as PairLoader
    from mtcnn_data.loaders.photos import PhotoLoader as PhotoLoader
    from mtcnn_data.loaders.stock import as_webdataset as as_webdataset
    from mtcnn_data.views.images import read_images as read_images

__version__ = "0.1.0"

__all__, __getattr__ = exports(
    __name__,
    build="building.build",
    build_faces="building.build",
    build_photos="building.build",
    UserError="core.errors",
    CropLoader="loaders.crops",
    FaceLoader="loaders.faces",
    PairLoader="loaders.faces",
    PhotoLoader="loaders.photos",
    as_webdataset="loaders.stock",
    read_images="views.images",
)
