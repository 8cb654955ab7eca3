"""What the ranks of a job add up to. It reads each one's status, and more of only a few."""

MISMATCH, LOST = "collective_mismatch", "rank_lost"
DRIFT, SAME_BATCH = "weights_drift", "same_batch_on_ranks"
KINDS = (MISMATCH, LOST, DRIFT, SAME_BATCH)  # of finding
