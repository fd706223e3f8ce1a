"""The main job where the target has several classes, or holds amounts."""
