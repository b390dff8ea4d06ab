# SVAG: the paper's resizing. The longer side becomes 448, so the shorter is at least 252 up to a shape of 16:9.
image_size: 448x448
