"""Using a trained model: labelling recordings, transcribing them, and exporting."""
