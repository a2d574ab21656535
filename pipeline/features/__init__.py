"""Features on disk, what they lack, and their standardised form in which a model reads them."""
