"""The one step that settles what readers have parsed: classes, coordinates, splits and repeated labels."""
