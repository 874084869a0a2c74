"""Tables in and out, decoding, detectors, embeddings and tracklets."""
