"""What a model decided in each period, and how fair and how accurate that was.

Privacy argument. A row's decision, score and label come from that row and the released model. They
are read only by `PeriodCounter`, over bins that follow from the model and from released counts.
"""
