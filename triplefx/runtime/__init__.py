"""Running a model: the pipeline, the scheduler, the heads and the back ends."""
