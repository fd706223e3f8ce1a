"""The accountants, through which every learner reads its rows."""
