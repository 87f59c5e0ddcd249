SELECT angarium_internal.finish_erasures()
