"""Makes the learned part of the GPU cost model: generates programs, times their schedules, and trains on the times."""
