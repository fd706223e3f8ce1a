"""Count a company's decisions in an auditor's cells, with neither showing the other its data.

A cell is one combination of groups and label. Both protocols give the auditor a `Tally`, and
`threats` says what each party learns on the way.
"""
