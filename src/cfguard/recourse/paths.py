def fast_path(models, favorable_label, probes):
    return None
