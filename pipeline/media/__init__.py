"""Decoding: media files in, 16 kHz sound and small upright frames out."""
