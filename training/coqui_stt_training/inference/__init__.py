"""Running a model on clips and on long recordings."""
