"""FaceNet on MobileNetV1: the net, its settings and how it is trained."""
