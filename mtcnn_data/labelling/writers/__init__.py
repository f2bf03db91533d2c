"""One writer for each label format. To add one, write a module with a `Writer`, and list it here."""

from mtcnn_data.labelling.writers import coco, table, voc, yolo

WRITERS = {"coco": coco.WRITER, "yolo": yolo.WRITER, "voc": voc.WRITER, "csv": table.WRITER}
