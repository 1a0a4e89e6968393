"""Running anywhere: threads and clusters, caches, atomic files and progress."""
