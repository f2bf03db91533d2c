"""Are two photos of the same person?"""
