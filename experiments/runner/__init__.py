"""What the experiment scripts share: their command line, the grid of runs, and its cost."""
