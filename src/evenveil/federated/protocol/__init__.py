"""What the server and the sites say to each other, whatever is being trained."""
