"""P-Net, R-Net and O-Net: the nets, their settings and how they are trained."""
