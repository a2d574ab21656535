"""Everything that touches files: corpora, decoding, features, training and reports."""
