"""The Gauss transform, which takes linear time in up to three dimensions."""
