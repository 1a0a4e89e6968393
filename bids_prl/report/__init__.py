"""Reports: self-contained pages, their figures, and the methods text."""
