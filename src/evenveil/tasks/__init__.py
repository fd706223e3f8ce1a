"""What a user asks for, from the inputs to a result that is plain JSON."""
