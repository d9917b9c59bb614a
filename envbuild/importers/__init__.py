"""Other tools' files into recipes. A reader fills a `Draft`, and later steps refine it."""
