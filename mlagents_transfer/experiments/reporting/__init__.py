"""From run folders to figures, a verdict and a report. Nothing here imports `running`."""
