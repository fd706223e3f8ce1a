"""A scorecard's training, on the server's side and on a site's."""
