"""Runs TVM in processes that may crash, hang or run away without harm to ours."""
