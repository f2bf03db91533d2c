"""From labelled photos to a scored detector in one command: from nothing, or by fine-tuning."""
