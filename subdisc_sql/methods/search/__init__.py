"""Quality measures, significance and the search loops that learners share."""
