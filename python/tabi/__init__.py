"""tabi: typed calls to compiled models and kernels."""
