"""One reader for each label format. To add one, write a module with a `Format`, and list it here."""

from mtcnn_data.sources.formats import (
    celeba,
    coco,
    cvat,
    facepoint,
    identities,
    label_studio,
    labelme,
    lfw,
    pairs,
    recordio,
    table,
    verification,
    voc,
    wider,
    yolo,
)

# A file goes to the first format that claims it. Those known by name come first, since they need not read it.
FORMATS = (
    celeba.FORMAT,
    facepoint.FORMAT,
    recordio.FORMAT,
    verification.FORMAT,
    pairs.CONTEST,
    identities.LIST,
    pairs.TABLE,
    lfw.FORMAT,  # after tables, since one of those may be called pairs.csv too
    wider.FORMAT,
    label_studio.FORMAT,
    table.FORMAT,
    coco.FORMAT,
    cvat.FORMAT,
    yolo.FORMAT,
    voc.FORMAT,
    labelme.FORMAT,
)
