"""Using a trained model: labelling recordings, and exporting it or a corpus's features."""
