"""Files that mmjax writes: models, checkpoints and results."""
