"""The outcomes report: how many subjects were screened, followed up, and got better."""
