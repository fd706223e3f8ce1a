"""The main job: from a raw table to a scorecard that is private and fair.

Start at `training`, which runs the stages in order:

    read       roles         the part that each column plays
    discover   source        labels, groups, types and ranges, found under noise
    learn      learning/     the points of a `card`, by noisy gradient descent
    solve      calibration   scores that are probabilities, cut into bins
               rule          a threshold for each group, from noisy counts of those bins
    count      source        the further counts that the verdict rests on

The rows stay behind a `Source`: `local` for a table in this process or on a Dask worker, and
another for a federation. The result is a `model`, which `state` stores and `classifier` offers to
scikit-learn.
"""
