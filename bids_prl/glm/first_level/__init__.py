"""One run's GLM: its design, its noise and its estimates."""
