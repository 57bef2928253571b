Pixelsize: 130
