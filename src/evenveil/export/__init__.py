"""A scorecard in forms that run without evenveil. They read only the model, so they are free.

`plan` restates a model as lookups and tables. `sql`, `onnx_graph` and `points` each write that plan
in their own language. `mlflow_folder` packs the model file itself.
"""
