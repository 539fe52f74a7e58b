"""What is wrong with a problem or a batch: leaks, copies, and data unlike that of training."""
