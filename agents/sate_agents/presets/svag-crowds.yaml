# SVAG with track:MODEL on MOT17 and MOT20: the model describes everyone once, and the descriptions are ranked.
detector_tiles: 3
ranker: describe
text_encoder: sentence-transformers/all-MiniLM-L6-v2
